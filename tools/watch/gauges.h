/* The memory of watched processes. It takes a pass over a whole trace, so a long one is read less often. */
#pragma once

#include "tools/watch/glance.h"

/* All zeros is an empty one. */
struct gauges {
    struct map by_path;
    int64_t next_reading_ns;
};

/* Fills in the latest figures of each process. */
void gauges_show(struct gauges *gauges, struct glance *glance);

/* Reads the processes that have made calls since their last reading: all of them, or as many as are due. */
void gauges_read(struct gauges *gauges, struct glance *glance, bool all);
void gauges_free(struct gauges *gauges);
