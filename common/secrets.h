/* Keeps tokens, keys and passwords out of traces and logs, which get shared. Only what is evidently harmless stays. */
#pragma once

#include "common/span.h"

#define SECRETS_MASK "***"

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

/* Where the masked text goes. */
struct secrets_output {
    void (*add)(void *text, struct span more);
    void *text;
    bool (*exists)(struct span path); /* or NULL. The name of a file that exists is no secret */
};

enum secrecy secrets_judge_name(struct span name);

/* Whether a word that stands where a program's identifier could is more likely a key. */
bool secrets_is_token(struct span word);

void secrets_add_value(const struct secrets_output *output, struct span value, enum secrecy secrecy);
void secrets_add_argument(const struct secrets_output *output, struct span argument, struct command_line *line);
/* A program's own words, such as an exception's message. Unlike a compiler's, they may name a password. */
void secrets_add_prose(const struct secrets_output *output, struct span message);
void secrets_add_variable(const struct secrets_output *output, struct span name, struct span value);
/* A line that a compiler wrote, which may quote the program's source and options. */
void secrets_add_message(const struct secrets_output *output, struct span message);
