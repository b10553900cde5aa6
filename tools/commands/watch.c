#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/views/process_view.h"
#include "tools/watch/glance_view.h"
#include "tools/watch/screen.h"

#include <unistd.h>

enum {
    SHORTEST_INTERVAL_NS = 50 * 1000 * 1000
};

static int64_t interval_ns = 1000000000, stuck_ns = 5000000000;
static bool once;

struct watch {
    const struct stretch *stretch;
    struct map paths; /* of the traces that were chosen at the start */
    struct runs runs;
    struct glance glance;
};

static uint64_t path_key(const struct process *process) {
    return map_key(span_of(process->file.path));
}

static bool is_watched(const struct watch *watch, const struct run *run) {
    for (size_t i = 0; i < run->all.count; i++)
        if (map_get(&watch->paths, path_key(run->all.items[i])))
            return true;
    return false;
}

static void take_glance(struct watch *watch) {
    for (size_t i = 0; i < watch->runs.count; i++) {
        stretch_mark_steps(watch->stretch, watch->runs.items[i]);
        if (is_watched(watch, watch->runs.items[i]))
            glance_add_run(&watch->glance, watch->runs.items[i]);
    }
    glance_finish(&watch->glance);
    glance_add_steps(&watch->glance);
}

static void start(struct watch *watch, const struct invocation *invocation) {
    command_find_runs(&watch->runs, &invocation->selection);
    for (size_t i = 0; i < watch->runs.count; i++) {
        stretch_apply(watch->stretch, watch->runs.items[i]);
        for (size_t j = 0; j < watch->runs.items[i]->all.count; j++)
            map_put(&watch->paths, path_key(watch->runs.items[i]->all.items[j]), watch);
    }
    if (!stretch_is_set(watch->stretch)) {
        take_glance(watch);
        return;
    }
    for (size_t i = 0; i < watch->runs.count; i++)
        glance_add_stretch(&watch->glance, watch->runs.items[i]);
    glance_finish(&watch->glance);
}

/* The run's new processes join the view, but a newer run in the same folder does not take it over. */
static void refresh(struct watch *watch, struct selection selection) {
    glance_free(&watch->glance);
    runs_free(&watch->runs);
    selection.all_runs = true;
    free(runs_find(&watch->runs, &selection));
    take_glance(watch);
    if (!watch->glance.processes.count) {
        screen_close();
        fail("the traces were removed");
    }
}

static void draw(const struct watch *watch) {
    struct terminal terminal = terminal_open(stdout);
    char *frame = NULL;
    size_t size = 0;
    if (!(terminal.file = open_memstream(&frame, &size)))
        return;
    glance_print(&terminal, &watch->glance, stuck_ns, screen_lines());
    terminal_blank(&terminal);
    terminal_line(&terminal, STYLE_DIM, "q quits");
    fclose(terminal.file);
    screen_draw((struct span){frame, size});
    free(frame);
}

static void follow(struct watch *watch, const struct selection *selection) {
    screen_open();
    while (watch->glance.live_count) {
        draw(watch);
        if (!screen_wait(interval_ns > SHORTEST_INTERVAL_NS ? interval_ns : SHORTEST_INTERVAL_NS))
            break;
        refresh(watch, *selection);
    }
    screen_close();
}

static int execute_watch(const struct invocation *invocation) {
    const char *kind = getenv("TERM");
    bool redraws = !once && !invocation->json && isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
    struct watch watch = {.stretch = &invocation->stretch};
    struct json json = {0};
    start(&watch, invocation);
    if (redraws && watch.glance.live_count)
        follow(&watch, &invocation->selection);
    for (size_t i = 0; invocation->json && i < watch.glance.processes.count; i++) {
        glance_write(&json, &watch.glance, &watch.glance.processes.items[i], stuck_ns);
        json_print_line(&json, stdout);
    }
    struct terminal terminal = terminal_open(stdout);
    if (!invocation->json)
        glance_print(&terminal, &watch.glance, stuck_ns, redraws ? screen_lines() : SIZE_MAX);
    for (size_t i = 0; i < watch.runs.count; i++)
        if (is_watched(&watch, watch.runs.items[i]))
            run_warn_of_caveats(watch.runs.items[i]);
    json_free(&json);
    glance_free(&watch.glance);
    runs_free(&watch.runs);
    map_free(&watch.paths, NULL);
    return 0;
}

static const struct option options[] = {
    {"interval", 'i', OPTION_DURATION, &interval_ns, "TIME", "between two looks (default 1s)"},
    {"stuck-after", 0, OPTION_DURATION, &stuck_ns, "TIME", "the age at which a call counts as stuck (default 5s)"},
    {"once", 0, OPTION_FLAG, &once, NULL, "print one view and leave, as happens in a pipe and with --json"},
    {0},
};

const struct command watch_command = {
    .name = "watch",
    .summary = "a live view of a running job: rates, memory, and the call that each thread is in",
    .operands = "[TRACE...]",
    .details =
        "Shows each process's calls and launches per second and its device memory, and each thread's call in "
        "flight with its age, the oldest first. It only reads the trace, so the job does not notice.\n"
        "It ends with the job, or at q. With --since, --until or --steps it prints the figures of that part, once.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .execute = execute_watch,
};
