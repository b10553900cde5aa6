/* The whole terminal, for a view that redraws itself. It is given back however the program ends. */
#pragma once

#include "common/span.h"

void screen_open(void);
void screen_close(void);
size_t screen_lines(void);

/* Replaces what is shown with as many of these lines as fit. */
void screen_draw(struct span frame);

/* Returns after this long, or sooner at a key or a change of size. Fails if the user wants to leave. */
bool screen_wait(int64_t ns);
