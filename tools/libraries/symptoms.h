/* What a status suggests. The tables go by names, since the numbers differ between releases. */
#pragma once

#include "common/signature.h"

enum symptom {
    SYMPTOM_NO_MEMORY = 1 << 0,
    SYMPTOM_LIBRARY_NO_MEMORY = 1 << 1, /* which libraries also say for other reasons */
    SYMPTOM_STICKY = 1 << 2,
    SYMPTOM_NO_CODE = 1 << 3,
    SYMPTOM_INSUFFICIENT_DRIVER = 1 << 4,
    SYMPTOM_NEEDS_NEWER_DRIVER = 1 << 5,
    SYMPTOM_STUB = 1 << 6,
    SYMPTOM_DRIVER_MISMATCH = 1 << 7,
    SYMPTOM_NO_DEVICE = 1 << 8,
    SYMPTOM_UNKNOWN_ERROR = 1 << 9,
    SYMPTOM_NOT_INITIALISED = 1 << 10,
    SYMPTOM_PARTS_MISMATCH = 1 << 11,
    SYMPTOM_PART_MISSING = 1 << 12,
    SYMPTOM_VAGUE = 1 << 13,    /* a library's word for any trouble below it */
    SYMPTOM_DECLINED = 1 << 14, /* a no to a question that healthy programs ask */
    SYMPTOM_HARMLESS = 1 << 15,
    SYMPTOM_BREAKS_CAPTURE = 1 << 16,
    SYMPTOM_CAPTURE_WAS_BROKEN = 1 << 17,
    SYMPTOM_MISUSE_OF_RANKS = 1 << 18,
};

struct status_meaning {
    const char *names; /* for name_matches */
    unsigned symptoms;
    int driver_status;       /* or 0 */
    const char *explanation; /* or NULL */
};

extern const char bad_argument_advice[];

/* Neither gives NULL. */
const struct status_meaning *status_meaning_by_name(enum family family, const char *name);
const struct status_meaning *status_meaning_of_driver(int64_t status);
