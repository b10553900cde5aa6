/* sync-heavy and pageable-copies. Waiting for a busy device costs nothing: only the time that it then idles counts. */
#include "tools/analysis/copies.h"
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    TINY_BYTES = 1024,
    MANY_WAITS = 50,
    FEWEST_STEPS = 8,
    PERCENT_OF_THE_WORK = 10,
    PINNED_GAIN_BYTES_PER_NS = 24, /* a pageable copy moves about 12 GB/s, and a pinned one twice that */
    ROUND_TRIP_NS = 50000,
    LANE_SLOTS = 64,
    MAX_HABITS = 4096,
};

/* The waits, or the pageable copies, of one line. */
struct habit {
    uint64_t count, reads;
    uint64_t steps, last_step;
    int64_t bytes, blocked_ns, lost_ns;
    struct quoted_call example;
};

/* From a thread's first wait to its next work. */
struct stall {
    struct habit *habit; /* NULL if it has not waited */
    int64_t blocked_ns, end_ns;
    uint64_t reads, counted_reads; /* tiny ones, and those of them that were waited for */
};

struct state {
    struct map waits, copies; /* by site */
    struct stall stalls[LANE_SLOTS];
};

static void add_to(int64_t *sum, int64_t more) {
    *sum = time_clamp((__int128)*sum + more);
}

static struct habit *count_habit(struct map *habits, const struct inquiry *inquiry, const struct call *call) {
    uint64_t key = habits->count < MAX_HABITS ? (uintptr_t)call_site(call) : 0, step = inquiry->pass->step_costs->steps;
    struct habit *habit = map_get(habits, key);
    if (!habit) {
        map_put(habits, key, habit = allocate(sizeof *habit));
        quoted_call_set(&habit->example, inquiry->pass->model, call);
    }
    habit->count++;
    habit->steps += habit->last_step != step;
    habit->last_step = step;
    return habit;
}

static void add_wait(struct state *state, struct stall *stall, const struct inquiry *inquiry, const struct call *call) {
    if (!stall->habit) {
        stall->habit = count_habit(&state->waits, inquiry, call);
        stall->habit->reads += stall->reads > 0;
    } else if (stall->reads > 1) {
        /* The first read drained the device, so each further one is a round trip for nothing. */
        int64_t since_ns = call->start_ns - stall->end_ns;
        stall->habit->count += stall->reads > stall->counted_reads;
        stall->habit->reads += stall->reads > stall->counted_reads;
        add_to(&stall->habit->lost_ns, call_duration(call) + (since_ns < ROUND_TRIP_NS ? since_ns : 0));
    }
    add_to(&stall->habit->blocked_ns, call_duration(call));
    add_to(&stall->blocked_ns, call_duration(call));
    stall->end_ns = call->end_ns;
    stall->counted_reads = stall->reads;
}

/* Without the wait the host would have been ahead, but by no more than it was blocked. */
static void end_stall(struct stall *stall, const struct call *call) {
    int64_t idle_ns = (call_traits(call) & TRAIT_COPY ? call->start_ns : call->end_ns) - stall->end_ns;
    if (stall->habit)
        add_to(&stall->habit->lost_ns, idle_ns < stall->blocked_ns ? idle_ns : stall->blocked_ns);
    *stall = (struct stall){0};
}

static void take_copy(struct state *state, struct stall *stall, const struct inquiry *inquiry,
                      const struct call *call) {
    struct copy copy = copy_decode(inquiry->pass->memory, call);
    bool is_read = copy.bytes >= 0 && copy.bytes <= TINY_BYTES && copy.direction == DEVICE_TO_HOST;
    stall->reads += is_read;
    if (!is_read)
        end_stall(stall, call);
    else if (copy.is_pageable || !(call_traits(call) & TRAIT_ASYNCHRONOUS))
        add_wait(state, stall, inquiry, call);
    if (copy.is_pageable && copy.bytes > TINY_BYTES) {
        struct habit *habit = count_habit(&state->copies, inquiry, call);
        add_to(&habit->bytes, copy.bytes);
        add_to(&habit->blocked_ns, call_duration(call));
    }
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    struct stall *stall = &state->stalls[call->lane % LANE_SLOTS];
    if (!(call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_WAIT)) || call->depth || !call_succeeded(call) ||
        call->captured)
        return;
    if (call_traits(call) & TRAIT_COPY)
        take_copy(state, stall, inquiry, call);
    else if (call_traits(call) & TRAITS_DEVICE_WORK)
        end_stall(stall, call);
    else if (call_traits(call) & (TRAIT_DRAINS_DEVICE | TRAIT_DRAINS_STREAM))
        add_wait(state, stall, inquiry, call);
}

/* Adds up the habits that come up in most steps, and gives the costliest, or NULL. */
static const struct habit *add_up(const struct map *habits, uint64_t steps, struct habit *sum) {
    const struct habit *top = NULL;
    for (size_t i = 0; i < habits->capacity; i++) {
        const struct habit *habit = habits->entries[i].value;
        if (!habit || habit->steps < steps / 2)
            continue;
        sum->count += habit->count;
        sum->reads += habit->reads;
        add_to(&sum->bytes, habit->bytes);
        add_to(&sum->blocked_ns, habit->blocked_ns);
        add_to(&sum->lost_ns, habit->lost_ns);
        if (!top || habit->lost_ns + habit->bytes > top->lost_ns + top->bytes)
            top = habit;
    }
    return top;
}

/* What the kept steps lost, up to `most_ns` of each, for all the steps. 0 if that is little. */
static int64_t saving_of(const struct inquiry *inquiry, const struct steps *steps, int64_t lost_ns, int64_t most_ns) {
    int64_t each_ns = lost_ns / (int64_t)inquiry->pass->step_costs->steps;
    each_ns = each_ns < most_ns ? each_ns : most_ns;
    int64_t saving_ns = over_steps(each_ns, steps->count);
    return each_ns >= steps->typical.figures[STEP_DURATION] / 100 * PERCENT_OF_THE_WORK &&
                   saving_matters(inquiry->process, inquiry_working_time(inquiry), saving_ns)
               ? saving_ns
               : 0;
}

static int64_t saving_of_kind(const struct inquiry *inquiry, enum finding_kind kind) {
    const struct finding *found = inquiry_find(inquiry, kind);
    return found ? found->saving_ns : 0;
}

/* Where the host's own work is more than running ahead could hide, that work is the cause, and the wait harmless. */
static int64_t saving_of_waits(const struct inquiry *inquiry, const struct steps *steps, int64_t lost_ns) {
    int64_t idle_ns = step_idle_ns(&steps->typical), saving_ns = saving_of(inquiry, steps, lost_ns, idle_ns);
    if (saving_of_kind(inquiry, FINDING_INPUT_STARVED) / 5 * 4 <= saving_ns &&
        saving_of_kind(inquiry, FINDING_SLOWDOWN) / 5 * 4 <= saving_ns)
        return saving_ns;
    return saving_of(inquiry, steps, lost_ns, idle_ns - steps->typical.figures[STEP_AWAY]);
}

static void look_at_waits(const struct state *state, struct inquiry *inquiry, const struct steps *steps) {
    struct habit all = {0};
    const struct habit *top = add_up(&state->waits, inquiry->pass->step_costs->steps, &all);
    int64_t saving_ns = saving_of_waits(inquiry, steps, all.lost_ns);
    if (!top || all.count < MANY_WAITS || !saving_ns)
        return;
    struct finding *finding = findings_add_saving(inquiry->findings, FINDING_SYNC_HEAVY, inquiry->process, saving_ns);
    finding_title(finding, "The program waited for the GPU %s times%s, and each time left it with nothing to do.",
                  unit_count((int64_t)all.count).text, all.reads > all.count / 2 ? " to read a few bytes" : "");
    finding_evidence(finding, "It was blocked for %s. The device then idled for %s, until its next work came.",
                     unit_duration(all.blocked_ns).text, unit_duration(all.lost_ns).text);
    finding_quote(finding, &top->example);
    inquiry_advise(inquiry, finding, ADVICE_READ_LESS);
}

static const char *pinning_advice(const struct inquiry *inquiry) {
    const struct lines *lines = &inquiry->pass->analysis->lines;
    for (size_t i = 0; i < lines->all.count; i++)
        if (stack_is_loading_data(lines->all.items[i]->stack))
            return inquiry_advice(inquiry, lines->all.items[i]->stack, ADVICE_PIN_BATCHES);
    return inquiry_advice(inquiry, NULL, ADVICE_PIN_BUFFERS);
}

static void look_at_copies(const struct state *state, struct inquiry *inquiry, const struct steps *steps) {
    struct habit all = {0};
    const struct habit *top = add_up(&state->copies, inquiry->pass->step_costs->steps, &all);
    int64_t by_blocking = saving_of(inquiry, steps, all.blocked_ns, step_idle_ns(&steps->typical)),
            by_rate =
                saving_of(inquiry, steps, all.bytes / PINNED_GAIN_BYTES_PER_NS, steps->typical.figures[STEP_WORKING]);
    if (!top || (!by_blocking && !by_rate))
        return;
    struct finding *finding = findings_add_saving(inquiry->findings, FINDING_PAGEABLE_COPIES, inquiry->process,
                                                  by_blocking > by_rate ? by_blocking : by_rate);
    finding_title(finding, "Each step copies %s through host memory that is not pinned.",
                  unit_bytes(all.bytes / (int64_t)inquiry->pass->step_costs->steps).text);
    finding_evidence(
        finding, "%s asynchronous copies moved %s, and blocked the host for %s while the driver staged them.",
        unit_count((int64_t)all.count).text, unit_bytes(all.bytes).text, unit_duration(all.blocked_ns).text);
    finding_quote(finding, &top->example);
    finding_advice(finding, "%s", pinning_advice(inquiry));
}

static void habit_free(void *habit) {
    quoted_call_free(&((struct habit *)habit)->example);
    free(habit);
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    const struct steps *steps = inquiry_timed_steps(inquiry, FEWEST_STEPS);
    (void)run_state;
    if (steps && inquiry->pass->step_costs->steps) {
        look_at_waits(state, inquiry, steps);
        look_at_copies(state, inquiry, steps);
    }
    map_free(&state->waits, habit_free);
    map_free(&state->copies, habit_free);
}

const struct rule transfers_rule = {.state_size = sizeof(struct state), .call = take_call, .conclude = conclude};
