/* One `standstill` note: a look at every thread and child, taken while the GPU got no work. */
#pragma once

#include "common/waits.h"
#include "tools/symbols/sites.h"
#include "tools/trace/process.h"

enum {
    MAX_TASKS = 96
};

/* A thread or a child. Its texts are the note's. */
struct task {
    uint32_t id;
    const struct stack *stack; /* or NULL */
    enum task_wait wait;
    int64_t cpu_ms;
    bool is_child, is_forked;
    struct span library, name; /* the first is where a forked child waits, and may be empty */
};

struct look {
    int64_t time_ns, still_ns;
    int64_t moved_bytes, resident_bytes; /* with the children's */
    bool is_python;
    size_t count;
    struct task tasks[MAX_TASKS]; /* threads first, and of those the oldest */
};

void look_read(struct look *look, const struct process *process, const struct note *note);

/* NULL unless it has that one. */
const struct task *look_find(const struct look *look, const struct task *same);

/* The thread that gave the GPU its work, if it has that one, or else the oldest. NULL for a damaged note. */
const struct task *look_worker(const struct look *look, uint32_t tid);

static inline bool task_has_own_line(const struct task *task) {
    return task->stack && !task->stack->site->is_installed;
}

/* Equal for tasks at the same line. Without a line, for those in the same sort of wait. */
uint64_t task_place(const struct task *task);
