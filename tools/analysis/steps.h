/* The steps of one process. With ANALYSE_STEPS they are in its process_analysis. All zeros is "nothing repeats". */
#pragma once

#include "tools/state/interval.h"
#include "tools/symbols/sites.h"
#include "tools/trace/event.h"

enum {
    WARM_UP_STEPS = 2
};

enum step_figure {
    STEP_DURATION, /* by which it put off the moment that both the host and the device were done */
    STEP_DEVICE,   /* of the work that it submitted, whenever that ran; all streams and devices added up */
    STEP_BUSY,     /* the same, with work that overlaps counted once */
    STEP_WORKING,  /* the same without collectives, which may only be waiting for other ranks */
    STEP_WAIT,     /* of the host, in waits, copies, collectives and launches that block */
    STEP_BLOCKED,  /* the part of that in launches */
    STEP_HOST,     /* the rest of the host's time */
    STEP_AWAY,     /* the part of that in long stretches without a GPU call */
    STEP_LAUNCHES,
    STEP_WAITS,
    STEP_FIGURES,
};

/* One step; or several in a row, where the size cap dropped them or there are too many to keep apart. */
struct step {
    uint64_t number, count;
    struct interval when;          /* on the host: from its first work to the next step's */
    int64_t figures[STEP_FIGURES]; /* of all `count` steps; see step_mean */
    int64_t live_bytes;            /* on all devices, at its end */
    int64_t done_ns;               /* when the device finished its work, or 0 */
    int64_t paced_ns;              /* when its STEP_DURATION starts */
    bool is_estimate;              /* the size cap dropped its calls */
};

struct steps {
    VECTOR(struct step) rows;
    uint64_t count;
    size_t found;                /* the row that steps_row_at gave last */
    struct step typical;         /* the median of each figure; `when` is all the time after the warm-up */
    enum activity_source source; /* SOURCE_NONE: the device's figures are unknown */
    const char *basis;           /* what a step is, as in "one step of the optimizer" */
    const struct site *site;     /* of that, or NULL */
    bool has_only_layers;        /* there are none, since what repeats lies inside one pass through a model */
};

static inline int64_t step_mean(const struct step *row, enum step_figure figure) {
    return row->figures[figure] / (int64_t)row->count;
}

/* The host's time in these steps, both included, and empty if there is none. Inside a row of several it is a guess. */
struct interval steps_interval(const struct steps *steps, uint64_t first, uint64_t last);

/* The row that holds a time, or NULL. */
struct step *steps_row_at(const struct steps *steps, int64_t time_ns);

/* The number of the step that holds a time, or -1. */
int64_t steps_number_at(const struct steps *steps, int64_t time_ns);

/* One step with the median of each figure, over the rows from `first` up to `end`. */
struct step steps_median(const struct steps *steps, size_t first, size_t end);

/* Those rows as one. */
struct step steps_sum(const struct steps *steps, size_t first, size_t end);

/* How many rows at the start are warm-up, which says nothing about the rest. */
size_t steps_warm_up(const struct steps *steps);

void steps_free(struct steps *steps);
