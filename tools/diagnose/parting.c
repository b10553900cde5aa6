#include "tools/diagnose/parting.h"

#include "tools/diagnose/speed.h"
#include "tools/symbols/blocks.h"

uint64_t stack_own_lines(const struct stack *stack) {
    uint64_t key = 0;
    for (; stack; stack = stack->outer)
        if (!stack->frame->is_installed)
            key = (key + (uintptr_t)stack->frame) * 0x9e3779b97f4a7c15;
    return key;
}

static void blame(struct finding *finding, struct party party, const struct site *site) {
    finding->process = party.end->process;
    finding->site = site;
    finding->layer = NULL;
    finding_drop_fix(finding);
}

static void add_way(struct finding *finding, struct party party) {
    struct text text = {0};
    text_format(&text, "Rank %lld", (long long)party.rank);
    if (party.count > 1)
        text_format(&text, ", like %zu more,", party.count - 1);
    if (party.end->steps)
        text_format(&text, " began %s step%s, and", unit_count((int64_t)party.end->steps).text,
                    plural(party.end->steps));
    text_add(&text, party.stack ? " went to " : " finished");
    size_t length = text.length;
    for (const struct stack *at = party.stack; at; at = at->outer)
        if (!at->frame->is_installed && text.length < length + 120)
            text_format(&text, "%s%s", text.length > length ? ", called from " : "", at->frame->label);
    if (party.stack && !stack_own_lines(party.stack))
        text_add(&text, party.stack->site->label);
    finding_opening(finding, "%s.", text_string(&text));
    text_free(&text);
}

static bool explain_skip(struct party extra, struct party other, struct source_block branch, struct finding *finding) {
    if (!extra.collective && !extra.end->awaits_ranks)
        return false;
    struct source_block any = branch.head ? branch : block_around(extra.stack, BLOCK_BRANCH);
    blame(finding, extra, any.head && !block_holds(any, other.stack) ? any.frame : extra.stack->site);
    finding_title(finding, "The job hangs because rank %lld %s%s at %s, which rank %lld skipped.",
                  (long long)extra.rank, extra.collective ? "called " : "waits for the others",
                  extra.collective ? extra.collective : "", finding->site->label, (long long)other.rank);
    if (branch.head)
        finding_opening(finding, "That line is under a test of the rank%s.", at_site(branch.head).text);
    add_way(finding, other);
    add_way(finding, extra);
    finding_advice(finding,
                   "Run that line on every rank, and decide any branch around it alike on all. Code that saves "
                   "or evaluates may have a barrier inside, and choose by itself which rank writes.");
    return true;
}

static bool tries_branch(struct party extra, struct party other, struct finding *finding) {
    struct source_block branch = block_around(extra.is_shared ? NULL : extra.stack, BLOCK_ON_RANK);
    return extra.stack && branch.head && !block_holds(branch, other.stack) &&
           explain_skip(extra, other, branch, finding);
}

/* One is still in a loop that both ran, and the other has left it. */
static bool tries_loop(struct party more, struct party fewer, struct finding *finding) {
    struct source_block loop = block_around(more.stack, BLOCK_LOOP);
    if (!more.stack || !more.is_shared ||
        (fewer.stack ? !loop.head || block_holds(loop, fewer.stack)
                     : !loop.head && more.end->steps <= fewer.end->steps))
        return false;
    bool is_one_short = fewer.count < more.count;
    const struct site *again = loop.head ? loop.frame : more.stack->site;
    blame(finding, is_one_short ? fewer : more, loop.head ? loop.head : again);
    if (is_one_short)
        finding_title(finding,
                      "The job waits for rank %lld, which likely has a batch fewer than the others: it left the "
                      "loop%s, and they wait%s.",
                      (long long)fewer.rank, at_site(loop.head).text, at_site(again).text);
    else
        finding_title(finding,
                      "The job hangs because rank %lld likely has a batch more than rank %lld: it came again to %s, "
                      "when that rank had left the loop%s.",
                      (long long)more.rank, (long long)fewer.rank, again->label, at_site(loop.head).text);
    add_way(finding, fewer);
    add_way(finding, more);
    finding_advice(finding, "Give every rank the same number of batches: pad or drop the uneven end of the data. If "
                            "the loop can break or skip a batch, all ranks must decide that together.");
    const char *advice = framework_advice(framework_of_stack(more.stack), more.stack, ADVICE_EVEN_BATCHES);
    if (advice)
        finding_advice(finding, "%s", advice);
    return true;
}

/* The other has finished, or goes on with its loop as ever, and this one has gone aside. */
static bool tries_detour(struct party extra, struct party other, bool is_shifted, struct finding *finding) {
    bool goes_on = other.is_shared && block_holds(block_around(other.stack, BLOCK_LOOP), extra.stack);
    return extra.stack && stack_own_lines(extra.stack) &&
           (is_shifted || (!extra.is_shared && (!other.stack || goes_on))) &&
           explain_skip(extra, other, (struct source_block){0}, finding);
}

bool parting_explain(struct party first, struct party second, bool is_shifted, struct finding *finding) {
    if (first.stack && second.stack && stack_own_lines(first.stack) == stack_own_lines(second.stack))
        return false;
    return tries_branch(first, second, finding) || (!is_shifted && tries_branch(second, first, finding)) ||
           tries_loop(first, second, finding) || (!is_shifted && tries_loop(second, first, finding)) ||
           tries_detour(first, second, is_shifted, finding) || tries_detour(second, first, false, finding);
}
