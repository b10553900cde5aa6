/* One recorded call, complete with its result. value.h decodes its arguments. */
#pragma once

#include "common/varint.h"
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

#define NO_PAYLOAD ((struct payload){no_bytes, 0})
extern const uint8_t no_bytes[2 * VARINT_MAX];

/* Takes a number from its start. Past the end that is 0. */
static inline uint64_t payload_take(struct payload *payload) {
    const uint8_t *end = payload->bytes + payload->size;
    uint64_t number;
    varint_take(&payload->bytes, end, &number);
    payload->size = (size_t)(end - payload->bytes);
    return number;
}

/* The same for bytes, which are empty if they are missing. */
struct payload payload_take_bytes(struct payload *payload);

struct kind;

struct call {
    const struct function *function;
    const struct call *parent; /* the call that it is nested in, or NULL. Set by call_nest */
    uint64_t outer_traits;     /* of all those around it */
    uint64_t id;               /* unique in the run, but in time order only within a thread; 0 if it has none */
    uint64_t serial;           /* with `lane`, how notes and activities name the call */
    int64_t start_ns, end_ns;  /* an unfinished call ends when it was last known to be open */
    int64_t upkeep_ns;         /* between those two, and the shim's own */
    uint64_t result;
    const struct kind *kind; /* or NULL */
    uint32_t site;           /* for symbols/sites.h; a nested call has that of the call around it */
    int64_t kernel;          /* for catalog_kernel, or -1 */
    struct payload arguments, outputs, plan;
    struct payload objects; /* of its `objects` event */
    uint32_t lane, tid;
    int device; /* the thread's current one at the return; -1 when unknown */
    uint8_t depth;
    uint8_t outcome;   /* an enum outcome */
    bool failed;       /* it returned a status other than success and "not ready" */
    bool captured;     /* it went into a stream capture, and ran nothing */
    bool is_uncounted; /* from a pause or from a row: it rebuilds state, counts in no total and has no duration */
    bool resumed;      /* its start was dropped, and long arguments are missing */
    bool is_repeat;    /* it took the short path */
    bool is_stated;    /* its arguments are those of a row, so the rest of its own are unknown: see value.h */
    bool is_untimed;   /* its device work was left to be estimated */
};

/* -1 unless it returned. */
static inline int64_t call_duration(const struct call *call) {
    return call->outcome == CALL_RETURNED && !call->is_uncounted ? call->end_ns - call->start_ns - call->upkeep_ns : -1;
}

static inline bool call_succeeded(const struct call *call) {
    return call->outcome == CALL_RETURNED && !call->failed;
}

static inline uint64_t call_traits(const struct call *call) {
    return call->function->traits;
}

/* Accepts NULL for the parent. */
static inline void call_nest(struct call *call, const struct call *parent) {
    call->parent = parent;
    call->outer_traits = parent ? parent->outer_traits | call_traits(parent) : 0;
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
