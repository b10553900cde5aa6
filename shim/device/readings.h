/* Follows whether the single numbers that the host reads from a device are finite. It never keeps one. */
#pragma once

#include "shim/record/observer.h"

/* It must come after those of timing, since it can keep a copy on the full path. */
extern const struct observer reading_observer;

enum read_type {
    READ_OF_UNKNOWN_TYPE,
    READ_OF_FLOAT,
    READ_OF_INTEGER,
};

/* A framework says what the calling thread's next copy reads. */
void readings_expect(enum read_type type);

void readings_after_fork(void);
