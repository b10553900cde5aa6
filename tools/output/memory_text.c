#include "tools/output/memory_view.h"
#include "tools/output/op_view.h"
#include "tools/output/table.h"
#include "tools/output/units.h"

enum {
    PLOT_HEIGHT = 4,
    PLOT_WIDTH = 64,
    PLOT_MARGIN = 11,
    EIGHTHS = 8,
};

static int64_t column_bytes(const struct timeline *timeline, size_t column, size_t width) {
    size_t first = column * timeline->count / width, end = (column + 1) * timeline->count / width;
    int64_t bytes = timeline->bytes[first];
    for (size_t i = first; i < end; i++)
        bytes = timeline->bytes[i] > bytes ? timeline->bytes[i] : bytes;
    return bytes;
}

static void print_plot(const struct terminal *terminal, const struct usage *usage, int64_t end_ns) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t width =
        terminal->width && terminal->width < PLOT_WIDTH + PLOT_MARGIN ? terminal->width - PLOT_MARGIN : PLOT_WIDTH;
    struct text line = {0};
    terminal_blank(terminal);
    for (int row = PLOT_HEIGHT; row-- > 0; line.length = 0) {
        text_format(&line, "%9s │", row == PLOT_HEIGHT - 1 ? unit_bytes(usage->peak_bytes).text : row ? "" : "0");
        size_t length = line.length;
        for (size_t column = 0; column < width; column++) {
            double share = (double)column_bytes(usage->timeline, column, width) / (double)usage->peak_bytes;
            int level = (int)(share * PLOT_HEIGHT * EIGHTHS + 0.999) - row * EIGHTHS;
            text_add(&line, blocks[level < 0 ? 0 : level > EIGHTHS ? EIGHTHS : level]);
            length = level > 0 ? line.length : length;
        }
        terminal_write(terminal, STYLE_PLAIN, (struct span){line.bytes, length});
        terminal_blank(terminal);
    }
    struct word first = unit_duration(usage->timeline->start_ns), last = unit_duration(end_ns);
    int gap = (int)width - (int)display_width(span_of(first.text)) - (int)display_width(span_of(last.text));
    terminal_line(terminal, STYLE_DIM, "%*s%s%*s%s", PLOT_MARGIN, "", first.text, gap > 0 ? gap : 1, "", last.text);
    text_free(&line);
}

static void print_headline(const struct terminal *terminal, const struct process_analysis *result,
                           const struct device *device) {
    const struct usage *usage = &device->usage;
    struct text line = {0};
    text_format(&line, "Device %s", unit_count(device->index).text);
    if (device->name)
        text_format(&line, " (%s)", device->name);
    if (result->process->rank != NO_RANK)
        text_format(&line, ", rank %d", result->process->rank);
    text_format(&line, ", pid %u: peak %s%s", result->process->pid,
                result->devices.memory_is_partial ? "at least " : "", unit_bytes(usage->peak_bytes).text);
    if (device->memory >= 0)
        text_format(&line, " of %s", unit_bytes(device->memory).text);
    if (usage->peak_bytes)
        text_format(&line, ", after %s", unit_duration(usage->peak_ns).text);
    terminal_line(terminal, STYLE_BOLD, "%s", text_string(&line));
    terminal_line(terminal, STYLE_PLAIN, "%s allocation%s; %s failed; %s in %s still live at the end.",
                  unit_count((int64_t)usage->allocations).text, plural(usage->allocations),
                  device->failed ? unit_count((int64_t)device->failed).text : "none",
                  unit_bytes(usage->live_bytes).text, unit_count((int64_t)usage->live_allocations).text);
    if (usage->unsized)
        terminal_line(terminal, STYLE_PLAIN, "The size of %s of them is unknown, and in no figure.",
                      unit_count((int64_t)usage->unsized).text);
    text_free(&line);
}

static void print_failures(const struct terminal *terminal, const struct device *device) {
    static const struct column columns[] = {
        {"asked for", COLUMN_RIGHT}, {"while holding", COLUMN_RIGHT},           {"function", 0},
        {"status", COLUMN_CUT_END},  {"after", COLUMN_RIGHT | COLUMN_OPTIONAL}, {"id", COLUMN_RIGHT}};
    struct table table = TABLE(columns);
    table.style = STYLE_ERROR;
    for (size_t i = 0; i < device->failures.count; i++) {
        const struct failed_request *failure = &device->failures.items[i];
        table_add(&table, unit_bytes(failure->bytes).text);
        table_add(&table, unit_bytes(failure->held_bytes).text);
        table_add(&table, failure->function);
        table_add(&table, *failure->status_name ? failure->status_name : unit_count(failure->status).text);
        table_add(&table, unit_duration(failure->time_ns).text);
        table_format(&table, "%llu", (unsigned long long)failure->call_id);
    }
    if (device->failed)
        terminal_heading(terminal, device->failed > device->failures.count ? "Failed requests: the first and the last"
                                                                           : "Failed requests");
    table_print(&table, terminal);
}

static void print_largest(const struct terminal *terminal, const struct usage *usage, size_t rows) {
    static const struct column columns[] = {{"size", COLUMN_RIGHT},
                                            {"function", 0},
                                            {"after", COLUMN_RIGHT},
                                            {"held for", COLUMN_RIGHT},
                                            {"id", COLUMN_RIGHT}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < usage->largest.count && i < rows; i++) {
        const struct allocation *allocation = &usage->largest.items[i];
        table_add(&table, unit_bytes(allocation->bytes).text);
        table_add(&table, allocation->function);
        table_add(&table, unit_duration(allocation->start_ns).text);
        table_add(&table,
                  allocation->is_live ? "never freed" : unit_duration(allocation->end_ns - allocation->start_ns).text);
        if (allocation->call_id)
            table_format(&table, "%llu", (unsigned long long)allocation->call_id);
        else
            table_add(&table, "dropped");
    }
    if (usage->largest.count)
        terminal_heading(terminal, "Largest allocations");
    table_print(&table, terminal);
}

static void print_workspaces(const struct terminal *terminal, const struct device *device, const struct ops *ops,
                             size_t rows) {
    static const struct column columns[] = {
        {"required", COLUMN_RIGHT}, {"offered", COLUMN_RIGHT}, {"operation", 0}, {"shape", COLUMN_WRAP}};
    struct table table = TABLE(columns);
    size_t count = 0;
    int64_t last_offered = -1;
    for (size_t i = 0; i < ops->all.count && count < rows; i++) {
        const struct op *op = ops->all.items[i];
        /* A handle offers the same buffer to all its operations, which is worth one row. */
        if (!op_has_workspace_on(op, device) || (op->workspace_required < 0 && op->workspace_offered == last_offered))
            continue;
        last_offered = op->workspace_offered;
        struct text shape = {0};
        op_shape_add_text(&shape, &op->shape);
        table_add(&table, unit_bytes(op->workspace_required).text);
        table_add(&table, unit_bytes(op->workspace_offered).text);
        table_add(&table, op->shape.kind);
        table_add(&table, text_string(&shape));
        text_free(&shape);
        count++;
    }
    if (count)
        terminal_heading(terminal, "Largest workspaces");
    table_print(&table, terminal);
}

static void print_copies(const struct terminal *terminal, const struct device *device) {
    static const char *const directions[] = {"host to device", "device to host", "device to device", "host to host",
                                             "unknown"};
    static const struct column columns[] = {
        {"direction", 0}, {"calls", COLUMN_RIGHT}, {"bytes", COLUMN_RIGHT}, {"host time", COLUMN_RIGHT}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < DIRECTION_COUNT; i++) {
        const struct copy_total *total = &device->copies[i];
        if (!total->calls)
            continue;
        table_add(&table, directions[i]);
        table_add(&table, unit_count((int64_t)total->calls).text);
        if (total->unsized == total->calls)
            table_add(&table, "unknown");
        else
            table_format(&table, "%s%s", total->unsized ? "≥ " : "", unit_bytes((int64_t)total->bytes).text);
        table_add(&table, unit_duration((int64_t)total->host_ns).text);
    }
    if (table.cells.count)
        terminal_heading(terminal, "Copies");
    table_print(&table, terminal);
}

void memory_print(const struct terminal *terminal, const struct process_analysis *result, const struct device *device,
                  const struct ops *ops, size_t rows) {
    print_headline(terminal, result, device);
    if (device->usage.peak_bytes)
        print_plot(terminal, &device->usage, result->process->end_ns);
    print_failures(terminal, device);
    print_largest(terminal, &device->usage, rows);
    print_workspaces(terminal, device, ops, rows);
    print_copies(terminal, device);
}
