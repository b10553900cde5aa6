/* Notes where every thread and child is, once the GPU has had no work for a while. The reader judges if it hangs. */
#pragma once

#include <stdint.h>

/* All zeros at the start. */
struct standstill {
    uint64_t checked_ms, work, still_ms, noted_ms;
    unsigned doublings;
};

/* For a thread of the shim's, twice a second or more often. */
void standstill_check(struct standstill *own);
