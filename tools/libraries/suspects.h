/* What is wrong with a call's arguments, as far as the trace can prove it. */
#pragma once

#include "tools/state/objects.h"

enum suspicion {
    SUSPECT_NEVER_CREATED,
    SUSPECT_CREATION_FAILED,
    SUSPECT_DESTROYED,
    SUSPECT_NEVER_SET, /* a descriptor that was created and no more */
    SUSPECT_WRONG_TYPE,
    SUSPECT_NULL,
    SUSPECT_UNREADABLE,
    SUSPECT_MISALIGNED,
    SUSPECT_CHANGED, /* by another thread */
};

struct suspect {
    enum suspicion kind;
    int parameter;
    char *name;   /* of the parameter */
    char *reason; /* follows the name: "was destroyed by cudnnDestroy (call 12)". Not escaped. */
    bool is_race; /* another thread changed or destroyed it, and that does not look like a hand-over */
};

struct suspects {
    struct suspect *items;
    size_t count;

    /* Of the call, for what other threads do before it ends. */
    const struct signature *signature;
    int64_t end_ns;
    uint32_t tid;
    uint64_t handles[MAX_PARAMETERS];
};

/* Use it at the call's TRACE_BEGIN. There is at most one suspect for each parameter. */
void suspects_find(struct suspects *suspects, const struct objects *objects, const struct call *call);

/* Adds what a call that began later did to its handles meanwhile. Accepts suspects that are all zeros. */
void suspects_add_meanwhile(struct suspects *suspects, const struct call *later);

/* The first that `is_race`, or NULL. */
const struct suspect *suspects_race(const struct suspects *suspects);

void suspects_free(struct suspects *suspects);

/* "never_created" and so on. */
const char *suspicion_name(enum suspicion kind);
