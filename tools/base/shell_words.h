/* Words as a shell writes and reads them. The caller frees each result. */
#pragma once

/* One word that a shell takes literally. Where it is not printable, it is written with the escapes of bash. */
char *shell_quote(const char *text);

/* The same for a path, which must not pass for an option. */
char *shell_quote_path(const char *path);

/* Expands ~ and ~user, which a shell leaves alone in quotes and after an option's equals sign. */
char *shell_expand_home(const char *path);
