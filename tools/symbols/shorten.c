#include "tools/base/alloc.h"
#include "tools/base/pattern.h"
#include "tools/base/text.h"
#include "tools/symbols/demangle.h"

#include <ctype.h>

#define ELLIPSIS "…"

enum {
    DEEPEST_KEPT = 6,
    SHORTEST_BASE = 7,
    SHORTEST_WITH_TAIL = 16,
};

/* The length of "operator<<", "operator new" and the like, whose signs and spaces are not structure. Otherwise 0. */
static size_t operator_length(const char *name, const char *at) {
    size_t length = strlen("operator");
    if (*at != 'o' || strncmp(at, "operator", length) != 0 ||
        (at > name && (isalnum((uint8_t)at[-1]) || at[-1] == '_')))
        return 0;
    if (at[length] == '(' && at[length + 1] == ')')
        length += 2;
    else
        length += strspn(at + length, "<>=-*");
    return length + (at[length] == ' ');
}

/* Replaces what lies inside `limit` or more brackets. A limit of SIZE_MAX only measures the outermost level. */
static struct span fold(struct text *text, struct span name, size_t limit) {
    size_t depth = 0, start = 0, end = 0;
    text->length = 0;
    for (size_t i = 0; i < name.length; i++) {
        const char *at = name.text + i;
        size_t skipped = operator_length(name.text, at);
        bool opens = !skipped && strchr("<({[", *at), closes = !skipped && depth && strchr(">)}]", *at);
        depth -= closes;
        if (skipped > name.length - i)
            skipped = name.length - i;
        if (!depth && *at == ' ' && !end)
            start = i + 1;
        if (!depth && *at == '(' && i > start)
            end = i;
        if (!depth && *at == ':')
            end = 0;
        if (depth < limit)
            text_add_span(text, (struct span){at, skipped ? skipped : 1});
        depth += opens;
        if (opens && depth == limit && !strchr(">)}]", at[1]))
            text_add(text, ELLIPSIS);
        i += skipped ? skipped - 1 : 0;
    }
    /* Without the return type, which ends in a space, and the parameters, which no "::" follows. */
    return (struct span){name.text + start, (end ? end : name.length) - start};
}

static void add_without(struct text *text, const char *name, const char *noise) {
    for (const char *found; (found = strstr(name, noise)); name = found + strlen(noise))
        text_add_span(text, (struct span){name, (size_t)(found - name)});
    text_add(text, name);
}

static bool is_inside_character(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

static void keep_end(struct text *text, size_t width) {
    size_t mark = strlen(ELLIPSIS), from = text->length - (width > mark ? width - mark : 0);
    while (from < text->length && is_inside_character(text->bytes[from]))
        from++;
    struct text cut = {0};
    text_add(&cut, ELLIPSIS);
    text_add_span(&cut, (struct span){text->bytes + from, text->length - from});
    text_free(text);
    *text = cut;
}

void name_add_ends(struct text *text, struct span name, size_t width) {
    if (name.length <= width) {
        text_add_span(text, name);
        return;
    }
    size_t kept = width ? width - 1 : 0, head = width < SHORTEST_WITH_TAIL ? kept : kept - kept * 2 / 5;
    size_t tail = name.length - (kept - head);
    while (head && is_inside_character(name.text[head]))
        head--;
    while (tail < name.length && is_inside_character(name.text[tail]))
        tail++;
    text_format(text, "%.*s" ELLIPSIS "%.*s", (int)head, name.text, (int)(name.length - tail), name.text + tail);
}

static size_t word_length(const char *at) {
    size_t length = 0;
    while (isalnum((uint8_t)at[length]) || at[length] == '_')
        length++;
    return length;
}

/* Whether a word of the arguments tells one instance of a template from another. CUTLASS spells it all in one word. */
static bool names_the_work(struct span word) {
    char *copy = string_format("%.*s", (int)word.length, word.text);
    bool result = name_matches(
        copy, "*[Ff]unctor?*|?*[Ff]unctor|*_kernel*|*KernelImpl*|launch_*|*_cuda*|*Ops|*Op|*_op|*_*_*_*_*");
    /* These only wrap what matters. */
    if (name_matches(copy, "gpu_kernel*|gpu_*_kernel|[AB]UnaryFunctor|BinaryFunctor|ReduceOp|?*[Ll]ist*Functor"))
        result = false;
    free(copy);
    return result;
}

/* "vectorized_elementwise_kernel<FillFunctor>", if the arguments name what it computes. In little room, that alone. */
static bool name_by_functor(struct text *result, struct span core, size_t width) {
    const char *end = core.text + core.length, *open = memchr(core.text, '<', core.length), *base = open;
    struct span functor = {0};
    for (const char *at = open; at && at < end && !functor.length; at += word_length(at) ? word_length(at) : 1)
        if (word_length(at) && names_the_work((struct span){at, word_length(at)}))
            functor = (struct span){at, word_length(at)};
    bool is_shown = functor.length && result->length <= width &&
                    memmem(result->bytes, result->length, functor.text, functor.length);
    if (!functor.length || is_shown)
        return false;
    while (base > core.text && base[-1] != ':')
        base--;
    size_t rest = functor.length + strlen("<>"), kept = (size_t)(open - base);
    bool is_cut = kept + rest > width;
    result->length = 0;
    if (is_cut && rest + SHORTEST_BASE > width)
        name_add_ends(result, functor, width);
    else
        text_format(result, "%.*s%s<%.*s>", (int)(is_cut ? width - rest - 1 : kept), base, is_cut ? ELLIPSIS : "",
                    (int)functor.length, functor.text);
    return true;
}

char *name_shorten(const char *name, size_t width) {
    struct text plain = {0}, result = {0};
    text_add(&result, name);
    if (result.length <= width)
        return text_take(&result);
    add_without(&plain, name, "(anonymous namespace)::");
    struct span core = fold(&result, span_of(text_string(&plain)), SIZE_MAX);
    if (!core.length)
        core = text_span(&plain);
    if (result.length > width)
        fold(&result, core, SIZE_MAX);
    for (size_t limit = DEEPEST_KEPT; limit && result.length > width; limit--)
        fold(&result, core, limit);
    if (!name_by_functor(&result, core, width) && result.length > width)
        keep_end(&result, width);
    text_free(&plain);
    return text_take(&result);
}
