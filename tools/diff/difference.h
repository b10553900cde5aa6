/* What differs between a good run and a bad one. No text is escaped. */
#pragma once

#include "tools/diff/side.h"

enum topic {
    TOPIC_STEP,
    TOPIC_PART,
    TOPIC_CAUSE,
    TOPIC_OUTCOME,
    TOPIC_FAILURE,
    TOPIC_DRIVER,
    TOPIC_DEVICE,
    TOPIC_LIBRARY,
    TOPIC_ENVIRONMENT,
    TOPIC_OP,
};

enum measure {
    MEASURE_NONE,
    MEASURE_BYTES,
    MEASURE_NANOSECONDS,
};

struct difference {
    enum topic topic;
    char *name;
    const char *field;
    char *texts[2]; /* of the good run and the bad; NULL where it has no such thing */
    enum measure measure;
    int64_t numbers[2]; /* in place of the texts, where there is a measure; -1 when unknown */
    bool is_estimate;
};

struct differences {
    VECTOR(struct difference) all; /* by topic */
    int64_t step_ns[2];            /* the medians; 0 unless both have steps */
};

void differences_find(struct differences *differences, const struct side *good, const struct side *bad);
void differences_free(struct differences *differences);

/* Adds one unless the texts, which may be NULL, are the same. Returns whether it did. */
bool differences_compare(struct differences *differences, enum topic topic, const char *name, const char *field,
                         const char *good, const char *bad);

/* op_changes.c: each operation's algorithm, workspace and time, those that lost the most time first. */
void differences_add_ops(struct differences *differences, const struct ops *good, const struct ops *bad);

/* step_changes.c: if the step time changed, that and the few changes that explain it. */
void differences_add_steps(struct differences *differences, const struct side *good, const struct side *bad);
