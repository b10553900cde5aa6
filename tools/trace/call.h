/* One recorded call, complete with its result. value.h decodes its arguments. */
#pragma once

#include "tools/trace/catalog.h"

enum outcome {
    CALL_RETURNED,
    CALL_IN_FLIGHT, /* the process died in it, or is still in it */
    CALL_UNWOUND,   /* left by an exception, a cancellation or longjmp */
    CALL_LOST,      /* its end is in a part of the trace that was dropped or damaged */
};

/* A piece of an event. VARINT_MAX more bytes are readable after it. */
struct payload {
    const uint8_t *bytes;
    size_t size;
};

struct call {
    const struct function *function;
    const struct call *parent; /* the call that it is nested in, or NULL */
    uint64_t id;               /* unique in the run, but in time order only within a thread; 0 for most carried calls */
    uint64_t serial;           /* with `lane`, how notes and activities name the call */
    int64_t start_ns, end_ns;  /* an unfinished call ends when it was last known to be open */
    int64_t upkeep_ns;         /* between those two, and the shim's own */
    uint64_t result;
    uint64_t shape; /* as in format.h */
    uint32_t site;  /* for symbols/sites.h; a nested call has that of the call around it */
    int64_t kernel; /* for catalog_kernel, or -1 */
    struct payload arguments, outputs, plan;
    uint32_t lane, tid;
    int device; /* the thread's current one at the return; -1 when unknown */
    uint8_t depth;
    uint8_t outcome; /* an enum outcome */
    bool failed;     /* it returned a status other than success and "not ready" */
    bool captured;   /* it went into a stream capture, and ran nothing */
    bool carried;    /* from a pause or from what the size cap dropped: it rebuilds state, and counts in no total */
    bool is_remnant; /* one of the first failures in what was dropped, whose totals have it already */
    bool resumed;    /* its start was dropped, and is counted in the dropped totals; long arguments are missing */
};

/* -1 unless it returned. */
static inline int64_t call_duration(const struct call *call) {
    return call->outcome == CALL_RETURNED && !call->carried ? call->end_ns - call->start_ns - call->upkeep_ns : -1;
}

static inline bool call_succeeded(const struct call *call) {
    return call->outcome == CALL_RETURNED && !call->failed;
}

static inline uint64_t call_traits(const struct call *call) {
    return call->function->traits;
}

static inline const struct call *call_outermost(const struct call *call) {
    while (call->parent)
        call = call->parent;
    return call;
}

/* Why it failed, in the library's own words, or NULL. */
static inline const char *call_reason(const struct call *call) {
    return call->failed ? catalog_reason(call->function->catalog, call->lane, call->serial) : NULL;
}

/* The bytes that call_move_payloads needs. */
size_t call_payload_size(const struct call *call);

/* Copies the payloads to `storage`, and points the call at them. */
void call_move_payloads(struct call *call, uint8_t *storage);
