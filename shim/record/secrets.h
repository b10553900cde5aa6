/* Keeps tokens, keys and passwords out of a trace, which is made to be shared. Only what is evidently harmless stays.
 */
#pragma once

#include "shim/base/text.h"

/* What a name says of its value. */
enum secrecy {
    SECRECY_NONE,
    SECRECY_POSSIBLE, /* as in key_dim: small numbers stay */
    SECRECY_CERTAIN,
};

/* `named` carries over from one argument of a command line to the next. */
void secrets_add_argument(struct text *text, struct span argument, enum secrecy *named);
void secrets_add_variable(struct text *text, struct span name, struct span value);
