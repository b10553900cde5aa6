#include "tools/commands/command.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/library_view.h"

static bool all;
static const char *columns;

static void print_libraries(const struct terminal *terminal, const struct libraries *libraries) {
    size_t failed = 0, superseded = 0;
    for (size_t i = 0; i < libraries->all.count; i++) {
        failed += libraries->all.items[i]->failed;
        superseded += libraries->all.items[i]->superseded;
    }
    size_t loaded = libraries->all.count - failed, missing = failed - superseded;
    terminal_line(terminal, STYLE_BOLD, "%zu GPU librar%s loaded; %zu load%s failed.", loaded,
                  loaded == 1 ? "y" : "ies", missing, plural(missing));
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        if (library->failed && (all || !library->superseded)) {
            terminal_blank(terminal);
            library_print_failure(terminal, library, true);
        }
    }
    if (loaded)
        terminal_blank(terminal);
    libraries_print_loaded(terminal, libraries, false);
    if (superseded && !all) {
        terminal_blank(terminal);
        terminal_line(terminal, STYLE_DIM,
                      "Folded: %zu failed attempt%s at libraries that loaded under another name or path "
                      "(--all shows them).",
                      superseded, plural(superseded));
    }
}

static void print_columns(const struct terminal *terminal, const struct libraries *libraries) {
    struct listing listing = listing_begin(&library_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    for (size_t i = 0; i < libraries->all.count; i++)
        if (all || !libraries->all.items[i]->superseded)
            listing_add(&listing, NULL, libraries->all.items[i]);
    listing_print(&listing, terminal, NULL);
}

static int show_libs(const struct invocation *invocation, const struct run *run) {
    struct libraries libraries = {0};
    table_check_keys(&library_table, columns);
    for (size_t i = 0; i < run->processes.count; i++) {
        process_load(run->processes.items[i]);
        libraries_add_process(&libraries, run->processes.items[i]);
        process_unload(run->processes.items[i]);
    }
    libraries_keep_in(&libraries, run->processes.items[0]->window);
    for (size_t i = 0; invocation->json && i < libraries.all.count; i++)
        row_print_json(&library_table, NULL, libraries.all.items[i]);
    if (!invocation->json)
        (columns ? print_columns : print_libraries)(&invocation->terminal, &libraries);
    libraries_free(&libraries);
    return 0;
}

static const struct option options[] = {
    {"all", 'a', OPTION_FLAG, &all, NULL, "also the failed attempts at libraries that did load"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as name,package; or all"},
    {0},
};

const struct command libs_command = {
    .name = "libs",
    .summary = "which GPU libraries were asked for, where they came from, and why a load failed",
    .operands = "[TRACE...]",
    .details =
        "Lists each failed load with the loader's message, the folders that it searched and the copies that lie "
        "nearby, and then each GPU library that was loaded, with its version, its real path and who asked for it.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_libs,
};
