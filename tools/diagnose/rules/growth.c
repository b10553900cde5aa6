/* memory-growth: the memory that is held rises step after step. A cache that fills up levels off instead. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

enum {
    FEWEST_STEPS = 16,
    FEWEST_STEPS_TO_FAILURE = 6,
    PARTS = 4,
    LINES_LISTED = 3,
};

static const int64_t least_growth = 64 * MIB;

struct growth {
    const struct step *first, *last;
    int64_t bytes, each;
};

static const struct step *row_of_step(const struct steps *steps, uint64_t number) {
    const struct step *row = steps->rows.items;
    while (row->number + row->count <= number)
        row++;
    return row;
}

/* Over the later steps, it must rise in each part, and not ever more slowly. Else no bytes. */
static struct growth measure(const struct steps *steps, uint64_t from, uint64_t until) {
    struct growth growth = {row_of_step(steps, from), row_of_step(steps, until), 0, 0};
    int64_t bytes = growth.last->live_bytes - growth.first->live_bytes;
    for (uint64_t part = 0; part < PARTS; part++) {
        int64_t rise = row_of_step(steps, from + (until - from) * (part + 1) / PARTS)->live_bytes -
                       row_of_step(steps, from + (until - from) * part / PARTS)->live_bytes;
        if (rise <= 0 || rise < bytes / PARTS / 2)
            return growth;
    }
    growth.bytes = bytes;
    growth.each =
        bytes / (int64_t)(growth.last->number + growth.last->count - growth.first->number - growth.first->count);
    return growth;
}

/* It may begin at any time, and is measured up to the last whole step. */
static struct growth find_growth(const struct steps *steps, uint64_t fewest) {
    uint64_t first = steps->rows.items->number + 1, last = steps->rows.items->number + steps->count - 2;
    for (uint64_t length = last - first; length + 2 >= fewest && length >= steps->count / 8; length /= 2) {
        struct growth growth = measure(steps, last - length, last);
        if (growth.bytes >= least_growth)
            return growth;
    }
    return (struct growth){0};
}

static bool is_rare_shape(const struct step_costs *costs, const struct cause *cause) {
    return cause->op && cause->steps * 4 <= costs->steps;
}

static bool shapes_vary(const struct step_costs *costs) {
    size_t ops = 0;
    for (size_t i = 0; i < costs->causes.count; i++)
        ops += is_rare_shape(costs, costs->causes.items[i]);
    return ops >= costs->steps / 2;
}

/* Step after step, a line has a larger shape than ever, as in decoding. Batches of random lengths seldom do. */
static bool shapes_grow(const struct step_costs *costs) {
    struct map largest = {0};
    uint64_t records = 0;
    for (size_t i = 0; i < costs->causes.count; i++) {
        struct cause *cause = costs->causes.items[i];
        const struct cause *record = map_get(&largest, (uintptr_t)cause->stack);
        if (is_rare_shape(costs, cause) && (!record || cause->op->shape.flops > record->op->shape.flops ||
                                            cause->op->shape.tensor_bytes > record->op->shape.tensor_bytes)) {
            records += record != NULL;
            map_put(&largest, (uintptr_t)cause->stack, cause);
        }
    }
    map_free(&largest, NULL);
    return records >= costs->steps / 3;
}

/* An allocator's cache adapts to varying shapes in a few jumps. */
static bool rises_often(const struct growth *growth) {
    ptrdiff_t rises = 0;
    for (const struct step *row = growth->first; row < growth->last; row++)
        rises += row[1].live_bytes > row->live_bytes;
    return rises >= FEWEST_STEPS && rises * 3 >= growth->last - growth->first;
}

/* Where shapes change in most steps, a cache of past tokens or the allocator's own may grow. */
static bool may_be_a_cache(const struct step_costs *costs, const struct growth *growth) {
    return shapes_vary(costs) && (shapes_grow(costs) || !rises_often(growth));
}

static void list_lines(struct finding *finding, const struct step_costs *costs, struct interval when) {
    const struct site *listed[LINES_LISTED] = {0};
    for (size_t count = 0; count < LINES_LISTED; count++) {
        struct site_tally tally = {0};
        for (size_t i = 0; i < costs->causes.count; i++) {
            const struct cause *cause = costs->causes.items[i];
            const struct site *site = cause->kind == CAUSE_MEMORY ? stack_site(cause->stack) : NULL;
            for (size_t j = 0; j < count; j++)
                site = site == listed[j] ? NULL : site;
            site_tally_add(&tally, site, (uint64_t)cause_mean(costs, cause, when));
        }
        if (!(listed[count] = site_tally_finish(&tally)))
            break;
        finding_evidence(finding, "  %s a step is allocated%s", unit_bytes((int64_t)tally.top_amount).text,
                         at_site(listed[count]).text);
    }
    finding->site = listed[0];
}

/*
 * The pool grows under whichever line happens to need room, but the tensors tell whose are kept: a line that has one
 * or more for each few steps, and that held more than ever late in the growth.
 */
static const struct stack *list_kept_tensors(struct finding *finding, const struct devices *devices,
                                             const struct growth *growth) {
    const struct held_tensors *first = NULL;
    int64_t late_ns = growth->first->when.start_ns / 2 + growth->last->when.start_ns / 2;
    int64_t steps = (int64_t)(growth->last->number - growth->first->number);
    for (size_t i = 0, listed = 0; i < devices->all.count; i++) {
        const struct tensors *tensors = devices->all.items[i]->tensors;
        for (size_t j = 0; tensors && j < tensors->lines.count && listed < LINES_LISTED; j++) {
            const struct held_tensors *line = &tensors->lines.items[j];
            if (!line->stack || line->rise_ns < late_ns || line->count < steps / 8 || line->bytes < growth->bytes / 20)
                continue;
            first = listed++ ? first : line;
            finding_evidence(finding, "  %s in %s tensors that are kept were made%s%s", unit_bytes(line->bytes).text,
                             unit_count(line->count).text, at_site(line->stack->site).text, in_layer(line->layer).text);
        }
    }
    if (first) {
        finding->site = first->stack->site;
        finding->layer = first->layer;
    }
    return first ? first->stack : NULL;
}

/* Evaluation keeps no graph, so it is the results themselves that are kept. */
static bool makes_results(const struct devices *devices, const struct stack *keeper) {
    for (size_t i = 0; keeper && i < devices->all.count; i++)
        if (devices->all.items[i]->tensors && stack_site(devices->all.items[i]->tensors->results.stack) == keeper->site)
            return true;
    return false;
}

static void look_at(struct inquiry *inquiry, const struct steps *steps) {
    const struct devices *devices = &inquiry->pass->result->devices;
    int64_t capacity = 0, failed_ns = -1;
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        capacity =
            time_clamp((__int128)capacity + (device->usage.peak_bytes && device->memory > 0 ? device->memory : 0));
        if (device->failures.count && inquiry_process_failed(inquiry))
            failed_ns = device->failures.items[device->failures.count - 1].time_ns;
        if (device->tensors && device->tensors->ended_in_refusal)
            failed_ns = device->tensors->refusal.time_ns;
    }
    uint64_t fewest = failed_ns >= 0 ? FEWEST_STEPS_TO_FAILURE : FEWEST_STEPS;
    if (steps->count < fewest || process_may_lack(inquiry->process, CALLS_MEMORY))
        return;
    struct growth growth = find_growth(steps, fewest);
    int64_t room = growth.bytes ? capacity - growth.last->live_bytes : 0;
    bool ran_out = failed_ns >= 0 && growth.bytes >= capacity / 10;
    if (!growth.each ||
        (!ran_out && growth.bytes < room / (may_be_a_cache(inquiry->pass->step_costs, &growth) ? 3 : 200)))
        return;
    struct finding *finding = inquiry_report(inquiry, FINDING_MEMORY_GROWTH, SEVERITY_WARNING);
    uint64_t last = growth.last->number + growth.last->count - 1;
    const struct step *start = growth.first;
    while (start > steps->rows.items && start[-1].live_bytes < start->live_bytes)
        start--;
    while (start < growth.last && start[1].live_bytes <= start->live_bytes)
        start++;
    finding->step = (int64_t)start->number;
    finding->time_ns = start->when.start_ns;
    struct word each = unit_bytes(growth.each);
    if (ran_out)
        finding_title(finding, "Memory grew by %s in each step, until it ran out in step %s.", each.text,
                      unit_id(last + 1).text);
    else if (room > 0)
        finding_title(
            finding, "Memory grows by %s in each step, and would run out at about step %s, %s later.", each.text,
            unit_id(last + (uint64_t)(room / growth.each)).text,
            unit_duration(over_steps(steps->typical.figures[STEP_DURATION], (uint64_t)(room / growth.each))).text);
    else
        finding_title(finding, "Memory grows by %s in each step.", each.text);
    finding_evidence(finding, "The process held %s after step %s, and %s after step %s.",
                     unit_bytes(growth.first->live_bytes).text,
                     unit_id(growth.first->number + growth.first->count - 1).text,
                     unit_bytes(growth.last->live_bytes).text, unit_id(last).text);
    const struct stack *keeper = list_kept_tensors(finding, devices, &growth);
    if (!keeper)
        list_lines(finding, inquiry->pass->step_costs,
                   (struct interval){growth.first->when.start_ns, growth.last->when.end_ns});
    finding_advice(finding, "%s",
                   inquiry_advice(inquiry, keeper,
                                  makes_results(devices, keeper) ? ADVICE_KEEP_FEWER_RESULTS : ADVICE_STOP_GROWTH));
}

/* A pool that is taken whole at the start never grows, but the tensors in it may. */
static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct devices *devices = &inquiry->pass->result->devices;
    struct steps steps = inquiry->pass->result->steps;
    size_t count = steps.rows.count;
    (void)state, (void)run_state;
    /* The last step may reach to the exit, which frees the pool. */
    if (count < 2 || steps.rows.items[count - 2].live_bytes != steps.rows.items->live_bytes) {
        look_at(inquiry, &steps);
        return;
    }
    steps.rows.items = memcpy(allocate(count * sizeof(struct step)), steps.rows.items, count * sizeof(struct step));
    for (struct step *row = steps.rows.items; row < steps.rows.items + count; row++) {
        row->live_bytes = 0;
        for (size_t i = 0; i < devices->all.count; i++)
            row->live_bytes += tensors_most_near(devices->all.items[i]->tensors, row->when.end_ns);
    }
    look_at(inquiry, &steps);
    free(steps.rows.items);
}

const struct rule growth_rule = {.conclude = conclude};
