/* Turns calls and descriptors, as the reader's model has them, into rows of the table. Equal ones share a row. */
#pragma once

#include "tools/base/map.h"
#include "tools/convert/writer/bytes.h"
#include "tools/convert/writer/writer.h"
#include "tools/state/object.h"

/* All zeros but for the writer is ready for use. */
struct rows {
    struct writer *writer;
    struct map by_key;
    struct map by_object; /* of the descriptors that hold others, which are costly to go through again */
    unsigned bounds;      /* of enum bound: what the table had no room for */
};

/* A stated call, and a key that is the same for all calls that a kind cannot tell apart. */
struct statement {
    struct bytes bytes;
    uint64_t key;
};

/* Adds the rows of the descriptors that the call names, and appends the call to the statement. */
void rows_state_call(struct rows *rows, const struct record *call, struct statement *statement);

/* The row like `wanted`, which is a copy of that if it is new. `statement` may be NULL. NULL if there is no room. */
struct kind_row *rows_kind(struct rows *rows, const struct kind_row *wanted, const struct statement *statement);

void rows_free(struct rows *rows);
