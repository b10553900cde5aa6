/* The algorithms that were considered for each shape, the workspaces that they need, and which was then used. */
#pragma once

#include "tools/libraries/op_rules.h"

struct candidate {
    char *algorithm; /* NULL when unknown */
    uint64_t algorithm_key;
    int64_t time_ns;   /* as the library measured it, or -1 */
    int64_t workspace; /* or -1 */
    char *failure;     /* the status that rules it out, or NULL */
};

struct search {
    struct op_shape shape;
    uint64_t shape_key;
    char *function; /* that searched last */
    uint64_t calls, host_ns;
    int64_t last_start_ns;
    VECTOR(struct candidate) candidates;
    bool was_used;
    uint64_t used_key; /* the algorithm of the latest call with this shape */
};

struct searches {
    VECTOR(struct search *) all;
    struct map by_shape;
    struct map workspaces; /* by shape and algorithm */
    size_t candidate_count;
};

/* Takes a call that asks about an operation. Call it at the call's end. Gives the search that counted it, or NULL. */
struct search *searches_add_call(struct searches *searches, const struct op_rule *rule, const struct objects *objects,
                                 const struct call *call);

/* Counts one more call like an earlier one. */
void search_count_call(struct search *search, const struct call *call);

/* What the library said that this shape and algorithm need, or -1. */
int64_t searches_workspace(const struct searches *searches, const struct op_shape *shape, uint64_t algorithm_key);

void searches_merge(struct searches *searches, const struct searches *more);
void searches_free(struct searches *searches);
