#include "core/sim.h"

#include <fnmatch.h>

enum {
    MAX_FUNCTIONS = 8192
};

/* What GPUSIM_INJECT does to one function. */
struct injection {
    enum {
        NOTHING,
        STATUS,
        SEGFAULT,
        ABORT,
        HANG,
        SLEEP
    } action;
    uint64_t value, first_call;
    bool repeats;
    _Atomic uint64_t calls;
};

struct sim_entry {
    char *name;
    struct injection injection;
};

/* Each thread counts alone, so that threads never share a cache line. */
struct sim_counts {
    struct sim_counts *next;
    _Atomic uint64_t calls[MAX_FUNCTIONS][2]; /* From outside, internal. */
};

_Thread_local struct sim_thread sim_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_entry entries[MAX_FUNCTIONS];
static _Atomic size_t entry_count;
static struct sim_counts *_Atomic all_counts;

static void read_injection(const char *function, struct injection *injection) {
    struct sim_item item;
    for (const char *list = getenv("GPUSIM_INJECT"); sim_next_item(&list, &item);) {
        if (fnmatch(item.fields[0], function, 0) != 0)
            continue;
        char *end;
        injection->first_call = strtoull(item.fields[1], &end, 10);
        injection->repeats = *end == '+';
        const char *action = item.fields[2];
        injection->action = strcmp(action, "segv") == 0    ? SEGFAULT
                            : strcmp(action, "abort") == 0 ? ABORT
                            : strcmp(action, "hang") == 0  ? HANG
                            : strcmp(action, "sleep") == 0 ? SLEEP
                                                           : STATUS;
        if (injection->action == SLEEP || injection->action == STATUS)
            injection->value = sim_quantity(injection->action == SLEEP ? item.fields[3] : action);
        return;
    }
}

static struct sim_entry *find_entry(const char *name) {
    LOCKED(&lock);
    for (size_t i = 0; i < entry_count; i++)
        if (strcmp(entries[i].name, name) == 0)
            return &entries[i];
    if (entry_count == MAX_FUNCTIONS)
        abort();
    struct sim_entry *entry = &entries[entry_count];
    entry->name = strdup(name);
    read_injection(name, &entry->injection);
    entry_count++;
    return entry;
}

static struct sim_counts *new_counts(void) {
    struct sim_counts *counts = sim_allocate(sizeof *counts);
    LOCKED(&lock);
    counts->next = all_counts;
    all_counts = counts;
    return counts;
}

static int inject(struct injection *injection) {
    static int *volatile unmapped = (int *)8;
    const uint64_t call = ++injection->calls;
    if (call < injection->first_call || (call > injection->first_call && !injection->repeats))
        return 0;
    switch (injection->action) {
    case SEGFAULT:
        sim_write_report();
        return *unmapped;
    case ABORT:
        sim_write_report();
        abort();
    case HANG:
        sim_hang();
    case SLEEP:
        sim_sleep(injection->value);
        return 0;
    default:
        return (int)injection->value;
    }
}

struct sim_frame sim_enter(struct sim_function *function) {
    struct sim_entry *entry = function->entry;
    if (!entry)
        function->entry = entry = find_entry(function->name);
    if (!sim_thread.counts)
        sim_thread.counts = new_counts();
    struct sim_frame frame = {.caller = sim_thread.function};
    _Atomic uint64_t *count = &sim_thread.counts->calls[entry - entries][frame.caller != NULL];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1, memory_order_relaxed);
    sim_thread.function = entry->name;
    if (sim_thread.callback && !frame.caller && strncmp(entry->name, "cupti", 5) != 0)
        sim_violation(sim_thread.callback);
    if (entry->injection.action != NOTHING)
        frame.injected_status = inject(&entry->injection);
    return frame;
}

void sim_report_calls(FILE *file) {
    for (int internal = 0; internal < 2; internal++) {
        const char *separator = "";
        fprintf(file, "\"%s\": {", internal ? "internal_calls" : "calls");
        for (size_t i = 0; i < entry_count; i++) {
            unsigned long long total = 0;
            for (const struct sim_counts *counts = all_counts; counts; counts = counts->next)
                total += counts->calls[i][internal];
            if (total) {
                fprintf(file, "%s\"%s\": %llu", separator, entries[i].name, total);
                separator = ", ";
            }
        }
        fputs("},\n", file);
    }
}

static void forget_parents_counts(void) {
    pthread_mutex_init(&lock, NULL);
    all_counts = sim_thread.counts = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parents_counts);
}
