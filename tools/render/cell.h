/* One value of a table, as a column's getter gives it. It is unknown until the getter says otherwise. */
#pragma once

#include "tools/render/json.h"

enum form {
    FORM_TEXT,
    FORM_JSON,
    FORM_EXPORT, /* SQLite and CSV */
    FORM_PAGE,   /* the HTML report */
};

struct cell {
    enum form form;
    const void *whole;  /* what the row is a part of: each table says what that is */
    const void *layout; /* in text and the report, what the view tells its columns */
    bool is_chosen;     /* in text, the user asked for the column */

    bool is_known;
    bool is_omitted; /* it does not apply to this row, so JSON leaves the key out */
    int64_t number;
    double real;
    struct span text; /* not escaped */

    struct text buffer;
    struct json *json;
    const char *key; /* to write before a nested value, or NULL */
};

typedef void cell_getter(struct cell *cell, const void *row);

static inline void cell_signed(struct cell *cell, int64_t number) {
    cell->is_known = true;
    cell->number = number;
}

/* Unknown if negative. */
static inline void cell_number(struct cell *cell, int64_t number) {
    cell->is_known = number >= 0;
    cell->number = number;
}

/* Unknown if 0. */
static inline void cell_id(struct cell *cell, uint64_t id) {
    cell_number(cell, id ? (int64_t)id : -1);
}

static inline void cell_span(struct cell *cell, struct span text) {
    cell->is_known = true;
    cell->text = text;
}

/* Unknown if NULL. */
static inline void cell_string(struct cell *cell, const char *text) {
    if (text)
        cell_span(cell, span_of(text));
}

void cell_real(struct cell *cell, double real);                  /* unknown if negative or not finite */
void cell_share(struct cell *cell, int64_t part, int64_t whole); /* unknown if either is, or the whole is 0 */

/* These make the cell known, and give the place where the getter then writes its text or its one JSON value. */
struct text *cell_text(struct cell *cell);
struct json *cell_nested(struct cell *cell);

/* Getters of a member of a row, whose address they are given. */
cell_getter get_int64, get_uint32, get_int; /* unknown if negative */
cell_getter get_signed, get_bool, get_string;
cell_getter get_id;                           /* a uint64_t that is 0 when unknown */
cell_getter get_characters;                   /* an array, which is empty when unknown */
cell_getter get_bits;                         /* a uint64_t, as the list of the bits that are set */
cell_getter get_median, get_p99, get_maximum; /* of a struct distribution */
