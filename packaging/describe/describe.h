/* Describes the commands to other programs, from the tables that their help comes from. Writes to standard output. */
#pragma once

#include "tools/commands/options.h"

/* Ends in NULL. */
extern const struct command *const all_commands[];

struct option_list options_of(const struct command *command);

void manual_print_overview(void);
void manual_print_command(const struct command *command);

void completion_print_bash(void);
void completion_print_zsh(void);

/* Copies docs/fields.md, with the tables' columns between its markers. */
void fields_refresh(FILE *page);
