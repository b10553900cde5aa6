/* Sorting of what arrives nearly in order. */
#pragma once

#include <stddef.h>

/* Sorts items that start with an int64_t by that. It is quick when only a few come late. */
void sort_by_time(void *items, size_t count, size_t size);
