/* A small bar chart for a terminal. */
#pragma once

#include "tools/render/terminal.h"

enum {
    PLOT_WIDTH = 64
};

/* How many bars fit, at most PLOT_WIDTH. */
size_t plot_width(const struct terminal *terminal);

/* `heights` go from 0 to 1, for which `top` stands. `first` and `last` name the two ends. */
void plot_print(const struct terminal *terminal, const double *heights, size_t width, const char *top,
                const char *first, const char *last);
