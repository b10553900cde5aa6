#include "tools/analysis/step_mark.h"

#include <ctype.h>
#include <stdlib.h>

/* "train.py" and "src/train.py" name "/job/src/train.py", but "rain.py" does not. */
static bool path_ends_in(struct span path, struct span end) {
    if (end.length > path.length)
        return false;
    size_t start = path.length - end.length;
    return span_equals((struct span){path.text + start, end.length}, end) && (!start || path.text[start - 1] == '/');
}

static struct span before_last_colon(const char *text) {
    const char *colon = strrchr(text, ':');
    return (struct span){text, colon ? (size_t)(colon - text) : strlen(text)};
}

bool mark_names_file(const char *mark, const struct site *line) {
    struct span file = before_last_colon(span_starts(span_of(mark), "./") ? mark + 2 : mark);
    return line->line && (path_ends_in(span_of(line->path), file) || span_equals(before_last_colon(line->label), file));
}

const struct stack *mark_find_line(const char *mark, const struct stack *stack) {
    const char *colon = strrchr(mark, ':');
    const struct stack *found = NULL;
    if (!colon || colon[1 + strspn(colon + 1, " 0123456789")])
        return NULL;
    for (long line = strtol(colon + 1, NULL, 10); stack; stack = stack->outer)
        found = stack->frame->line == line && mark_names_file(mark, stack->frame) ? stack : found;
    return found;
}

size_t range_name_stem(struct span name) {
    size_t length = name.length;
    while (length && isdigit((unsigned char)name.text[length - 1]))
        length--;
    while (length && length < name.length && strchr(" #_-:=", name.text[length - 1]))
        length--;
    return length ? length : name.length;
}

bool mark_names_event(const char *mark, const struct trace_event *event) {
    return (event->kind == TRACE_RANGE_PUSH || event->kind == TRACE_RANGE_START || event->kind == TRACE_MARK) &&
           (span_is(event->text, mark) || span_is((struct span){event->text.text, range_name_stem(event->text)}, mark));
}
