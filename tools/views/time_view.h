/* The account of time, for `time` and for all that opens with it. */
#pragma once

#include "tools/views/rank_blocks.h"

/* A part, or with `is_by_line` the share of it that one line or one collective has. */
struct time_row {
    enum part part;
    bool is_idle;
    const struct site *site; /* without `is_by_line`, the one with the most */
    const struct op *op;
    int64_t ns, lost_ns;
    double bandwidth; /* or negative */
    int64_t site_ns;
    const struct model_layer *function;
};

/* Of one process, or the means of several. */
struct time_rows {
    VECTOR(struct time_row) all;   /* the largest first */
    const struct process *process; /* NULL for several */
    size_t processes;
    uint64_t steps;
    int64_t whole_ns;
    bool is_estimate;
};

/* Those with steps, or if none has any, those that gave a device work. Release with free(items). */
struct result_list accounted_processes(const struct analysis *analysis);

/* Release with free(all.items). */
struct time_rows time_rows_of(struct result_list results, bool is_by_line);
struct time_rows time_rows_of_job(const struct analysis *analysis);

/* Its rows are a struct time_row, and their whole a struct time_rows. */
extern const struct table time_table;

char *time_headline(const struct time_rows *rows);

/* As in "backward 41%, forward 30%, input 21%". */
void time_add_brief(struct text *text, const struct time_rows *rows);

/* Leaves out the parts under a thousandth, unless the excerpt has room for all. */
void time_print(const struct terminal *terminal, const struct time_rows *rows, struct excerpt excerpt,
                const char *heading);
