/* Keeps tokens, keys and passwords out of a trace, which is made to be shared. Only what is evidently harmless stays.
 */
#pragma once

#include "shim/base/text.h"

/* What a name says of its value. */
enum secrecy {
    SECRECY_NONE,
    SECRECY_COUNT,    /* as in max_tokens: numbers stay */
    SECRECY_POSSIBLE, /* as in key_dim: small numbers stay */
    SECRECY_CERTAIN,
};

/* What carries over from one argument to the next. */
struct command_line {
    enum secrecy named;
    bool in_option;
};

void secrets_add_argument(struct text *text, struct span argument, struct command_line *line);
void secrets_add_variable(struct text *text, struct span name, struct span value);
