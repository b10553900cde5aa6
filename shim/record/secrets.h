/* Keeps tokens, keys and passwords out of a trace, which is made to be shared. */
#pragma once

#include "shim/base/text.h"

bool secrets_name_one(struct span name);

/* Adds one argument of a command line. `secret_follows` carries over from an option to the next argument. */
void secrets_add_masked(struct text *text, struct span argument, bool *secret_follows);
