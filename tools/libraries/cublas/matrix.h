/* A cuBLASLt matrix layout: what it was created with, and what was set on it since. */
#pragma once

#include "tools/libraries/data_type.h"
#include "tools/libraries/dims.h"
#include "tools/state/attribute.h"

/* -1 or NULL when unknown. */
struct matrix {
    int64_t rows, columns, leading, batch, batch_stride;
    int64_t order; /* a cublasLtOrder_t */
    const struct data_type *type;
};

/* Fails for NULL and for any other kind of object. */
bool matrix_decode(struct matrix *matrix, const struct object *object);

/* A cuBLASLt attribute, else the creation's argument, else the default. -1 if the trace cannot tell. */
int64_t lt_attribute(const struct object *object, uint32_t attribute, const char *argument, int64_t by_default);
