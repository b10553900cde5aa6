#include "tools/render/plot.h"
#include "tools/render/units.h"
#include "tools/views/memory_view.h"
#include "tools/views/op_view.h"
#include "tools/views/tensor_view.h"

static int64_t column_bytes(const struct timeline *timeline, size_t column, size_t width) {
    size_t first = column * timeline->count / width, end = (column + 1) * timeline->count / width;
    int64_t bytes = timeline->bytes[first];
    for (size_t i = first; i < end; i++)
        bytes = timeline->bytes[i] > bytes ? timeline->bytes[i] : bytes;
    return bytes;
}

static void print_plot(const struct terminal *terminal, const struct usage *usage, int64_t end_ns) {
    double heights[PLOT_WIDTH];
    size_t width = plot_width(terminal);
    for (size_t column = 0; column < width; column++)
        heights[column] = (double)column_bytes(usage->timeline, column, width) / (double)usage->peak_bytes;
    plot_print(terminal, heights, width, unit_bytes(usage->peak_bytes).text,
               unit_duration(usage->timeline->start_ns).text, unit_duration(end_ns).text);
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
    if (process_is_imported(result->process)) {
        terminal_line(terminal, STYLE_BOLD, "%s: the recording does not tell what was allocated", text_string(&line));
        text_free(&line);
        return;
    }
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

static void print_failures(const struct terminal *terminal, const struct device *device, const char *columns) {
    struct listing listing = listing_begin(&failed_request_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    for (size_t i = 0; i < device->failures.count; i++)
        listing_add(&listing, NULL, &device->failures.items[i]);
    listing_print(&listing, terminal,
                  device->failed > device->failures.count ? "Failed requests: the first and the last"
                                                          : "Failed requests");
}

static void print_largest(const struct terminal *terminal, const struct usage *usage, struct excerpt excerpt) {
    struct listing listing = listing_begin(&allocation_table, excerpt, NULL);
    for (size_t i = 0; i < usage->largest.count && i < excerpt.rows; i++)
        listing_add(&listing, NULL, &usage->largest.items[i]);
    listing_print(&listing, terminal, "Largest allocations");
}

static void print_workspaces(const struct terminal *terminal, const struct device *device, const struct ops *ops,
                             struct excerpt excerpt) {
    struct listing listing = listing_begin(&workspace_table, excerpt, NULL);
    struct op_list users = workspace_users(ops, device);
    int64_t last_offered = -1;
    for (size_t i = 0; i < users.count && listing.count < excerpt.rows; i++) {
        const struct op *op = users.items[i];
        /* A handle offers the same buffer to all its operations, which is worth one row. */
        if (op->workspace_required >= 0 || op->workspace_offered != last_offered)
            listing_add(&listing, ops, op);
        last_offered = op->workspace_offered;
    }
    listing_print(&listing, terminal, "Largest workspaces");
    free(users.items);
}

static void print_copies(const struct terminal *terminal, const struct device *device, const char *columns) {
    struct listing listing = listing_begin(&copy_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        if (device->copies[direction].calls)
            listing_add(&listing, &direction, &device->copies[direction]);
    listing_print(&listing, terminal, "Copies");
}

static void print_device(const struct terminal *terminal, const struct device_owner *owner, const struct device *device,
                         struct excerpt excerpt) {
    print_headline(terminal, owner->result, device);
    if (device->usage.peak_bytes)
        print_plot(terminal, &device->usage, owner->result->process->end_ns);
    print_failures(terminal, device, excerpt.columns);
    holders_print(terminal, &device->holders, device->tensors, excerpt);
    print_largest(terminal, &device->usage, excerpt);
    print_workspaces(terminal, device, owner->ops, excerpt);
    print_copies(terminal, device, excerpt.columns);
}

static void print_block(const struct terminal *terminal, const struct analysis *analysis,
                        const struct process_analysis *result, struct excerpt excerpt) {
    const struct usage *pinned = &result->devices.pinned;
    for (size_t i = 0; i < result->devices.all.count; i++) {
        if (result->devices.all.items[i]->is_used) {
            print_device(terminal, &(struct device_owner){result, &analysis->ops}, result->devices.all.items[i],
                         excerpt);
            terminal_blank(terminal);
        }
    }
    if (pinned->allocations) {
        terminal_line(terminal, STYLE_PLAIN,
                      "Pinned host memory: peak %s in %s allocation%s; %s still live at the end.",
                      unit_bytes(pinned->peak_bytes).text, unit_count((int64_t)pinned->allocations).text,
                      plural(pinned->allocations), unit_bytes(pinned->live_bytes).text);
        terminal_blank(terminal);
    }
}

static void describe(struct alike *alike, const struct process_analysis *result) {
    alike_add_figure(alike, UNIT_BYTES, (double)result->devices.pinned.peak_bytes);
    for (size_t i = 0; i < result->devices.all.count; i++) {
        const struct device *device = result->devices.all.items[i];
        if (!device->is_used)
            continue;
        alike_add_fact(alike, span_of(device->name ? device->name : ""));
        alike_add_fact(alike, span_of(device->failed ? "failed" : ""));
        alike_add_figure(alike, UNIT_BYTES, (double)device->usage.peak_bytes);
        alike_add_figure(alike, UNIT_BYTES, (double)device->usage.live_bytes);
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            alike_add_figure(alike, UNIT_BYTES, (double)device->copies[direction].bytes);
    }
}

const struct block_view memory_blocks = {describe, print_block};
