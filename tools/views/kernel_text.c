#include "tools/analysis/timing.h"
#include "tools/render/units.h"
#include "tools/views/kernel_view.h"
#include "tools/views/op_view.h"

enum {
    NARROWEST_NAME = 32,
    READABLE_NAME = 40, /* which optional columns make way for */
    WIDEST_NAME = 80,
    LAUNCHER_WIDTH = 44,
    FIGURES_WIDTH = 46,
    WIDE_TERMINAL = 150,
};

/* After its kernels are added. `others` is the room that the other columns need. */
static void fit_layout(struct kernel_layout *layout, const struct terminal *terminal, size_t others) {
    size_t least = terminal->width > FIGURES_WIDTH + READABLE_NAME ? READABLE_NAME : NARROWEST_NAME;
    size_t width = terminal->width > others + least ? terminal->width - others : least;
    kernel_names_shorten(&layout->names, terminal->width && width < WIDEST_NAME ? width : WIDEST_NAME);
    layout->has_shapes = !terminal->width || terminal->width >= WIDE_TERMINAL;
}

void cell_kernel_name(struct cell *cell, const struct kernel *kernel) {
    const struct kernel_layout *layout = cell->layout;
    if (!kernel->symbol && cell->form != FORM_TEXT)
        return;
    if (layout) {
        cell_string(cell, kernel_names_get(&layout->names, kernel));
        return;
    }
    char *name = kernel_display_name(kernel, 0);
    text_add(cell_text(cell), name);
    free(name);
}

static void extent_add_text(struct text *text, const uint32_t *extent) {
    for (int axis = 0; axis < (extent[2] != 1 ? 3 : extent[1] != 1 ? 2 : 1); axis++)
        text_format(text, "%s%u", axis ? "×" : "", extent[axis]);
}

void cell_extent(struct cell *cell, const uint32_t *extent) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (int axis = 0; axis < 3; axis++)
        json_unsigned(json, NULL, extent[axis]);
    json_close(json, ']');
}

void cell_show_extent(struct cell *cell, const uint32_t *extent, bool varies) {
    struct text *text = cell_text(cell);
    extent_add_text(text, extent);
    text_add(text, varies ? "…" : "");
}

void get_launcher_op(struct cell *cell, const void *member) {
    const struct launcher *launcher = member;
    if (launcher->op)
        get_shape_kind(cell, &launcher->op->shape);
}

void get_launcher_shape(struct cell *cell, const void *member) {
    const struct launcher *launcher = member;
    if (launcher->op)
        get_shape_text(cell, &launcher->op->shape);
}

static void launcher_add_text(struct text *text, struct launcher launcher, bool with_shape) {
    text_add(text, launcher.op ? launcher.op->shape.kind : or_unknown(launcher.function));
    if (launcher.op && with_shape) {
        text_add_char(text, ' ');
        op_shape_add_text(text, &launcher.op->shape);
    }
}

void cell_show_launcher(struct cell *cell, struct launcher launcher, size_t others) {
    const struct kernel_layout *layout = cell->layout;
    struct text *text = cell_text(cell);
    launcher_add_text(text, launcher, layout->has_shapes && !others);
    size_t kept = display_prefix(text_span(text), LAUNCHER_WIDTH);
    if (kept < text->length) {
        text->length = kept;
        text_add(text, "…");
    }
    if (others)
        text_format(text, " +%zu", others);
}

static bool has_both_sources(const struct kernels *kernels) {
    unsigned sources = 0;
    for (size_t i = 0; i < kernels->all.count; i++)
        sources |= 1U << kernels->all.items[i]->source;
    return sources >> SOURCE_CUPTI & sources >> SOURCE_EVENT & 1;
}

static void print_table(const struct terminal *terminal, const struct kernels *kernels, struct excerpt excerpt,
                        bool brief) {
    struct listing listing =
        listing_begin(&kernel_table, excerpt, brief ? "name,launches,device_ns,share,mean_ns" : NULL);
    bool is_timed = kernels->timed[ACTIVITY_KERNEL].count;
    struct kernel_layout layout = {0};
    for (size_t i = 0; i < kernels->all.count && i < excerpt.rows; i++)
        kernel_names_add(&layout.names, kernels->all.items[i]);
    fit_layout(&layout, terminal, brief || !is_timed ? FIGURES_WIDTH : 2 * FIGURES_WIDTH + 4);
    listing.layout = &layout;
    if (!is_timed)
        listing_leave_out(&listing, "device_ns");
    if (!has_both_sources(kernels))
        listing_leave_out(&listing, "source");
    for (size_t i = 0; i < kernels->all.count; i++)
        listing_add(&listing, kernels, kernels->all.items[i]);
    listing_print(&listing, terminal, NULL);
    kernel_names_free(&layout.names);
}

static void print_paragraph(const struct terminal *terminal, const struct kernel *kernel) {
    struct text line = {0};
    char *name = kernel_display_name(kernel, 0);
    terminal_line(terminal, STYLE_BOLD, "%s", name);
    free(name);
    text_format(&line, "%s launched, %s timed", unit_count((int64_t)kernel->launches).text,
                unit_count((int64_t)kernel->time.count).text);
    if (kernel->range)
        text_format(&line, " in the range %s", kernel->range);
    if (kernel->captured)
        text_format(&line, ", %s captured", unit_count((int64_t)kernel->captured).text);
    terminal_line(terminal, STYLE_PLAIN, "  %s", text_string(&line));
    if (kernel->time.count)
        terminal_line(terminal, STYLE_PLAIN, "  total %s%s, mean %s, median %s, p99 %s, max %s (%s)",
                      source_mark(kernel->source), unit_duration(kernel_device_ns(kernel)).text,
                      unit_duration(kernel_mean_ns(kernel)).text,
                      unit_duration(distribution_percentile(&kernel->time, 50)).text,
                      unit_duration(distribution_percentile(&kernel->time, 99)).text,
                      unit_duration(distribution_percentile(&kernel->time, 100)).text, source_name(kernel->source));
    for (size_t i = 0; i < kernel->geometries.count; i++) {
        const struct geometry_total *total = &kernel->geometries.items[i];
        line.length = 0;
        extent_add_text(&line, total->geometry.grid);
        text_add(&line, ", block ");
        extent_add_text(&line, total->geometry.block);
        terminal_line(terminal, STYLE_PLAIN, "  %s with grid %s", unit_count((int64_t)total->launches).text,
                      text_string(&line));
    }
    for (size_t i = 0; i < kernel->launchers.count; i++) {
        line.length = 0;
        launcher_add_text(&line, kernel->launchers.items[i].launcher, true);
        terminal_line(terminal, STYLE_PLAIN, "  %s by %s",
                      unit_count((int64_t)kernel->launchers.items[i].launches).text, text_string(&line));
    }
    text_free(&line);
}

void kernels_print(const struct terminal *terminal, const struct kernels *kernels, struct excerpt excerpt,
                   enum kernel_detail detail) {
    if (detail != KERNELS_FULL) {
        print_table(terminal, kernels, excerpt, detail == KERNELS_BRIEF);
        return;
    }
    for (size_t i = 0; i < kernels->all.count && i < excerpt.rows; i++) {
        if (i)
            terminal_blank(terminal);
        print_paragraph(terminal, kernels->all.items[i]);
    }
    print_rest(terminal, kernels->all.count, excerpt.rows);
}

void slowest_print(const struct terminal *terminal, const struct slowest *slowest, const char *columns,
                   bool with_process) {
    struct listing listing = listing_begin(&launch_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    struct kernel_layout layout = {0};
    for (size_t i = 0; i < slowest->launches.count; i++)
        kernel_names_add(&layout.names, slowest->launches.items[i].attribution.kernel);
    fit_layout(&layout, terminal, FIGURES_WIDTH + LAUNCHER_WIDTH);
    listing.layout = &layout;
    if (!with_process)
        listing_leave_out(&listing, "rank,pid");
    for (size_t i = 0; i < slowest->launches.count; i++)
        listing_add(&listing, slowest->launches.items[i].process, &slowest->launches.items[i]);
    listing_print(&listing, terminal, NULL);
    kernel_names_free(&layout.names);
}
