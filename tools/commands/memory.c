#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/memory_view.h"

static int64_t top = 5;
static const char *columns;
static bool all_columns;

/* Returns how many devices it showed. */
static size_t show_process(const struct invocation *invocation, const struct device_owner *owner) {
    const struct process_analysis *result = owner->result;
    const struct terminal *terminal = &invocation->terminal;
    const struct usage *pinned = &result->devices.pinned;
    size_t shown = 0;
    for (size_t i = 0; i < result->devices.all.count; i++) {
        const struct device *device = result->devices.all.items[i];
        if (!device->is_used)
            continue;
        shown++;
        if (invocation->json) {
            row_print_json(&memory_table, owner, device);
        } else {
            memory_print(terminal, owner, device,
                         (struct excerpt){top ? (size_t)top : SIZE_MAX, all_columns ? "all" : NULL});
            terminal_blank(terminal);
        }
    }
    if (pinned->allocations && !invocation->json) {
        terminal_line(terminal, STYLE_PLAIN,
                      "Pinned host memory: peak %s in %s allocation%s; %s still live at the end.",
                      unit_bytes(pinned->peak_bytes).text, unit_count((int64_t)pinned->allocations).text,
                      plural(pinned->allocations), unit_bytes(pinned->live_bytes).text);
        terminal_blank(terminal);
    }
    return shown;
}

/* One row for each device. Returns how many there are. */
static size_t print_columns(const struct terminal *terminal, const struct analysis *analysis) {
    struct listing listing = listing_begin(&memory_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    for (size_t i = 0; i < analysis->processes.count; i++) {
        struct device_owner owner = {&analysis->processes.items[i], &analysis->ops};
        for (size_t j = 0; j < owner.result->devices.all.count; j++)
            if (owner.result->devices.all.items[j]->is_used)
                listing_add(&listing, &owner, owner.result->devices.all.items[j]);
    }
    listing_print(&listing, terminal, NULL);
    return listing.count;
}

static int show_memory(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    size_t shown = 0;
    table_check_keys(&memory_table, columns);
    analysis_read(&analysis, run, ANALYSE_MEMORY | ANALYSE_WORK | ANALYSE_OPS, NULL, 0);
    if (columns && !invocation->json)
        shown = print_columns(&invocation->terminal, &analysis);
    else
        for (size_t i = 0; i < analysis.processes.count; i++)
            shown += show_process(invocation, &(struct device_owner){&analysis.processes.items[i], &analysis.ops});
    if (!invocation->json && shown)
        terminal_line(
            &invocation->terminal, STYLE_DIM,
            "These are requests to CUDA. A framework's caching allocator takes "
            "large blocks and keeps them, which hides individual tensors. Contexts and loaded code take more.");
    else if (!invocation->json)
        terminal_line(&invocation->terminal, STYLE_PLAIN, "The trace has no allocations and no copies.");
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"top", 'n', OPTION_NUMBER, &top, "N", "allocations and workspaces to list (default 5)"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as device,peak_bytes; or all"},
    {"all-columns", 0, OPTION_FLAG, &all_columns, NULL, "every field of allocations, workspaces and copies"},
    {0},
};

const struct command memory_command = {
    .name = "memory",
    .summary = "peak and live memory per device, largest and failed allocations, workspaces, copies",
    .operands = "[TRACE...]",
    .details =
        "Shows, for each device that a process used, how much memory it held over time, its largest and its failed "
        "requests, the workspaces of its operations and the bytes that it copied.\n"
        "Runtime, driver, stream-ordered and virtual-memory allocations all count, and each counts once.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_memory,
};
