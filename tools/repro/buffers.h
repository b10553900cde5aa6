/* Stands new memory in for the traced buffers, with their sizes, alignment and overlaps. */
#pragma once

#include "tools/repro/program.h"

/* Makes the buffers of a call known, before any of them is used. */
void buffers_add(struct program *program, const struct arguments *arguments);

/* An expression for an address, which allocates its buffer at the first use. NULL if no buffer starts there. */
const char *buffer_expression(struct program *program, uint64_t address);

/* A buffer that no call describes, such as a scale factor in device memory. */
const char *buffer_of_size(struct program *program, struct span name, uint64_t address, int64_t bytes);

/* The size of the buffer that this parameter tells the library about, or -1. */
int64_t buffer_asked_as(const struct program *program, struct span parameter);

bool address_is_on_device(const struct program *program, uint64_t address);

/* Whether no process could have memory there. */
bool address_is_wild(uint64_t address);
