#include "tools/diagnose/full_card.h"

#include "tools/diagnose/shell.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    LARGEST_LISTED = 3
};

static const char *holder_words(unsigned holder) {
    static const char *const words[HOLDERS] = {
        [HOLDER_TENSORS] = "other tensors",           [HOLDER_OPTIMIZER] = "optimizer state",
        [HOLDER_CACHED] = "the framework's cache",    [HOLDER_PROCESS] = "this process's allocations",
        [HOLDER_RANKS] = "the job's other processes", [HOLDER_OTHERS] = "other programs and the contexts"};
    return words[holder] ? words[holder] : holder_name(holder);
}

static int64_t bytes_of(const struct holders *holders, unsigned holder) {
    int64_t bytes = 0;
    for (size_t i = 0; i < holders->all.count; i++)
        bytes += holders->all.items[i].holder == holder ? holders->all.items[i].bytes : 0;
    return bytes;
}

/* Of those that are not in the set `passed`. HOLDERS if none has anything. */
static unsigned largest_holder(const struct holders *holders, unsigned passed) {
    unsigned largest = HOLDERS;
    for (unsigned holder = 0; holder < HOLDERS; holder++)
        if (!(passed >> holder & 1) && bytes_of(holders, holder) > bytes_of(holders, largest))
            largest = holder;
    return largest;
}

/* A library without debug information has none, and the program that called it may. */
static const struct site *first_line(const struct stack *stack) {
    for (const struct stack *at = stack; at; at = at->outer)
        if (at->site->line)
            return at->site;
    return stack_site(stack);
}

static void describe_caller(struct finding *finding, int64_t bytes, const char *verb, const struct stack *caller) {
    const struct site *site = caller->site, *line = first_line(caller);
    bool adds_function = site->line && site->function && !site->function_line;
    finding_evidence(finding, "  %s was %s by %s%s%s%s%s", unit_bytes(bytes).text, verb,
                     adds_function ? site->function : "", adds_function ? " at " : "", site->label,
                     line != site ? ", called from " : "", line != site ? line->label : "");
}

static void describe_callers(const struct full_card *card, bool is_in_pool) {
    for (size_t i = 0, listed = 0; i < card->holders.all.count && listed < LARGEST_LISTED; i++) {
        const struct held_tensors *held = &card->holders.all.items[i];
        if (held->holder == HOLDER_PROCESS && held->stack && held->bytes >= card->holders.own_bytes / 50) {
            describe_caller(card->finding, held->bytes, "allocated", held->stack);
            listed++;
        }
    }
    if (is_in_pool || !card->request || card->request_bytes < 0)
        return;
    const struct stack *caller = allocators_caller(&card->device->usage.ledger, card->request);
    describe_caller(card->finding, card->request_bytes, "asked for", caller);
    card->finding->site = first_line(caller);
}

static void describe_tensors(struct finding *finding, const struct tensors *tensors, bool lists_layers) {
    for (size_t i = 0; i < tensors->lines.count && i < LARGEST_LISTED && tensors->lines.items[i].bytes; i++) {
        const struct held_tensors *line = &tensors->lines.items[i];
        finding_evidence(finding, "  %s of %s made%s%s", unit_bytes(line->bytes).text, holder_words(line->holder),
                         line->stack ? at_site(line->stack->site).text : " at no known line",
                         in_layer(line->layer).text);
    }
    struct text list = {0};
    for (size_t i = 0; lists_layers && i < tensors->layers.count && i < LARGEST_LISTED; i++)
        if (tensors->layers.items[i].layer)
            text_format(&list, "%s%s %s", list.length ? ", " : "", tensors->layers.items[i].layer->label,
                        unit_bytes(tensors->layers.items[i].bytes).text);
    if (list.length)
        finding_evidence(finding, "Activations by layer: %s.", text_string(&list));
    text_free(&list);
    if (tensors->refusal.stack) {
        finding->site = tensors->refusal.stack->site;
        finding->layer = tensors->refusal.variant.layer;
    }
}

void full_card_describe(const struct full_card *card) {
    const struct tensors *tensors = card->holders.moment == AT_REFUSAL ? card->device->tensors : NULL;
    if (tensors)
        describe_tensors(card->finding, tensors,
                         tensors->layers.count > 1 && largest_holder(&card->holders, 0) == HOLDER_ACTIVATIONS);
    describe_callers(card, tensors != NULL);
}

static void advise(const struct full_card *card, const struct stack *stack, enum advice advice) {
    finding_advice(card->finding, "%s", framework_advice(card->framework, stack, advice));
}

bool full_card_advise_on_kv_cache(const struct full_card *card) {
    int64_t bytes = stack_makes_kv_cache(card->request) && card->request_bytes > 0 ? card->request_bytes : 0;
    for (size_t i = 0; i < card->holders.all.count; i++)
        bytes += stack_makes_kv_cache(card->holders.all.items[i].stack) ? card->holders.all.items[i].bytes : 0;
    /* Beside weights that fit, it is the part that can be chosen. */
    if (!bytes || bytes < card->holders.own_bytes / 4)
        return false;
    finding_evidence(card->finding, "By the names of its callers, %s is likely for a KV cache.",
                     unit_bytes(bytes).text);
    advise(card, card->request, ADVICE_SHRINK_KV_CACHE);
    return true;
}

/* Scores have a row for each pair of tokens, so they dwarf the other activations. Fused attention makes none. */
static bool blame_scores(const struct full_card *card) {
    const struct tensors *tensors = card->device->tensors;
    struct held_tensors inside = tensors->attention, all = tensors->held[HOLDER_ACTIVATIONS];
    int64_t other_bytes = all.bytes - inside.bytes, other_count = all.count - inside.count;
    int64_t other_size = other_count > 0 ? other_bytes / other_count : 0;
    if (is_in_attention(tensors->refusal.stack, tensors->refusal.variant.layer))
        held_add(&inside, &(struct held_tensors){.bytes = tensors->refusal.bytes,
                                                 .count = 1,
                                                 .stack = tensors->refusal.stack,
                                                 .layer = tensors->refusal.variant.layer});
    if (inside.count <= 0 || inside.bytes <= other_bytes || inside.bytes / inside.count < 2 * other_size)
        return false;
    finding_evidence(card->finding,
                     "Attention needed %s, the largest part%s%s: likely its scores, which grow with the square of the "
                     "sequence's length.",
                     unit_bytes(inside.bytes).text, at_site(stack_site(inside.stack)).text,
                     in_layer(inside.layer).text);
    advise(card, inside.stack, ADVICE_FUSE_ATTENTION);
    return true;
}

static bool blame_results(const struct full_card *card) {
    const struct tensors *tensors = card->device->tensors;
    const struct held_tensors *results = &tensors->results;
    int64_t working = tensors->held[HOLDER_ACTIVATIONS].bytes + tensors->held[HOLDER_TENSORS].bytes;
    if (results->bytes <= working / 2 || results->bytes < tensors->refusal.pool_bytes / 10 ||
        results->bytes < tensors->refusal.bytes / 2)
        return false;
    finding_evidence(card->finding, "Results of evaluation pile up: %s in %s tensor%s made%s%s.",
                     unit_bytes(results->bytes).text, unit_count(results->count).text, plural((uint64_t)results->count),
                     at_site(stack_site(results->stack)).text, in_layer(results->layer).text);
    if (results->stack) {
        card->finding->site = results->stack->site;
        card->finding->layer = results->layer;
    }
    advise(card, results->stack, ADVICE_KEEP_FEWER_RESULTS);
    return true;
}

void full_card_advise_on_tensors(const struct full_card *card, struct inquiry *inquiry) {
    const struct tensors *tensors = card->device->tensors;
    const struct tensor_refusal *refusal = &tensors->refusal;
    const struct held_tensors *held = tensors->held, *outside = holders_find(&card->holders, HOLDER_PROCESS);
    const char *defragment = framework_advice(card->framework, refusal->stack, ADVICE_DEFRAGMENT_COMMAND);
    int64_t weights = held[HOLDER_WEIGHTS].bytes, optimizer = held[HOLDER_OPTIMIZER].bytes;
    int64_t state =
        weights + optimizer + (held[HOLDER_GRADIENTS].bytes < weights ? held[HOLDER_GRADIENTS].bytes : weights);
    bool is_fragmented =
        held[HOLDER_CACHED].bytes >= refusal->bytes && held[HOLDER_CACHED].bytes > refusal->pool_bytes / 10;
    /* Results that are joined again and again also fragment the cache. */
    if (blame_results(card))
        return;
    if (is_fragmented && defragment) {
        finding_advice(card->finding,
                       "The cache had room for the request, but only in fragments. Let its blocks grow:");
        finding_command(card->finding, "%s", defragment);
    } else if (largest_holder(&card->holders, 1 << HOLDER_OTHERS) == HOLDER_PROCESS) {
        finding_advice(card->finding, "The most is held outside the framework's pool%s. Free that, or take less there.",
                       at_site(stack_site(outside->stack)).text);
    } else if (state > (refusal->live_bytes + refusal->bytes / 2) / 4 * 3) {
        bool is_optimizers = optimizer >= weights || refusal->variant.phase == PHASE_OPTIMIZER;
        advise(card, refusal->stack, is_optimizers ? ADVICE_SHRINK_OPTIMIZER : ADVICE_SHRINK_STATE);
    } else if (full_card_advise_on_kv_cache(card) || blame_scores(card)) {
        return;
    } else if (refusal->variant.phase || held[HOLDER_ACTIVATIONS].bytes > held[HOLDER_TENSORS].bytes) {
        advise(card, refusal->stack, ADVICE_KEEP_FEWER_ACTIVATIONS);
    } else {
        finding_advice(card->finding,
                       "Make these tensors smaller, as by a lower batch size, or free them sooner. To see them all:");
        finding_command(card->finding, "gputrace memory %s", trace_operand(inquiry));
    }
}

void full_card_advise_on_huge_request(const struct full_card *card) {
    const struct tensors *tensors = card->holders.moment == AT_REFUSAL ? card->device->tensors : NULL;
    finding_advice(card->finding, "The request is larger than the whole device: check the sizes that it comes from.");
    if (!full_card_advise_on_kv_cache(card) && tensors && !blame_scores(card) && tensors->refusal.variant.phase)
        finding_advice(card->finding, "If they are right, lower the batch size.");
}

/* A rank that sees several devices, on one that by its place on the machine is another rank's. */
static bool is_guest(const struct analysis *analysis, const struct process *process, const struct device *device) {
    int lowest = process->rank, visible = 0;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct process_analysis *each = &analysis->processes.items[i];
        if (each->process->rank != NO_RANK && each->process->rank < lowest &&
            !strcmp(each->process->host, process->host))
            lowest = each->process->rank;
        for (size_t j = 0; each->process == process && j < each->devices.all.count; j++)
            visible += each->devices.all.items[j]->index >= 0;
    }
    return process->rank != NO_RANK && visible > 1 && (process->rank - lowest) % visible != device->index;
}

static const struct stack *largest_stack(const struct device *device) {
    for (size_t i = 0; i < device->holders.all.count; i++)
        if (device->holders.all.items[i].stack)
            return device->holders.all.items[i].stack;
    return NULL;
}

static void blame_guest(const struct full_card *card, struct neighbour guest, const struct stack *stack) {
    finding_evidence(card->finding, "Rank %d allocated on device %d%s, which is likely not its own GPU.",
                     guest.process->rank, guest.device->index, at_site(stack_site(stack)).text);
    if (stack && guest.process != card->process) {
        card->finding->site = stack->site;
        card->finding->layer = NULL;
    }
    finding_drop_fix(card->finding);
    advise(card, stack, ADVICE_KEEP_TO_OWN_DEVICE);
}

static void blame_outsiders(const struct full_card *card, const struct analysis *analysis,
                            struct neighbours neighbours) {
    const struct holders *holders = &card->holders;
    unsigned largest = largest_holder(holders, 0);
    const struct neighbour *guest = NULL;
    int64_t of_guests = 0;
    for (size_t i = 0; i < neighbours.count; i++) {
        if (is_guest(analysis, neighbours.items[i].process, neighbours.items[i].device)) {
            guest = guest ? guest : &neighbours.items[i];
            of_guests += neighbours.items[i].bytes;
        }
    }
    if (largest == HOLDER_OTHERS && bytes_of(holders, largest) > holders->total_bytes / 4) {
        finding_drop_fix(card->finding);
        finding_advice(card->finding, "The most is held by other programs. Stop them, or choose another GPU:");
        finding_command(card->finding, "nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv");
    } else if (bytes_of(holders, HOLDER_RANKS) <= holders->total_bytes / 10) {
        return;
    } else if (is_guest(analysis, card->process, card->device)) {
        blame_guest(card, (struct neighbour){card->process, card->device, 0}, card->request);
    } else if (guest && (largest == HOLDER_RANKS || of_guests >= card->request_bytes)) {
        blame_guest(card, *guest, largest_stack(guest->device));
    } else if (largest == HOLDER_RANKS) {
        finding_drop_fix(card->finding);
        finding_advice(card->finding,
                       "The job's own processes share this GPU. Start fewer at a time, or give each its own, %s.",
                       framework_advice(card->framework, NULL, ADVICE_DEVICE_PHRASE));
    }
}

static void open_with_holders(const struct full_card *card) {
    const struct holders *holders = &card->holders;
    struct text list = {0};
    for (unsigned passed = 0, holder; (holder = largest_holder(holders, passed)) != HOLDERS; passed |= 1U << holder)
        text_format(&list, "%s%s %s", passed ? ", " : "", holder_words(holder),
                    unit_bytes(bytes_of(holders, holder)).text);
    if (list.length)
        finding_opening(card->finding, "Who held the device: %s.", text_string(&list));
    text_free(&list);
}

void full_card_finish(struct full_card *card, const struct analysis *analysis) {
    struct neighbours neighbours = neighbours_at(analysis, card->process, card->device, card->holders.time_ns);
    holders_add_ranks(&card->holders, neighbours);
    open_with_holders(card);
    for (size_t i = 0; holders_find(&card->holders, HOLDER_RANKS) && i < neighbours.count && i < LARGEST_LISTED; i++) {
        const struct process *process = neighbours.items[i].process;
        finding_evidence(card->finding, "%s %lld of this job held about %s there.",
                         process->rank != NO_RANK ? "Rank" : "Process",
                         process->rank != NO_RANK ? (long long)process->rank : (long long)process->pid,
                         unit_bytes(neighbours.items[i].bytes).text);
    }
    if (!card->is_settled)
        blame_outsiders(card, analysis, neighbours);
    free(neighbours.items);
    free(card->holders.all.items);
}
