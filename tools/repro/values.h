/* Recorded values as C. Handles are replay.h's business. */
#pragma once

#include "tools/repro/program.h"

/* One element. */
const char *value_expression(struct program *program, struct value value);

/* "{8, 3, 32, 32}". */
const char *value_initialiser(struct program *program, struct value list);

/* The C type of an element. */
const char *value_type_name(struct program *program, struct value value);

/* A buffer, or else the address as it was. */
const char *address_expression(struct program *program, uint64_t address);

/* The value of a cuBLASLt attribute, by its constant's name where it has one. */
const char *lt_attribute_expression(struct program *program, struct span attribute, struct value value);
