#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/render/listing.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/state/merge.h"
#include "tools/symbols/sites.h"
#include "tools/views/call_view.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    ALIGNED_ROWS = 200 /* with --columns, so that memory does not grow with the trace */
};

static struct {
    const char *functions, *excluded, *ids, *pids, *tids;
    int64_t slower_than, depth, limit;
    bool failed, all;
} filter = {.slower_than = -1, .depth = INT64_MAX};

static const char *columns;

struct lister {
    const struct invocation *invocation;
    bool several_processes;
    struct map verdicts; /* of the name filters, by the name's key */
    struct merge *merge;
    struct json json;
    struct listing rows; /* with --columns */
    uint64_t shown, folded;
};

static bool globs_match(const char *globs, const char *name) {
    bool matches = false;
    for (struct span rest = span_of(globs); rest.length && !matches;) {
        struct span glob = span_cut(&rest, ',');
        char *pattern = string_format("%.*s", (int)glob.length, glob.text);
        matches = fnmatch(pattern, name, 0) == 0;
        free(pattern);
    }
    return matches;
}

static bool name_is_wanted(struct lister *lister, const struct function *function) {
    static bool answers[] = {false, true};
    if (!filter.functions && !filter.excluded)
        return true;
    uint64_t key = map_key(function->signature->name);
    bool *verdict = map_get(&lister->verdicts, key);
    if (!verdict) {
        verdict = &answers[(!filter.functions || globs_match(filter.functions, function->name)) &&
                           !(filter.excluded && globs_match(filter.excluded, function->name))];
        map_put(&lister->verdicts, key, verdict);
    }
    return *verdict;
}

static bool is_wanted(struct lister *lister, const struct process *process, const struct call *call) {
    return !call->is_uncounted && window_has(process->window, call->start_ns) && call->depth <= filter.depth &&
           call->end_ns - call->start_ns > filter.slower_than &&
           (!filter.failed || call->failed || call->outcome == CALL_IN_FLIGHT) &&
           (!filter.ids || number_list_has(filter.ids, (int64_t)call->id)) &&
           (!filter.tids || number_list_has(filter.tids, call->tid)) && name_is_wanted(lister, call->function);
}

/* A call that was asked for by name, id or duration, or that went wrong, is never mere bookkeeping. */
static bool is_folded(const struct call *call) {
    return call_traits(call) & TRAIT_BOOKKEEPING && call_succeeded(call) && !filter.all && !filter.functions &&
           !filter.ids && filter.slower_than < 0;
}

static void print_call(struct lister *lister, const struct model *model, const struct call *call) {
    const struct terminal *terminal = &lister->invocation->terminal;
    struct text *line = &lister->json.text;
    if (!lister->shown)
        terminal_line(terminal, STYLE_DIM, "%7s %11s%s %7s  call", "id", "seconds",
                      lister->several_processes ? "     pid" : "", "thread");
    line->length = 0;
    text_format(line, "%7" PRIu64 " %11s", call->id, unit_time(call->start_ns).text);
    if (lister->several_processes)
        text_format(line, " %7u", model->process->pid);
    text_format(line, " %7u  %*s", call->tid, 2 * call->depth, "");
    size_t indent = line->length + 4;
    call_add_text(line, model, call);
    if (!call->depth && call_site(call)) {
        text_add(line, "  at ");
        text_add_escaped(line, span_of(call_site(call)->label));
        text_add(line, call->site & SITE_BACKWARD ? " (backward)" : "");
    }
    terminal_wrap(terminal,
                  call->failed                     ? STYLE_ERROR
                  : call->outcome == CALL_RETURNED ? STYLE_PLAIN
                                                   : STYLE_WARNING,
                  text_span(line), indent);
}

static struct call_setting setting_of(struct lister *lister, const struct model *model, const struct call *call) {
    return (struct call_setting){
        .model = model, .place = call_place(&model->objects, call), .range = merge_range_name(lister->merge, call)};
}

static void print_rows(struct lister *lister) {
    if (lister->rows.count)
        listing_print(&lister->rows, &lister->invocation->terminal, NULL);
    lister->rows.count = 0;
}

static void add_row(struct lister *lister, const struct model *model, const struct call *call) {
    struct call_setting setting = setting_of(lister, model, call);
    if (!lister->rows.count)
        lister->rows = listing_begin(&call_table, (struct excerpt){SIZE_MAX, columns}, NULL);
    listing_add(&lister->rows, &setting, call);
    if (lister->rows.count == ALIGNED_ROWS)
        print_rows(lister);
}

static void list_call(struct lister *lister, const struct model *model, const struct call *call) {
    if (lister->invocation->json) {
        struct call_setting setting = setting_of(lister, model, call);
        row_write(&lister->json, NULL, &call_table, &setting, call);
        json_print_line(&lister->json, stdout);
    } else if (is_folded(call)) {
        lister->folded++;
        return;
    } else {
        (columns ? add_row : print_call)(lister, model, call);
    }
    lister->shown++;
}

static int show_calls(const struct invocation *invocation, const struct run *run) {
    struct lister lister = {.invocation = invocation, .several_processes = run->processes.count > 1};
    struct process_list processes = {0};
    table_check_keys(&call_table, columns);
    for (size_t i = 0; i < run->processes.count; i++)
        if (!filter.pids || number_list_has(filter.pids, run->processes.items[i]->pid))
            *VECTOR_PUSH(processes) = run->processes.items[i];
    if (lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0 && !isatty(STDOUT_FILENO))
        progress_start(0); /* a pager may own the terminal */
    lister.merge = merge_open(&processes);
    const struct model *model;
    for (const struct trace_event *event; (event = merge_next(lister.merge, &model)) && !ferror(stdout);) {
        if (event->kind == TRACE_BEGIN && is_wanted(&lister, model->process, event->call))
            list_call(&lister, model, event->call);
        if (filter.limit && lister.shown == (uint64_t)filter.limit)
            break;
    }
    print_rows(&lister);
    if (lister.folded)
        terminal_line(&invocation->terminal, STYLE_DIM, "Folded: %s bookkeeping call%s (--all shows them).",
                      unit_count((int64_t)lister.folded).text, plural(lister.folded));
    else if (!lister.shown && !invocation->json)
        terminal_line(&invocation->terminal, STYLE_PLAIN, "No calls to show.");
    merge_close(lister.merge);
    map_free(&lister.verdicts, NULL);
    json_free(&lister.json);
    free(processes.items);
    return 0;
}

static const struct option options[] = {
    {"function", 'f', OPTION_TEXT, &filter.functions, "GLOBS", "only these functions, such as 'cudnn*,cudaMalloc'"},
    {"exclude", 'x', OPTION_TEXT, &filter.excluded, "GLOBS", "leave these functions out"},
    {"failed", 0, OPTION_FLAG, &filter.failed, NULL, "only calls that failed or have not returned"},
    {"id", 0, OPTION_NUMBERS, &filter.ids, "LIST", "only these ids, such as 120-130"},
    {"pid", 0, OPTION_NUMBERS, &filter.pids, "LIST", "only these processes"},
    {"tid", 0, OPTION_NUMBERS, &filter.tids, "LIST", "only these threads"},
    {"slower-than", 0, OPTION_DURATION, &filter.slower_than, "TIME", "only calls that take longer, such as 5ms"},
    {"depth", 0, OPTION_NUMBER, &filter.depth, "N", "no calls nested deeper; 0 is the application's own"},
    {"limit", 'n', OPTION_NUMBER, &filter.limit, "N", "stop after N calls"},
    {"all", 'a', OPTION_FLAG, &filter.all, NULL, "also bookkeeping such as cudaGetDevice, which JSON always has"},
    {"columns", 'c', OPTION_TEXT, &columns, "LIST",
     "show these fields of the JSON as text, such as id,function,stream; or all"},
    {0},
};

const struct command calls_command = {
    .name = "calls",
    .summary = "every call in order, with its decoded arguments",
    .operands = "[TRACE...]",
    .details =
        "Lists the calls of all threads and processes by start time. A descriptor is shown with what had been set "
        "on it when the call began, and an output parameter with the value that the call wrote.\n"
        "Calls that a library makes for itself are indented. Filters do not change a call's id.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_calls,
};
