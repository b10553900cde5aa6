/* Masks what may be a secret in a line of source code, by the rules for command lines in common/secrets.h. */
#pragma once

#include "tools/base/text.h"

/* Adds the line. The file's name says how its comments start. */
void source_add_masked(struct text *text, struct span line, const char *file);
