/* Follows the descriptors of a capped trace through a walk, with the reader's model, less what is in doubt. */
#pragma once

#include "tools/convert/old/doubts.h"
#include "tools/state/work.h"

struct descriptors {
    struct objects objects;
    struct doubts *doubts;
    VECTOR(struct object *) hidden; /* from the model, for one call */
};

void descriptors_init(struct descriptors *descriptors, const struct snapshot *snapshot, struct doubts *doubts);
void descriptors_free(struct descriptors *descriptors);

/* Takes every step of the walk. */
void descriptors_follow(struct descriptors *descriptors, struct walk *walk, const struct walk_step *step);

/* A call with its descriptors as they are now. */
struct described_call {
    struct record *record; /* for the caller to release */
    unsigned missing;      /* how many of them are unknown */
    bool has_doubts;       /* the events would show one that cannot be believed */
    struct place place;
};

struct described_call descriptors_describe(struct descriptors *descriptors, const struct walk_step *step);
