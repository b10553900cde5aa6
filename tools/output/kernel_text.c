#include "tools/output/kernel_view.h"
#include "tools/output/op_view.h"
#include "tools/output/table.h"
#include "tools/output/units.h"
#include "tools/symbols/demangle.h"

enum {
    NARROWEST_NAME = 32,
    WIDEST_NAME = 80,
    LONGEST_CORE = 120,
    LAUNCHER_WIDTH = 44,
    FIGURES_WIDTH = 46,
    WIDE_TERMINAL = 150,
};

/* A kernel's own name says most at its start, so in little room its namespaces go first, and then its end. */
static char *unqualified(const char *name, size_t width) {
    char *folded = name_shorten(name, LONGEST_CORE);
    const char *start = folded, *end = folded + strcspn(folded, "<");
    for (const char *at = folded; at + 2 < end; at++)
        start = at[0] == ':' && at[1] == ':' ? at + 2 : start;
    if (!*end && end > start && end[-1] == ')' && strrchr(start, '('))
        end = strrchr(start, '(');
    struct span own = {start, (size_t)(end - start)};
    size_t kept = own.length <= width ? own.length : display_prefix(own, width - 1);
    const char *mark = kept < own.length ? "…" : *end == '<' && kept + 3 <= width ? "<…>" : "";
    char *result = string_format("%.*s%s", (int)kept, start, mark);
    free(folded);
    return result;
}

char *kernel_display_name(const struct kernel *kernel, size_t width) {
    char *name = kernel->symbol ? name_demangle(kernel->symbol) : string_copy("(name unknown)");
    if (!width)
        return name;
    char *shortened = name_shorten(name, width);
    if (span_starts(span_of(shortened), "…")) {
        free(shortened);
        shortened = unqualified(name, width);
    }
    free(name);
    return shortened;
}

static bool is_wide(const struct terminal *terminal) {
    return !terminal->width || terminal->width >= WIDE_TERMINAL;
}

/* `others` is the room that the other columns need. */
static void add_name(struct table *table, const struct kernel *kernel, const struct terminal *terminal, size_t others) {
    size_t width = terminal->width > others + NARROWEST_NAME ? terminal->width - others : NARROWEST_NAME;
    char *name = kernel_display_name(kernel, terminal->width && width < WIDEST_NAME ? width : WIDEST_NAME);
    table_add(table, name);
    free(name);
}

static void extent_add_text(struct text *text, const uint32_t *extent) {
    for (int axis = 0; axis < (extent[2] != 1 ? 3 : extent[1] != 1 ? 2 : 1); axis++)
        text_format(text, "%s%u", axis ? "×" : "", extent[axis]);
}

static void add_extent(struct table *table, const uint32_t *extent, bool varies) {
    struct text text = {0};
    if (extent)
        extent_add_text(&text, extent);
    table_format(table, "%s%s", extent ? text_string(&text) : "unknown", varies ? "…" : "");
    text_free(&text);
}

static void add_geometries(struct table *table, const struct kernel *kernel) {
    const struct geometry *usual = kernel->geometries.count ? &kernel->geometries.items[0].geometry : NULL;
    bool grid_varies = false, block_varies = false;
    for (size_t i = 1; i < kernel->geometries.count; i++) {
        grid_varies |= memcmp(kernel->geometries.items[i].geometry.grid, usual->grid, sizeof usual->grid) != 0;
        block_varies |= memcmp(kernel->geometries.items[i].geometry.block, usual->block, sizeof usual->block) != 0;
    }
    add_extent(table, usual ? usual->grid : NULL, grid_varies);
    add_extent(table, usual ? usual->block : NULL, block_varies);
}

static void launcher_add_text(struct text *text, struct launcher launcher, bool with_shape) {
    text_add(text, launcher.op ? launcher.op->shape.kind : or_unknown(launcher.function));
    if (launcher.op && with_shape) {
        text_add_char(text, ' ');
        op_shape_add_text(text, &launcher.op->shape);
    }
}

static void add_launcher(struct table *table, struct launcher launcher, size_t others, bool with_shape) {
    struct text text = {0};
    launcher_add_text(&text, launcher, with_shape && !others);
    size_t kept = display_prefix(text_span(&text), LAUNCHER_WIDTH);
    if (kept < text.length) {
        text.length = kept;
        text_add(&text, "…");
    }
    if (others)
        text_format(&text, " +%zu", others);
    table_add(table, text_string(&text));
    text_free(&text);
}

/* Columns that would be unknown throughout are left empty, and so left out. */
static void add_times(struct table *table, const struct kernels *kernels, const struct kernel *kernel, bool brief) {
    bool any = kernels->timed[ACTIVITY_KERNEL].count, shown = any && kernel->time.count;
    bool is_partial = kernel->time.count && kernel->time.count < kernel->launches;
    table_format(table, "%s%s", is_partial ? "≥ " : "", any ? unit_duration(kernel_device_ns(kernel)).text : "");
    table_add(table, shown
                         ? unit_share(kernel_device_ns(kernel), (int64_t)kernels->timed[ACTIVITY_KERNEL].device_ns).text
                         : "");
    table_add(table, shown ? unit_duration(kernel_mean_ns(kernel)).text : "");
    table_add(table, shown && !brief ? unit_duration(distribution_percentile(&kernel->time, 100)).text : "");
}

static bool has_both_sources(const struct kernels *kernels) {
    unsigned sources = 0;
    for (size_t i = 0; i < kernels->all.count; i++)
        sources |= 1U << kernels->all.items[i]->source;
    return sources >> SOURCE_CUPTI & sources >> SOURCE_EVENT & 1;
}

static void print_table(const struct terminal *terminal, const struct kernels *kernels, size_t rows, bool brief) {
    enum {
        FIGURE = COLUMN_RIGHT | COLUMN_OPTIONAL
    };
    static const struct column columns[] = {
        {"range", COLUMN_CUT_END},
        {"kernel", 0},
        {"launches", COLUMN_RIGHT},
        {"total", COLUMN_RIGHT},
        {"share", COLUMN_RIGHT},
        {"mean", FIGURE},
        {"max", FIGURE},
        {"median", FIGURE},
        {"p99", FIGURE},
        {"source", COLUMN_OPTIONAL},
        {"grid", FIGURE},
        {"block", FIGURE},
        {"launched by", COLUMN_OPTIONAL | COLUMN_CUT_END},
    };
    struct table table = TABLE(columns);
    bool with_source = has_both_sources(kernels), is_timed = kernels->timed[ACTIVITY_KERNEL].count;
    for (size_t i = 0; i < kernels->all.count && i < rows; i++) {
        const struct kernel *kernel = kernels->all.items[i];
        bool in_detail = kernel->time.count && !brief;
        table_add(&table, kernel->range ? kernel->range : "");
        add_name(&table, kernel, terminal, brief || !is_timed ? FIGURES_WIDTH : 2 * FIGURES_WIDTH + 4);
        table_add(&table, unit_count((int64_t)kernel->launches).text);
        add_times(&table, kernels, kernel, brief);
        table_add(&table, in_detail ? unit_duration(distribution_percentile(&kernel->time, 50)).text : "");
        table_add(&table, in_detail ? unit_duration(distribution_percentile(&kernel->time, 99)).text : "");
        table_add(&table, with_source ? source_name(kernel->source) : "");
        for (int column = 0; (brief || !kernel->launches) && column < 3; column++)
            table_add(&table, column == 2 && !brief ? "captured only" : "");
        if (brief || !kernel->launches)
            continue;
        add_geometries(&table, kernel);
        add_launcher(&table, kernel->launchers.items[0].launcher, kernel->launchers.count - 1, is_wide(terminal));
    }
    table_print(&table, terminal);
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
        terminal_line(terminal, STYLE_PLAIN, "  total %s, mean %s, median %s, p99 %s, max %s (%s)",
                      unit_duration(kernel_device_ns(kernel)).text, unit_duration(kernel_mean_ns(kernel)).text,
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

void kernels_print(const struct terminal *terminal, const struct kernels *kernels, size_t rows,
                   enum kernel_detail detail) {
    if (detail != KERNELS_FULL)
        print_table(terminal, kernels, rows, detail == KERNELS_BRIEF);
    for (size_t i = 0; detail == KERNELS_FULL && i < kernels->all.count && i < rows; i++) {
        if (i)
            terminal_blank(terminal);
        print_paragraph(terminal, kernels->all.items[i]);
    }
    if (kernels->all.count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", kernels->all.count - rows);
}

static void add_identifier(struct table *table, bool is_shown, uint64_t number) {
    if (is_shown)
        table_format(table, "%llu", (unsigned long long)number);
    else
        table_add(table, "");
}

void slowest_print(const struct terminal *terminal, const struct slowest *slowest, bool with_process) {
    enum {
        FIGURE = COLUMN_RIGHT | COLUMN_OPTIONAL
    };
    static const struct column columns[] = {
        {"kernel", 0},
        {"time", COLUMN_RIGHT},
        {"start", COLUMN_RIGHT},
        {"call id", COLUMN_RIGHT},
        {"rank", COLUMN_RIGHT},
        {"pid", COLUMN_RIGHT},
        {"device", FIGURE},
        {"source", COLUMN_OPTIONAL},
        {"grid", FIGURE},
        {"block", FIGURE},
        {"launched by", COLUMN_OPTIONAL | COLUMN_CUT_END},
    };
    struct table table = TABLE(columns);
    for (size_t i = 0; i < slowest->launches.count; i++) {
        const struct timed_launch *launch = &slowest->launches.items[i];
        const struct attribution *attribution = &launch->attribution;
        bool has_geometry = geometry_is_known(&attribution->geometry), has_rank = launch->process->rank != NO_RANK;
        add_name(&table, attribution->kernel, terminal, FIGURES_WIDTH + LAUNCHER_WIDTH);
        table_add(&table, unit_duration(launch->activity.duration_ns).text);
        table_add(&table, launch->activity.has_start ? unit_time(launch->activity.start_ns).text : "");
        add_identifier(&table, attribution->call_id, attribution->call_id);
        add_identifier(&table, with_process && has_rank, (uint64_t)launch->process->rank);
        add_identifier(&table, with_process && !has_rank, launch->process->pid);
        table_add(&table, unit_count(launch->activity.device).text);
        table_add(&table, source_name(launch->activity.source));
        add_extent(&table, has_geometry ? attribution->geometry.grid : NULL, false);
        add_extent(&table, has_geometry ? attribution->geometry.block : NULL, false);
        add_launcher(&table, attribution->launcher, 0, is_wide(terminal));
    }
    table_print(&table, terminal);
}
