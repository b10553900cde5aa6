/* One line on a terminal's standard error, once reading has taken more than a second. */
#pragma once

#include <stdint.h>

/* Nothing shows until the amount of work is announced, in any unit. 0 turns the display off. */
void progress_start(uint64_t total);
void progress_add(uint64_t done);

/* Removes the line, to make way for other output. */
void progress_clear(void);

/* The same for a line that another process may have left. */
void progress_erase(void);
