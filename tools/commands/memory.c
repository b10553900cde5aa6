#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/views/memory_view.h"

static int64_t top = 5;
static const char *columns;
static bool all_columns;

/* Each of these returns how many devices or processes it has shown. */
static size_t print_blocks(const struct terminal *terminal, const struct analysis *analysis) {
    struct result_list chosen = {0};
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct devices *devices = &analysis->processes.items[i].devices;
        bool is_used = devices->pinned.allocations;
        for (size_t j = 0; j < devices->all.count; j++)
            is_used |= devices->all.items[j]->is_used;
        if (is_used)
            *VECTOR_PUSH(chosen) = &analysis->processes.items[i];
    }
    rank_blocks_print(terminal, &memory_blocks, analysis, chosen,
                      (struct excerpt){top ? (size_t)top : SIZE_MAX, all_columns ? "all" : NULL});
    free(chosen.items);
    return chosen.count;
}

static size_t print_rows(const struct invocation *invocation, const struct analysis *analysis) {
    struct listing listing = listing_begin(&memory_table, (struct excerpt){SIZE_MAX, columns ? columns : "all"}, NULL);
    listing.alike.keeps_apart = !top;
    for (size_t i = 0; i < analysis->processes.count; i++) {
        struct device_owner owner = {&analysis->processes.items[i], &analysis->ops};
        for (size_t j = 0; j < owner.result->devices.all.count; j++) {
            const struct device *device = owner.result->devices.all.items[j];
            if (device->is_used && invocation->json)
                row_print_json(&memory_table, &owner, device);
            else if (device->is_used)
                listing_add(&listing, &owner, device);
        }
    }
    listing_print(&listing, &invocation->terminal, NULL);
    return listing.count;
}

static int show_memory(const struct invocation *invocation, const struct run *run) {
    struct analysis analysis;
    table_check_keys(&memory_table, columns);
    analysis_read(&analysis, run, ANALYSE_MEMORY | ANALYSE_WORK | ANALYSE_OPS, NULL, 0);
    size_t shown = columns || invocation->json ? print_rows(invocation, &analysis)
                                               : print_blocks(&invocation->terminal, &analysis);
    if (!invocation->json && shown)
        terminal_line(&invocation->terminal, STYLE_DIM,
                      "Allocations are requests to CUDA. A framework's caching allocator takes large blocks, and cuts "
                      "its tensors from "
                      "them. Contexts and loaded code take more.");
    else if (!invocation->json)
        terminal_line(&invocation->terminal, STYLE_PLAIN, "The trace has no allocations and no copies.");
    analysis_free(&analysis);
    return 0;
}

static const struct option options[] = {
    {"top", 'n', OPTION_NUMBER, &top, "N", "allocations and workspaces to list (default 5; 0 for all, of every rank)"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as device,peak_bytes; or all"},
    {"all-columns", 0, OPTION_FLAG, &all_columns, NULL, "every field of allocations, workspaces and copies"},
    {0},
};

const struct command memory_command = {
    .name = "memory",
    .summary = "peak and live memory per device, tensors by holder, largest and failed allocations, copies",
    .operands = "[TRACE...]",
    .details =
        "Shows, for each device that a process used, how much memory it held over time, its largest and its failed "
        "requests, the workspaces of its operations and the bytes that it copied.\n"
        "Runtime, driver, stream-ordered and virtual-memory allocations all count, and each counts once.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_memory,
};
