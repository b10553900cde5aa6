/*
 * Reads Python's objects without the GIL. Another thread may change or free them meanwhile, so nothing here runs the
 * interpreter's code or trusts a size, and what cannot be read is NULL or empty.
 */
#pragma once

#include "shim/base/text.h"
#include "shim/stacks/interpreter.h"

/* The word at an offset from the end of the header that all objects have. */
const char *object_field(const struct interpreter *python, const char *object, size_t offset);

const char *object_type(const struct interpreter *python, const char *object);
/* A local that an inner function uses lies in a cell. Anything else is returned as it is. */
const char *object_out_of_cell(const struct interpreter *python, const char *local);
bool object_is_string(const struct interpreter *python, const char *object);
void object_add_type_name(const struct interpreter *python, const char *object, struct text *text);
void object_add_string(const struct interpreter *python, const char *string, struct text *text);
bool object_string_is(const struct interpreter *python, const char *string, const char *text);

/* From the object's own dictionary. */
const char *object_attribute(const struct interpreter *python, const char *object, const char *name);

/* for (struct items items = items_of(python, dictionary); items_next(&items);) */
struct items {
    const char *key, *value;
    const char *entries, *values;
    size_t entry_size, index, count;
};

/* There are none unless it is a dictionary. */
struct items items_of(const struct interpreter *python, const char *dictionary);
bool items_next(struct items *items);
