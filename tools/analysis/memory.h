/* Follows the allocations of one process. One that the runtime passes on to the driver counts once. */
#pragma once

#include "tools/analysis/devices.h"
#include "tools/analysis/lines.h"
#include "tools/state/model.h"

struct memory {
    struct devices *devices;
    const struct objects *objects;
    struct lines *lines;
    uint8_t *effects;   /* by function->index */
    void *ranges;       /* a tree of what has an address */
    struct map handles; /* arrays and virtual memory */
    uint64_t last_serial;
    size_t count;
    struct model *model;
    int64_t catch_up_ns;     /* the end of the gap, until that has passed; then INT64_MAX */
    bool gap_hides_none;     /* no allocation was dropped */
    uint64_t *bytes_by_kind; /* that the events allocated, by kind->index */
    struct copy *copies;     /* for copies.c, by kind->index */

    /* If set, gets each allocation when it is freed, and at memory_finish those that are still live. */
    void (*on_release)(void *context, const struct allocation *allocation);
    void *context;
};

void memory_init(struct memory *memory, struct devices *devices, struct model *model, struct lines *lines);

/* Before each event. At the end of a gap, it takes over what was held then. */
void memory_catch_up(struct memory *memory);
static inline void memory_pass_time(struct memory *memory, int64_t time_ns) {
    if (time_ns >= memory->catch_up_ns && memory->catch_up_ns != INT64_MAX)
        memory_catch_up(memory);
}

void memory_begin_call(struct memory *memory, const struct call *call);
void memory_end_call(struct memory *memory, const struct call *call);
/* From here on the figures are those of the process's window. */
void memory_enter_window(struct memory *memory);
void memory_finish(struct memory *memory);
void memory_free(struct memory *memory);

/* The live allocation that holds an address, or NULL. Sets `start`, if given, to where its range begins. */
const struct allocation *memory_find(const struct memory *memory, uint64_t address, uint64_t *start);

/* Whether an address that memory_find does not know is in no allocation, at the current event, whose time this is. */
bool memory_is_complete(const struct memory *memory, int64_t time_ns);

/* Whether memory_begin_call or memory_end_call has anything to do. */
static inline bool memory_is_affected(const struct memory *memory, const struct call *call) {
    return memory->effects[call->function->index];
}
