/* Chooses functions by name once for each process, so that a rule's test of a call is one look-up. */
#pragma once

#include "tools/trace/catalog.h"

/* `patterns` is a list of extended globs, separated by |. */
bool name_matches(const char *name, const char *patterns);

/* By function->index: the position of the first of `patterns` that the name matches, plus one, or 0. To be freed. */
uint8_t *functions_classify(const struct catalog *catalog, const char *const *patterns, size_t count);
