#include "tools/watch/glance_view.h"

#include "tools/render/listing.h"
#include "tools/render/units.h"
#include "tools/views/process_view.h"

enum {
    FIXED_LINES = 12 /* the headlines, the tables' titles and what lies between them */
};

static void print_title(const struct terminal *terminal, const struct glance *glance) {
    const struct process_glance *busiest = glance->processes.items;
    struct text command = {0};
    for (size_t i = 1; i < glance->processes.count; i++)
        busiest = glance->processes.items[i].calls > busiest->calls ? &glance->processes.items[i] : busiest;
    process_add_command(&command, busiest->process);
    terminal_line(terminal, STYLE_BOLD, "%s: %s %s", text_string(&command),
                  glance->is_of_a_stretch ? "a part that lasts"
                  : glance->live_count    ? "running for"
                                          : "ended after",
                  unit_duration(glance->duration_ns).text);
    text_free(&command);
}

static void print_hang(const struct terminal *terminal, const struct thread_glance *oldest, size_t stuck) {
    struct text line = {0};
    if (oldest->process->rank != NO_RANK)
        text_format(&line, "rank %d", oldest->process->rank);
    else
        text_format(&line, "thread %u", oldest->tid);
    text_format(&line, " has been in %s for %s", oldest->function, unit_duration(oldest->age_ns).text);
    if (oldest->site)
        text_format(&line, ", at %s", oldest->site->label);
    if (stuck > 1)
        text_format(&line, ", and %zu more thread%s stuck", stuck - 1, stuck == 2 ? " is" : "s are");
    if (oldest->process->state == PROCESS_UNKNOWN)
        text_format(&line, ", unless it was killed on %s", oldest->process->host);
    terminal_line(terminal, STYLE_ERROR, "STUCK: %s. Try `gputrace diagnose`.", text_string(&line));
    text_free(&line);
}

static void print_verdict(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns) {
    size_t stuck = 0, paused = 0, suspended = 0;
    int64_t silence_ns = INT64_MAX;
    for (size_t i = 0; i < glance->threads.count; i++) {
        const struct thread_glance *thread = &glance->threads.items[i];
        stuck += thread_is_stuck(thread, stuck_ns);
        silence_ns = thread->age_ns < silence_ns ? thread->age_ns : silence_ns;
    }
    for (size_t i = 0; i < glance->live_count; i++) {
        paused += glance->processes.items[i].is_paused;
        suspended += glance->processes.items[i].process->is_suspended;
    }
    if (suspended)
        terminal_line(terminal, STYLE_WARNING, "SUSPENDED: %zu process%s still, as after Ctrl-Z or in a debugger.",
                      suspended, suspended == 1 ? " stands" : "es stand");
    else if (stuck)
        print_hang(terminal, glance->threads.items, stuck);
    else if (!glance->live_count)
        terminal_line(terminal, STYLE_PLAIN, "No process is running. `gputrace summary` tells how it went.");
    else if (paused)
        terminal_line(terminal, STYLE_WARNING, "Recording is paused, so calls do not show. Try `gputrace resume`.");
    else if (!glance->threads.count)
        terminal_line(terminal, STYLE_PLAIN, "No GPU call has been made yet.");
    else if (silence_ns >= stuck_ns && glance->processes.items->site)
        terminal_line(terminal, STYLE_WARNING, "IDLE: no GPU call for %s. The job is at %s.",
                      unit_duration(silence_ns).text, glance->processes.items->site->label);
    else if (silence_ns >= stuck_ns)
        terminal_line(terminal, STYLE_WARNING, "IDLE: no GPU call for %s. The job is busy or waiting elsewhere.",
                      unit_duration(silence_ns).text);
    else
        terminal_line(terminal, STYLE_GOOD, "The job is making GPU calls.");
}

static void print_table(const struct terminal *terminal, struct listing *listing) {
    if (listing->count)
        terminal_blank(terminal);
    listing_print(listing, terminal, NULL);
}

void glance_print(const struct terminal *terminal, const struct glance *glance, int64_t stuck_ns, size_t lines) {
    size_t rows = lines > FIXED_LINES + 2 ? lines - FIXED_LINES : 2;
    size_t for_threads = glance->threads.count < rows / 2 ? glance->threads.count : rows / 2;
    size_t for_processes = glance->processes.count < rows - for_threads ? glance->processes.count : rows - for_threads;
    print_title(terminal, glance);
    if (!glance->is_of_a_stretch)
        print_verdict(terminal, glance, stuck_ns);
    if (glance->parts)
        terminal_line(terminal, STYLE_PLAIN, "Its steps' time: %s.", glance->parts);
    struct watching watching = {glance, stuck_ns};
    struct listing listing = listing_begin(&watch_table, (struct excerpt){for_processes, NULL}, NULL);
    for (size_t i = 0; i < glance->processes.count; i++)
        listing_add(&listing, &watching, &glance->processes.items[i]);
    print_table(terminal, &listing);
    listing = listing_begin(&thread_table, (struct excerpt){rows - for_processes, NULL}, NULL);
    for (size_t i = 0; i < glance->threads.count; i++)
        listing_add(&listing, &watching, &glance->threads.items[i]);
    print_table(terminal, &listing);
}
