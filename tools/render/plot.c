#include "tools/render/plot.h"

enum {
    PLOT_HEIGHT = 4,
    PLOT_MARGIN = 11,
    EIGHTHS = 8,
};

size_t plot_width(const struct terminal *terminal) {
    return terminal->width > PLOT_MARGIN && terminal->width < PLOT_WIDTH + PLOT_MARGIN ? terminal->width - PLOT_MARGIN
                                                                                       : PLOT_WIDTH;
}

void plot_print(const struct terminal *terminal, const double *heights, size_t width, const char *top,
                const char *first, const char *last) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    struct text line = {0};
    terminal_blank(terminal);
    for (int row = PLOT_HEIGHT; row-- > 0; line.length = 0) {
        text_format(&line, "%9s │", row == PLOT_HEIGHT - 1 ? top : row ? "" : "0");
        size_t length = line.length;
        for (size_t column = 0; column < width; column++) {
            int level =
                (int)((heights[column] < 1 ? heights[column] : 1) * PLOT_HEIGHT * EIGHTHS + 0.999) - row * EIGHTHS;
            text_add(&line, blocks[level < 0 ? 0 : level > EIGHTHS ? EIGHTHS : level]);
            length = level > 0 ? line.length : length;
        }
        terminal_write(terminal, STYLE_PLAIN, (struct span){line.bytes, length});
        terminal_blank(terminal);
    }
    int gap = (int)width - (int)display_width(span_of(first)) - (int)display_width(span_of(last));
    terminal_line(terminal, STYLE_DIM, "%*s%s%*s%s", PLOT_MARGIN, "", first, gap > 0 ? gap : 1, "", last);
    text_free(&line);
}
