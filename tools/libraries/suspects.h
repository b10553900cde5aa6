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
};

struct suspect {
    enum suspicion kind;
    int parameter;
    char *name;   /* of the parameter */
    char *reason; /* follows the name: "was destroyed by cudnnDestroy (call 12)". Not escaped. */
};

struct suspects {
    struct suspect *items;
    size_t count;
};

/* Use it at the call's TRACE_BEGIN. There is at most one suspect for each parameter. */
void suspects_find(struct suspects *suspects, const struct objects *objects, const struct call *call);
void suspects_free(struct suspects *suspects);

/* "never_created" and so on. */
const char *suspicion_name(enum suspicion kind);
