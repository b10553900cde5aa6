/*
 * Which object each handle of a process stands for, as the roles in the tables' rows say.
 *
 * The events tell that only while they are complete. A setter on the short path leaves none, and a gap hides any call.
 * From then on an object is what the call's kind states, or else unknown, unless nothing can have changed it unseen.
 */
#pragma once

#include "tools/state/interval.h"
#include "tools/state/stated_objects.h"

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
    bool names_handles;  /* besides its subject */
    bool sets_plainly;   /* its first parameter, with neither an attribute nor other handles */
    bool has_short_type; /* some function for its subject's type may take the short path */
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

    struct stated_objects *stated;
    int64_t short_ns;          /* from when on setters may be missing */
    struct interval gap;       /* in which any call may be. Empty, at INT64_MAX, if there is none */
    const struct call *setter; /* that has just ended, if only its kind told what it found */
    struct object *just_set;   /* and what it made of that */
};

void objects_init(struct objects *objects, const struct process *process, struct interval gap);
void objects_free(struct objects *objects);

/* A call with the objects that it names, as they are now. The caller releases it. */
struct record *objects_keep_call(const struct objects *objects, const struct arguments *arguments);

/* An address can be reused as soon as its destruction starts, and is known only when its creation ends. */
void objects_begin_call(struct objects *objects, const struct call *call);
void objects_end_call(struct objects *objects, const struct call *call);

/* Whether the events have every call up to this time that changed an object. */
static inline bool objects_are_complete(const struct objects *objects, int64_t time_ns) {
    return time_ns < objects->short_ns && time_ns <= objects->gap.start_ns;
}

/*
 * By the events alone. NULL if there is none, or if it may have changed unseen by this time. It holds until the next
 * event, unless it is retained. It may be a destroyed one.
 */
const struct object *objects_find(const struct objects *objects, uint64_t handle, int64_t time_ns);

/* The same for an element of an argument, by all that the trace says of the call. Accepts NO_PARAMETER. */
const struct object *objects_named(const struct objects *objects, const struct arguments *arguments, int parameter,
                                   size_t element);

/* The live object in the first element of a parameter, or NULL. `names` is as for argument_find. */
const struct object *objects_argument(const struct objects *objects, const struct arguments *arguments,
                                      const char *names);

/*
 * Judges a handle that is passed as `parameter`, and the object that it names, as if only traced calls made those of
 * its type: see handle_judge. Sets `cause` to the destruction or the failed creation, or NULL. `user` is the call that
 * passes it, or NULL for any time.
 */
enum handle_state objects_judge(const struct objects *objects, const struct parameter *parameter, uint64_t handle,
                                const struct object *object, const struct call *user, const struct call **cause);

/* Whether the trace may lack a creation that gave out a destroyed object's handle again. */
bool objects_may_be_remade(const struct objects *objects, const struct object *destroyed, int64_t by_ns);
