/* The costs of a run by line or by function. */
#pragma once

#include "tools/analysis/lines.h"
#include "tools/render/listing.h"

struct line_row {
    const struct site *site; /* NULL for all that has none. By function, the line that costs most */
    struct cost cost, largest_part;
};

/* Which frame of each stack gets its cost. All zeros is the user's line. */
struct line_choice {
    bool by_function;
    bool innermost;
    const char *into;          /* the innermost frame with this in its file's name, where there is one */
    const struct site *inside; /* only this line's stacks, each by its innermost frame that is not a framework's */
};

struct line_rows {
    VECTOR(struct line_row *) all; /* the costliest first */
    struct line_choice choice;
    struct cost total;
    bool shows_source; /* never in what is meant for sharing */
};

/* Its whole is a struct line_rows. */
extern const struct table line_table;

struct line_rows line_rows_of(const struct lines *lines, struct line_choice choice);
/* The line that has three quarters of the device time or more, or NULL. */
const struct site *line_rows_dominant(const struct line_rows *rows);
void line_rows_free(struct line_rows *rows);

/* The longer of its times on the device and on the host, without start-up. They overlap, so they are not added. */
uint64_t line_time_ns(const struct line_row *row);
void line_rows_sort_by_time(struct line_rows *rows);

/* What that line leads to in the packages that it calls. Returns whether it has printed anything. */
bool lines_print_inside(const struct terminal *terminal, const struct lines *lines, const struct site *site,
                        size_t count);
