/* The pauses in a process's GPU work that it came back from, by where it spent them. A hang must outlast those. */
#pragma once

#include "tools/diagnose/inquiry.h"

/* The two longest of some waits. */
struct habit {
    int64_t longest_ns, second_ns;
};

void habit_add(struct habit *habit, int64_t ns);

/* The wait that is out of the ordinary. One long wait alone, such as for the first batch, counts for less. */
int64_t habit_limit(struct habit habit);

/* These keep a habit for each place, in a map that is released with free(). */
void habits_add(struct map *habits, uint64_t place, int64_t ns);
struct habit habits_at(const struct map *habits, uint64_t place);

/* All zeros is an empty one. */
struct pauses {
    int64_t since_ns;       /* the end of the latest work, or of a wait for it */
    int64_t interrupted_ns; /* when a signal handler began to give the GPU work in this pause, or 0 */
    uint32_t worker;        /* the thread that last launched, apart from backward passes */
    uint32_t site;          /* of that launch */
    bool trains;
    struct map habits;     /* by task_place */
    struct habit unplaced; /* too short for a look, and without samples */

    size_t next_note;
    const struct stack *waiting; /* where the samples of this pause have found it for seconds, or NULL */
    size_t line_count;
    struct paused_line {
        const struct site *site;
        int64_t ns;
    } lines[16];
};

void pauses_add_call(struct pauses *pauses, const struct inquiry *inquiry, const struct call *call);
void pauses_add_sample(struct pauses *pauses, const struct stack *stack, int64_t ns);
void pauses_free(struct pauses *pauses);
