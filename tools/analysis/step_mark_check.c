#include "tools/analysis/step_mark_check.h"

#include "tools/analysis/step_beats.h"
#include "tools/analysis/step_mark.h"
#include "tools/base/message.h"
#include "tools/base/text.h"
#include "tools/trace/reader.h"

enum {
    RANGES_NAMED = 5
};

/* What the user may have meant. */
struct near_misses {
    const char *mark;
    const struct site *line; /* the nearest in the same file */
    struct map sites, range_names;
    struct text ranges;
};

static void consider_call(struct near_misses *misses, const struct call *call) {
    const char *colon = strrchr(misses->mark, ':');
    if (map_put(&misses->sites, call->site, misses))
        return;
    int64_t wanted = colon ? (int32_t)span_number(span_of(colon + 1)) : 0;
    for (const struct stack *at = call_stack(call); at; at = at->outer)
        if (mark_names_file(misses->mark, at->frame) &&
            (!misses->line || llabs(at->frame->line - wanted) < llabs(misses->line->line - wanted)))
            misses->line = at->frame;
}

static void consider_range(struct near_misses *misses, struct span name) {
    name.length = range_name_stem(name);
    if (misses->range_names.count < RANGES_NAMED && !map_put(&misses->range_names, map_key(name), misses))
        text_format(&misses->ranges, "%s'%.*s'", misses->ranges.length ? ", " : "",
                    name.length < 60 ? (int)name.length : 60, name.text);
}

static bool comes_to_mark(struct process *process, struct near_misses *misses) {
    struct reader *reader = reader_open(process);
    struct beat_reader beats = {.mark = misses->mark};
    struct beat beat = {0};
    for (const struct trace_event *event; !beat.keys[SAME_MARK] && (event = reader_next(reader));) {
        if (beat_read(&beats, event, &beat) && event->kind == TRACE_BEGIN)
            consider_call(misses, event->call);
        else if (event->kind == TRACE_RANGE_PUSH || event->kind == TRACE_RANGE_START)
            consider_range(misses, event->text);
    }
    beat_reader_free(&beats);
    reader_close(reader);
    map_free(&misses->sites, NULL);
    return beat.keys[SAME_MARK];
}

void mark_check(const char *mark, const struct run *run) {
    struct near_misses misses = {.mark = mark};
    bool is_found = false;
    for (size_t i = 0; i < run->processes.count && !is_found; i++)
        is_found = comes_to_mark(run->processes.items[i], &misses);
    map_free(&misses.range_names, NULL);
    if (is_found)
        text_free(&misses.ranges);
    else if (misses.line)
        fail("--step-at '%s': no GPU work or wait comes from there. The nearest line that has some is %s", mark,
             misses.line->label);
    else if (misses.ranges.length)
        fail("--step-at '%s' is neither a FILE:LINE with GPU work nor an NVTX range of this run. Its ranges include %s",
             mark, text_string(&misses.ranges));
    else
        fail("--step-at '%s' is no FILE:LINE with GPU work, and this run has no NVTX ranges: `gputrace lines` lists "
             "its lines",
             mark);
}
