/* sync-heavy and pageable-copies. Both are notes: the device may be busy with real work while the host is blocked. */
#include "tools/analysis/copies.h"
#include "tools/diagnose/rule.h"

enum {
    TINY_BYTES = 1024,
    MANY_READS = 100,
    MANY_PAGEABLE = 10,
    LANE_SLOTS = 64,
    MOST_DEVICES_CITED = 4,
};

static const int64_t much_pageable = 64 * MIB;

struct habit {
    uint64_t count;
    int64_t bytes, blocked_ns;
    struct quoted_call example;
};

struct state {
    struct habit reads, pageable;
    bool has_read[LANE_SLOTS]; /* the lane's last work was a tiny read that nothing has waited for yet */
};

static void add(struct habit *habit, const struct inquiry *inquiry, const struct call *call, int64_t bytes) {
    if (!habit->example.text)
        quoted_call_set(&habit->example, inquiry->pass->model, call);
    habit->bytes = time_clamp((__int128)habit->bytes + bytes);
    habit->blocked_ns = time_clamp((__int128)habit->blocked_ns + call_duration(call));
}

static void take_copy(struct state *state, const struct inquiry *inquiry, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct copy copy = copy_decode(inquiry->pass->memory, &arguments);
    bool is_tiny = copy.bytes >= 0 && copy.bytes <= TINY_BYTES,
         is_asynchronous = call_traits(call) & TRAIT_ASYNCHRONOUS;
    if (is_tiny && copy.direction == DEVICE_TO_HOST) {
        add(&state->reads, inquiry, call, copy.bytes);
        state->reads.count += !is_asynchronous;
        state->has_read[call->lane % LANE_SLOTS] = is_asynchronous;
    } else if (copy.is_pageable && copy.bytes > TINY_BYTES) {
        add(&state->pageable, inquiry, call, copy.bytes);
        state->pageable.count++;
    }
}

static void take_call(void *context, struct inquiry *inquiry, const struct call *call) {
    struct state *state = context;
    bool *has_read = &state->has_read[call->lane % LANE_SLOTS];
    if (!(call_traits(call) & (TRAITS_DEVICE_WORK | TRAIT_WAIT)) || call->depth || !call_succeeded(call) ||
        call->captured)
        return;
    if (call_traits(call) & TRAIT_WAIT && *has_read) {
        add(&state->reads, inquiry, call, 0);
        state->reads.count++;
    }
    *has_read = false;
    if (call_traits(call) & TRAIT_COPY)
        take_copy(state, inquiry, call);
}

static void cite_busy_devices(struct finding *finding, struct inquiry *inquiry) {
    const struct devices *devices = &inquiry->pass->result->devices;
    for (size_t i = 0, cited = 0; i < devices->all.count && cited < MOST_DEVICES_CITED; i++) {
        const struct busy *busy = &devices->all.items[i]->busy;
        if (!busy->activities)
            continue;
        cited++;
        finding_evidence(finding,
                         "The device worked for %s%s of the %s from the first work to the last: %s, timed by %s.",
                         busy->is_upper_bound ? "at most "
                         : busy->is_partial   ? "at least "
                                              : "",
                         unit_duration(busy->busy_ns).text, unit_duration(busy->span_ns).text,
                         inquiry_device_name(inquiry, devices->all.items[i]->index),
                         busy->source == SOURCE_CUPTI ? "CUPTI" : "events");
    }
}

static void report_reads(const struct state *state, struct inquiry *inquiry) {
    struct finding *finding = inquiry_report(inquiry, FINDING_SYNC_HEAVY, SEVERITY_NOTE);
    finding_title(finding, "The program waited for the GPU %s times to read a few bytes, and was blocked for %s.",
                  unit_count((int64_t)state->reads.count).text, unit_duration(state->reads.blocked_ns).text);
    finding_quote(finding, &state->reads.example);
    cite_busy_devices(finding, inquiry);
    finding_evidence(finding, "Part of the wait is for work that has to be done anyway.");
    finding_advice(finding,
                   "Keep running values on the device, and read them every so many steps. In PyTorch, look for "
                   ".item(), .cpu(), and tensors in if statements or prints.");
}

static void report_pageable(const struct habit *copies, struct inquiry *inquiry) {
    struct finding *finding = inquiry_report(inquiry, FINDING_PAGEABLE_COPIES, SEVERITY_NOTE);
    finding_title(finding, "%s asynchronous cop%s used host memory that is not pinned, and blocked the host for %s.",
                  unit_count((int64_t)copies->count).text, copies->count == 1 ? "y" : "ies",
                  unit_duration(copies->blocked_ns).text);
    finding_evidence(finding, "They moved %s. The driver has to stage such memory before the call returns.",
                     unit_bytes(copies->bytes).text);
    finding_quote(finding, &copies->example);
    finding_advice(finding,
                   "Allocate the host buffers with cudaMallocHost. In PyTorch, give the DataLoader pin_memory=True.");
}

static void conclude(void *context, struct inquiry *inquiry, void *run_state) {
    struct state *state = context;
    (void)run_state;
    if (state->reads.count >= MANY_READS)
        report_reads(state, inquiry);
    if (state->pageable.count >= MANY_PAGEABLE || state->pageable.bytes >= much_pageable)
        report_pageable(&state->pageable, inquiry);
    quoted_call_free(&state->reads.example);
    quoted_call_free(&state->pageable.example);
}

const struct rule transfers_rule = {.state_size = sizeof(struct state), .call = take_call, .conclude = conclude};
