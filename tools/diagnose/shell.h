/* Paths in the commands of a fix. The strings are held, as by inquiry_hold. */
#pragma once

#include "tools/diagnose/inquiry.h"

/* As from shell_quote. */
const char *shell_word(struct inquiry *inquiry, const char *text);

/* The path from the root, as the process meant it, without "." and doubled slashes. */
const char *absolute_path(struct inquiry *inquiry, const char *path);
const char *folder_of(struct inquiry *inquiry, const char *path);

/* Whether a variable of the process, such as LD_LIBRARY_PATH, has this file or folder as an entry. */
bool variable_lists(struct inquiry *inquiry, const char *variable, const char *path);

/* The command that puts an entry first in such a variable. */
void command_prepend(struct inquiry *inquiry, struct finding *finding, const char *variable, const char *entry);

/* The command that takes a folder out of LD_LIBRARY_PATH. */
void command_remove_folder(struct inquiry *inquiry, struct finding *finding, const char *folder);

/* The operand that makes another gputrace command read this run: its one file, or else its folder. */
const char *trace_operand(struct inquiry *inquiry);
