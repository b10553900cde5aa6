/* Chooses functions by name once for each process, so that a rule's test of a call is one look-up. */
#pragma once

#include "tools/base/pattern.h"
#include "tools/trace/catalog.h"

/* By function->index: the position of the first of `patterns` that the name matches, plus one, or 0. To be freed. */
uint8_t *functions_classify(const struct catalog *catalog, const char *const *patterns, size_t count);
