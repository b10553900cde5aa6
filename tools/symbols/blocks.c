#include "tools/symbols/blocks.h"

#include "tools/base/alloc.h"
#include "tools/base/pattern.h"

#include <limits.h>

enum {
    DEEPEST = 64
};

/* A line that the lines after it may be indented under. */
struct head {
    int line;
    size_t indent;
    bool is_wanted, is_function, is_for;
};

static bool starts_with_word(const char *text, const char *words) {
    return span_matches((struct span){text, strcspn(text, " (:\t\r\n")}, words);
}

static bool is_of_sort(const char *text, enum block_sort sort) {
    static const char *const ranks[] = {"rank",        "master", "is_main",      "main_process",
                                        "global_zero", "chief",  "process_zero", "process_index"};
    if (sort != BLOCK_ON_RANK)
        return starts_with_word(text, sort == BLOCK_BRANCH ? "if|elif|else|except" : "for|while");
    size_t length = strcspn(text, ":{#");
    for (size_t i = 0; starts_with_word(text, "if|elif") && i < COUNT_OF(ranks); i++)
        if (strcasestr(text, ranks[i]) && strcasestr(text, ranks[i]) < text + length)
            return true;
    return false;
}

/* The end of a long head, or a brace, may stand as far left as the head itself. */
static bool is_filler(const char *text) {
    return strchr("#\r\n)]{", *text) || span_starts(span_of(text), "//") || span_starts(span_of(text), "/*");
}

/* The heads that are open make a stack. At the site's line the innermost that is wanted is chosen. */
static struct source_block block_at(const struct site *site, enum block_sort sort) {
    FILE *file = sites_open_source(site);
    struct head heads[DEEPEST], chosen = {0};
    size_t depth = 0, capacity = 0;
    char *line = NULL;
    int last_line = INT_MAX;
    for (int number = 1; file && getline(&line, &capacity, file) > 0; number++) {
        size_t indent = strspn(line, " \t");
        const char *text = line + indent;
        if (is_filler(text) && number != site->line)
            continue;
        if (number > site->line) {
            last_line = number - 1;
            if (!chosen.line || indent <= chosen.indent)
                break;
            last_line = INT_MAX;
            continue;
        }
        while (depth && (depth == DEEPEST || heads[depth - 1].indent >= indent + is_filler(text)))
            depth--;
        heads[depth++] = (struct head){number, indent, is_of_sort(text, sort), starts_with_word(text, "def|class"),
                                       starts_with_word(text, "for")};
        for (size_t i = depth;
             number == site->line && (!chosen.line || sort == BLOCK_OUTER_LOOP) && i-- > 0 && !heads[i].is_function;)
            chosen = heads[i].is_wanted ? heads[i] : chosen;
    }
    free(line);
    if (file)
        fclose(file);
    return (struct source_block){chosen.line ? sites_other_line(site, chosen.line) : NULL, site, last_line,
                                 chosen.is_for};
}

struct source_block block_around(const struct stack *stack, enum block_sort sort) {
    struct source_block block = {0};
    for (; stack && (!block.head || sort == BLOCK_OUTER_LOOP); stack = stack->outer) {
        struct source_block own = stack->frame->is_installed ? block : block_at(stack->frame, sort);
        block = own.head ? own : block;
    }
    return block;
}

bool block_holds(struct source_block block, const struct stack *stack) {
    for (; stack && block.head; stack = stack->outer)
        if (stack->frame->line >= block.head->line && stack->frame->line <= block.last_line &&
            !strcmp(stack->frame->file, block.head->file))
            return true;
    return false;
}
