/* The shim's own memory. It never uses the program's heap, which may be corrupt, locked or interposed. */
#pragma once

#include "common/span.h"

/* Zeroed pages, or NULL. */
void *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);
size_t page_size(void);

/* Zeroed memory that is never freed, or NULL. */
void *arena_allocate(size_t size);

/* A terminated copy that lasts, shared between equal texts; "" if memory has run out. */
const char *arena_intern(struct span text);

/* The copy that arena_intern has made, or NULL. */
const char *arena_interned(struct span text);
