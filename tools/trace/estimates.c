#include "tools/trace/estimates.h"

#include "tools/trace/limits.h"

enum {
    STREAM_LEGACY = 1
};

void estimates_init(struct estimates *estimates, const struct process *process) {
    const struct kinds *kinds = &process->kinds;
    *estimates = (struct estimates){0};
    for (size_t i = 0; i < kinds->all.count && !estimates->usual_ns; i++)
        if (kinds->all.items[i]->row->calls[1])
            estimates->usual_ns = allocate(kinds->all.count * sizeof *estimates->usual_ns);
    /* The mean stands in until a sample comes, since the earlier ones may have been dropped. */
    for (size_t i = 0; estimates->usual_ns && i < kinds->all.count; i++) {
        const struct kind_row *row = kinds->all.items[i]->row;
        if (row->calls[1])
            estimates->usual_ns[i] = time_clamp(kind_estimated_ns(&row->estimate, row->calls[1]) / row->calls[1]);
    }
}

void estimates_free(struct estimates *estimates) {
    free(estimates->usual_ns);
}

static uint64_t stream_of(const struct kind *kind) {
    return kind->row->stream ? kind->row->stream : STREAM_LEGACY;
}

static int64_t *busy_until(struct estimates *estimates, const struct kind *kind) {
    __typeof__(*estimates->streams) *place =
        &estimates->streams[(stream_of(kind) * 0x9e3779b97f4a7c15 >> 32) % ESTIMATED_STREAMS];
    if (place->stream != stream_of(kind))
        *place = (__typeof__(*place)){stream_of(kind), 0};
    return &place->busy_until_ns;
}

struct activity estimate_of_kind(const struct kind *kind) {
    const struct estimate *estimate = &kind->row->estimate;
    enum activity_kind work = estimate->work <= ACTIVITY_SPAN ? (enum activity_kind)estimate->work : ACTIVITY_SPAN;
    return (struct activity){.source = SOURCE_ESTIMATE,
                             .kind = work,
                             .lane = -1,
                             .device = estimate->device_plus_one <= LIMIT_DEVICES ? estimate->device_plus_one - 1 : -1,
                             .stream = stream_of(kind),
                             .kernel = (int64_t)estimate->kernel_plus_one - 1,
                             .function = kind->function,
                             .site = kind->row->site,
                             .call_kind = kind,
                             .seen = work == ACTIVITY_KERNEL ? LAUNCH_SEEN : LAUNCH_UNSAID};
}

static void note_wait(struct estimates *estimates, const struct call *call) {
    uint64_t traits = call_traits(call);
    bool blocks = traits & TRAIT_COPY ? !(traits & TRAIT_ASYNCHRONOUS) : traits & TRAIT_DRAINS_STREAM;
    if (blocks && kind_is(call->kind, KIND_HAS_STREAM))
        *busy_until(estimates, call->kind) = 0;
    else if (traits & TRAIT_DRAINS_DEVICE)
        memset(estimates->streams, 0, sizeof estimates->streams);
}

bool estimates_end_call(struct estimates *estimates, const struct call *call, struct activity *estimate) {
    int64_t usual_ns = estimates->usual_ns[call->kind->index], start_ns = call->start_ns;
    if (!call_succeeded(call) || call->captured)
        return false;
    if (usual_ns) {
        int64_t *until_ns = busy_until(estimates, call->kind);
        start_ns = *until_ns > start_ns ? *until_ns : start_ns;
        *until_ns = time_clamp(start_ns + usual_ns);
    }
    if (!call->depth && call_traits(call) & (TRAIT_WAIT | TRAIT_COPY))
        note_wait(estimates, call);
    if (!call->is_untimed || !usual_ns)
        return false;
    *estimate = estimate_of_kind(call->kind);
    estimate->lane = call->lane;
    estimate->serial = call->serial;
    estimate->site = call->site;
    estimate->has_start = true;
    estimate->start_ns = start_ns;
    estimate->duration_ns = usual_ns;
    return true;
}
