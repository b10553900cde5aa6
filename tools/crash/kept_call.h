/* A call as it was at its start, in a form that outlives the process's objects. */
#pragma once

#include "tools/libraries/suspects.h"
#include "tools/state/model.h"
#include "tools/symbols/layers.h"
#include "tools/symbols/sites.h"

struct kept_argument {
    char *name, *value;
};

/* `line` and the arguments are escaped for a terminal. The other texts are not. */
struct kept_call {
    uint64_t id;
    uint32_t tid;
    unsigned depth;
    int64_t start_ns;
    bool failed;
    const struct stack *stack;       /* or NULL */
    const struct model_layer *layer; /* or NULL */
    char *function;
    char *library; /* its path, or NULL */
    char *status;  /* the name or number of a status that it returned, or NULL */
    char *json;    /* as in `gputrace calls --json` */
    char *line;    /* as in `gputrace calls` */
    VECTOR(struct kept_argument) arguments;
    struct suspects suspects;
};

struct kept_calls {
    struct kept_call *items;
    size_t count;
};

/* Use it at the call's TRACE_BEGIN. */
void kept_calls_add(struct kept_calls *calls, const struct model *model, const struct call *call);
void kept_calls_drop_first(struct kept_calls *calls);
void kept_calls_free(struct kept_calls *calls);
