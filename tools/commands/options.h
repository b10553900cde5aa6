/* Parses a command's options, and prints its help. */
#pragma once

#include "tools/commands/command.h"

enum {
    MAX_OPTIONS = 32
};

struct option_list {
    struct option items[MAX_OPTIONS];
    size_t count;
    bool help;
};

/* A command's own options, then those that its flags ask for, which write to the invocation. */
void options_list(struct option_list *list, const struct command *command, struct invocation *invocation);

/* The values that it takes, as in "host|device", or NULL if it takes any. The caller frees them. */
char *option_choices(const struct option *option);

/* Exits on bad usage. Returns false if it printed the help instead. The operands end in a NULL. */
bool options_parse(const struct command *command, struct invocation *invocation, int count, char **words);
void options_print_help(const struct command *command);

/* Help is wrapped even when it does not go to a terminal. */
struct terminal help_terminal(FILE *file);
void help_print_entry(const struct terminal *terminal, const char *name, int name_width, const char *text);

/* Finds the known word that a typed one most likely meant. `best` stays NULL if none is close. */
struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
