#include "tools/commands/command.h"
#include "tools/output/memory_view.h"
#include "tools/output/units.h"

static int64_t top = 5;

/* Returns how many devices it showed. */
static size_t show_process(const struct invocation *invocation, const struct process_analysis *result,
                           const struct ops *ops) {
    const struct terminal *terminal = &invocation->terminal;
    const struct usage *pinned = &result->devices.pinned;
    struct json json = {0};
    size_t shown = 0;
    for (size_t i = 0; i < result->devices.all.count; i++) {
        const struct device *device = result->devices.all.items[i];
        if (!device->is_used)
            continue;
        shown++;
        if (invocation->json) {
            memory_write(&json, NULL, result, device, ops);
            json_print_line(&json, stdout);
        } else {
            memory_print(terminal, result, device, ops, top ? (size_t)top : SIZE_MAX);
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
    json_free(&json);
    return shown;
}

static int show_memory(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    size_t shown = 0;
    analysis_read(&analysis, run, NULL, 0);
    ops_sort(&analysis.ops, "workspace");
    for (size_t i = 0; i < analysis.processes.count; i++)
        shown += show_process(invocation, &analysis.processes.items[i], &analysis.ops);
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
    .flags = COMMAND_JSON | COMMAND_SELECTS,
    .options = options,
    .show = show_memory,
};
