/*
 * Instances of one template often differ only deep inside their arguments, and generated kernels in the middle of a
 * long word. Where names come out alike, each gets the first word in which they differ, until none are alike:
 *
 *     vectorized_elementwise_kernel<FillFunctor> [float]
 *     vectorized_elementwise_kernel<FillFunctor> [long]
 */
#include "tools/views/kernel_names.h"

#include "tools/symbols/demangle.h"

#include <ctype.h>

enum {
    LONGEST_CORE = 160,
    LONGEST_TAG = 18,
    MOST_ROUNDS = 8,
};

struct kernel_name {
    char *whole, *brief;
    struct text tag;
    size_t order;
    struct span word; /* of `whole`, while it is being compared */
};

/* In little room a kernel's namespaces go first, and then the middle of its own name. */
static char *unqualified(const char *name, size_t width) {
    char *folded = name_shorten(name, LONGEST_CORE);
    const char *start = strpbrk(name, "<(") ? folded : name, *end = start + strcspn(start, "<");
    for (const char *at = start; at + 2 < end; at++)
        start = at[0] == ':' && at[1] == ':' ? at + 2 : start;
    if (!*end && end > start && end[-1] == ')' && strrchr(start, '('))
        end = strrchr(start, '(');
    struct text text = {0};
    name_add_ends(&text, (struct span){start, (size_t)(end - start)}, width);
    if (*end == '<' && text.length + strlen("<.>") <= width)
        text_add(&text, "<…>");
    free(folded);
    return text_take(&text);
}

static char *shorten(const char *name, size_t width) {
    char *shortened = name_shorten(name, width);
    if (!span_starts(span_of(shortened), "…"))
        return shortened;
    free(shortened);
    return unqualified(name, width);
}

char *kernel_display_name(const struct kernel *kernel, size_t width) {
    char *name = kernel->symbol ? name_demangle(kernel->symbol) : string_copy("(name unknown)");
    if (!width)
        return name;
    char *shortened = shorten(name, width);
    free(name);
    return shortened;
}

static uint64_t key_of(const struct kernel *kernel) {
    return map_key(span_of(kernel->symbol ? kernel->symbol : ""));
}

void kernel_names_add(struct kernel_names *names, const struct kernel *kernel) {
    if (map_get(&names->by_symbol, key_of(kernel)))
        return;
    struct kernel_name *name = allocate(sizeof *name);
    *name = (struct kernel_name){.whole = kernel_display_name(kernel, 0), .order = names->all.count};
    map_put(&names->by_symbol, key_of(kernel), *VECTOR_PUSH(names->all) = name);
}

/* Empty at the end. A namespace or a lambda's number would tell nobody anything. */
static struct span next_word(struct span word) {
    for (const char *at = word.text + word.length;; at += word.length) {
        bool is_ordinal = false;
        for (; *at && !isalnum((uint8_t)*at); at++)
            is_ordinal = *at == '#';
        for (word = (struct span){at, 0}; isalnum((uint8_t)at[word.length]);)
            word.length++;
        if (!word.length || !(is_ordinal || strncmp(at + word.length, "::", 2) == 0 || span_is(word, "anonymous") ||
                              span_is(word, "namespace")))
            return word;
    }
}

/* Moves each to the first word that not all of them have in that place. Returns whether there is one. */
static bool find_difference(struct kernel_name **group, size_t count) {
    for (size_t i = 0; i < count; i++)
        group[i]->word = (struct span){group[i]->whole, 0};
    for (bool is_alike = true;;) {
        for (size_t i = 0; i < count; i++) {
            group[i]->word = next_word(group[i]->word);
            is_alike &= span_equals(group[i]->word, group[0]->word);
        }
        if (!is_alike || !group[0]->word.length)
            return !is_alike;
    }
}

static void add_to_tag(struct kernel_name *name, struct span word, size_t width) {
    struct text brief = {0}, tag = {0};
    text_add(&name->tag, name->tag.length && word.length ? " " : "");
    name_add_ends(&name->tag, word, LONGEST_TAG);
    name_add_ends(&tag, text_span(&name->tag), width * 3 / 5);
    free(name->brief);
    name->brief = shorten(name->whole, width - (tag.length ? tag.length + strlen(" []") : 0));
    text_format(&brief, tag.length ? "%s [%s]" : "%s%s", name->brief, text_string(&tag));
    free(name->brief);
    name->brief = text_take(&brief);
    text_free(&tag);
}

/* The last resort is a number. */
static void tell_apart(struct kernel_name **group, size_t count, size_t width, bool by_words) {
    by_words = by_words && find_difference(group, count);
    for (size_t i = 0; i < count; i++) {
        char *number = string_format("#%zu", group[i]->order + 1);
        add_to_tag(group[i], by_words ? group[i]->word : span_of(number), width);
        free(number);
    }
}

static int compare_briefs(const void *left, const void *right) {
    return strcmp((*(struct kernel_name *const *)left)->brief, (*(struct kernel_name *const *)right)->brief);
}

void kernel_names_shorten(struct kernel_names *names, size_t width) {
    struct kernel_name **all = names->all.items;
    for (size_t i = 0; i < names->all.count; i++)
        all[i]->brief = shorten(all[i]->whole, width);
    for (int round = 1; round <= MOST_ROUNDS; round++) {
        VECTOR_SORT(names->all, compare_briefs);
        for (size_t first = 0, end = 1; first < names->all.count; first = end++) {
            while (end < names->all.count && compare_briefs(&all[first], &all[end]) == 0)
                end++;
            if (end - first > 1)
                tell_apart(all + first, end - first, width, round < MOST_ROUNDS);
        }
    }
}

const char *kernel_names_get(const struct kernel_names *names, const struct kernel *kernel) {
    const struct kernel_name *name = map_get(&names->by_symbol, key_of(kernel));
    return name ? name->brief : NULL;
}

void kernel_names_free(struct kernel_names *names) {
    for (size_t i = 0; i < names->all.count; i++) {
        free(names->all.items[i]->whole);
        free(names->all.items[i]->brief);
        text_free(&names->all.items[i]->tag);
    }
    map_free(&names->by_symbol, free);
    free(names->all.items);
}
