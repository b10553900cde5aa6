/* A subcommand. To add one, define it in a file of this folder, and add a line to commands.def. */
#pragma once

#include "tools/commands/stretch.h"
#include "tools/render/terminal.h"
#include "tools/trace/find.h"

enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char * */
    OPTION_CHOICE,   /* const char *, one of those in `argument`, as in "host|device" */
    OPTION_ORDER,    /* struct order, whose table is set */
    OPTION_NUMBER,   /* int64_t, not negative */
    OPTION_NUMBERS,  /* const char *, for number_list_has */
    OPTION_DURATION, /* int64_t, in nanoseconds */
};

struct option {
    const char *name; /* without dashes; NULL ends a list */
    char letter;      /* or 0 */
    enum option_kind kind;
    void *target;
    const char *argument; /* its name in the help */
    const char *help;
};

struct invocation {
    struct selection selection; /* the operands, with --all-runs and --rank */
    struct stretch stretch;
    bool json;
    struct terminal terminal; /* standard output */
};

enum command_flag {
    COMMAND_JSON = 1,    /* takes --json */
    COMMAND_SELECTS = 2, /* takes --all-runs and --rank */
    COMMAND_WRAPS = 4,   /* its operands are another command, so the first of them ends the options */
    COMMAND_WINDOWS = 8, /* takes --since, --until, --steps and --step-at */
};

/* Has either `show` or `execute`. Both return the exit status. */
struct command {
    const char *name;
    const char *summary;  /* one line */
    const char *operands; /* "[TRACE...]" */
    const char *details;  /* paragraphs, one on each line */
    unsigned flags;
    const struct option *options; /* or NULL */

    /* Called for each chosen run, with progress shown meanwhile and the run's caveats after. */
    int (*show)(const struct invocation *invocation, const struct run *run);
    int (*execute)(const struct invocation *invocation);
};

#define COMMAND(name) extern const struct command name##_command;
#include "tools/commands/commands.def"
#undef COMMAND

/* The whole program. */
int command_main(int count, char **words);

/* Finds the runs, or exits with a line that says why there are none. */
void command_find_runs(struct runs *runs, const struct selection *selection);
