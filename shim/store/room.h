/* How large the trace may grow. The disk is the program's, and its checkpoint comes first. */
#pragma once

#include "common/format.h"
#include "shim/base/settings.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    FEWEST_SLOTS = SMALLEST_MAX_SIZE / SLOT_SIZE
};

struct room {
    uint64_t slots;      /* the size cap, or less as the disk, other traces or a file-size limit demand */
    bool is_scarce;      /* worth measuring before each growth */
    bool is_folder_full; /* of other runs' traces, so that this one keeps little but its ending */
    bool is_used_up;     /* no growth at all */
};

/* For a trace that has this many slots now. */
struct room room_measure(int descriptor, uint64_t slot_count);
void room_after_fork(void);
