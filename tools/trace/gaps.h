/*
 * Which calls a trace may lack, by a filter, a pause, a loss or damage. The size cap alone is not counted.
 * A conclusion that rests on a call not having been made asks about that kind of call, and about that time.
 */
#pragma once

#include "common/signature.h"
#include "tools/base/map.h"

struct process;

enum call_kinds {
    CALLS_WORK = 1 << 0,
    CALLS_WAITS = 1 << 1,
    CALLS_MEMORY = 1 << 2,
    CALLS_CONTEXTS = 1 << 3, /* open or close a device, or tie it to another */
    CALLS_COLLECTIVES = 1 << 4,
    CALLS_STREAM_CHOICES = 1 << 5,
    CALLS_CREATIONS = 1 << 6, /* these three are of handles and descriptors */
    CALLS_SETTINGS = 1 << 7,
    CALLS_DESTRUCTIONS = 1 << 8,
    CALLS_LASTING = 1 << 9, /* all but bookkeeping, which takes no time to speak of */
    CALLS_ANY = 1 << 10,
    CALLS_SETTERS = 1 << 11, /* the settings without the getters that fill objects */
};

struct gaps {
    unsigned filtered;                       /* the kinds of which the filter leaves out a function */
    struct map filtered_by_type;             /* the same for the functions of each type of handle */
    bool is_filter_unknown;                  /* then it may have left out anything */
    int64_t paused_from_ns, paused_until_ns; /* around all pauses; empty without one */
};

/* Needs the catalog and the clock. The result outlives the load. */
void gaps_find(struct process *process);
void gaps_free(struct gaps *gaps);

bool process_may_lack(const struct process *process, unsigned kinds);
bool process_may_lack_between(const struct process *process, unsigned kinds, int64_t from_ns, int64_t until_ns);

/* Only calls that create, set or destroy a handle of this parameter's type count. */
bool process_may_lack_for(const struct process *process, unsigned kinds, const struct parameter *handle,
                          int64_t from_ns, int64_t until_ns);

/* The same, by the filter alone. */
bool process_filters_for(const struct process *process, unsigned kinds, const struct parameter *handle);

/* "cudnnHandle_t" for a `const cudnnHandle_t *`. */
struct span parameter_base_type(const struct parameter *parameter);

/* Equal for handles of one type. The runtime's and the driver's all count as one, since a cudaStream_t is a CUstream.
 */
uint64_t parameter_type_key(const struct parameter *parameter);
