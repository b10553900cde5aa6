/* One frame of `gputrace watch`. A call counts as stuck once it has been in flight for `stuck_ns`. */
#pragma once

#include "tools/render/table.h"
#include "tools/watch/glance.h"

/* The whole of both tables, whose rows are struct process_glance and struct thread_glance. */
struct watching {
    const struct glance *glance;
    int64_t stuck_ns;
};

extern const struct table watch_table, thread_table;

static inline bool thread_is_stuck(const struct thread_glance *thread, int64_t stuck_ns) {
    return thread->in_flight && thread->age_ns >= stuck_ns;
}

/* Cuts the tables so that the frame has about `lines` lines at most. */
void glance_print(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns, size_t lines);

void glance_write(struct json *json, const struct glance *glance, const struct process_glance *process,
                  int64_t stuck_ns);
