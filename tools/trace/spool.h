/* Traces that are unpacked or converted go one after another into a single temporary file without a name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct spooled {
    uint64_t start, size;
    bool has_more; /* than the limit */
    int error;     /* why the spool did not take it all, or 0 */
};

/* Unpacks what is intact of the first `limit` bytes. */
struct spooled spool_unpack(int packed, uint64_t limit);

/* Takes what `fill` writes to the descriptor from `start` on. */
struct spooled spool_fill(struct spooled (*fill)(void *context, int descriptor, uint64_t start), void *context);
int spool_descriptor(void);
const char *spool_folder(void);

/* Gives its disk space back. */
void spool_release(const struct spooled *spooled);
