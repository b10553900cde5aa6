/* Which object each handle of a process stands for, as the roles in the tables' rows say. */
#pragma once

#include "tools/state/doubts.h"
#include "tools/state/object.h"
#include "tools/trace/process.h"

enum handle_state {
    HANDLE_LIVE,
    HANDLE_DESTROYED,
    HANDLE_FAILED, /* never created, after the creation of one of its type failed */
    HANDLE_NEVER_CREATED,
    HANDLE_UNKNOWABLE, /* its creation may be missing */
};

/* About one function, by function->index. */
struct maker {
    uint64_t created, live;
    struct record *last_failure;
    bool names_handles; /* besides its subject */
    bool sets_plainly;  /* its first parameter, with neither an attribute nor other handles */
};

struct objects {
    const struct process *process;
    struct map by_handle; /* of struct object, the recently destroyed included */
    struct maker *makers;
    VECTOR(struct grave) graves;
    size_t oldest_grave;
    uint64_t last_serial;
    struct object *repeated_object; /* what the last call set, if it was a plain setter, and its latest setting */
    struct record *repeated_record;
    bool forgot_destroyed;
    bool overflowed; /* so many were alive that later ones were not kept */

    struct doubts *doubts;           /* NULL unless the size cap dropped something */
    const struct trace_event *event; /* the current one */
};

void objects_init(struct objects *objects, const struct process *process);
void objects_free(struct objects *objects);

/* A call with the objects that it names, as they are now. The caller releases it. */
struct record *objects_keep_call(const struct objects *objects, const struct arguments *arguments);

/* An address can be reused as soon as its destruction starts, and is known only when its creation ends. */
void objects_begin_call(struct objects *objects, const struct call *call);
void objects_end_call(struct objects *objects, const struct call *call);

static inline bool objects_doubt(const struct objects *objects, const struct object *object) {
    return objects->doubts && objects->event && doubts_cover(objects->doubts, object, objects->event);
}

/*
 * NULL if there is none, or if the trace cannot vouch for its state. It holds until the next event, unless it is
 * retained. It may be a destroyed one.
 */
static inline const struct object *objects_find(const struct objects *objects, uint64_t handle) {
    const struct object *object = map_get(&objects->by_handle, handle);
    if (object && !objects_doubt(objects, object))
        return object;
    if (objects->doubts && handle)
        doubts_note_miss(objects->doubts);
    return NULL;
}

/* The live object in the first element of a parameter, or NULL. `names` is as for argument_find. */
const struct object *objects_argument(const struct objects *objects, const struct arguments *arguments,
                                      const char *names);

/*
 * Judges a handle that is passed as `parameter`, as if only traced calls made those of its type: see handle_judge. Sets
 * `cause` to the destruction or the failed creation, or NULL.
 */
enum handle_state objects_judge(const struct objects *objects, const struct parameter *parameter, uint64_t handle,
                                int64_t at_ns, const struct call **cause);

/* Whether the trace may lack a creation that gave out a destroyed object's handle again. */
bool objects_may_be_remade(const struct objects *objects, const struct object *destroyed, int64_t by_ns);
