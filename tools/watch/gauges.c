#include "tools/watch/gauges.h"

#include "tools/analysis/analysis.h"
#include "tools/base/clock.h"

enum {
    TURN_NS = 200 * 1000 * 1000,
    REST_FACTOR = 9, /* so that reading takes a tenth of one core */
};

struct gauge {
    int64_t read_at_ns; /* 0 for never */
    uint64_t calls;
    int64_t live_bytes, peak_bytes;
    bool is_partial;
};

static struct gauge *gauge_of(struct gauges *gauges, const struct process *process) {
    uint64_t key = map_key(span_of(process->file.path));
    struct gauge *gauge = map_get(&gauges->by_path, key);
    if (!gauge)
        map_put(&gauges->by_path, key, gauge = allocate(sizeof *gauge));
    return gauge;
}

void gauges_show(struct gauges *gauges, struct glance *glance) {
    for (size_t i = 0; i < glance->processes.count; i++) {
        struct process_glance *result = &glance->processes.items[i];
        const struct gauge *gauge = gauge_of(gauges, result->process);
        result->live_bytes = gauge->read_at_ns ? gauge->live_bytes : -1;
        result->peak_bytes = gauge->read_at_ns ? gauge->peak_bytes : -1;
        result->memory_is_partial = gauge->is_partial;
    }
}

static void read_gauge(struct gauge *gauge, struct process_glance *result) {
    struct analysis analysis;
    /* Without this, numbering its calls would read every earlier process too. */
    result->process->earlier = NULL;
    analysis_read(&analysis, &(struct run){.processes = {&result->process, 1}}, ANALYSE_MEMORY, NULL, 0);
    const struct devices *devices = &analysis.processes.items[0].devices;
    *gauge = (struct gauge){clock_now_ns(), result->calls, 0, 0, devices->memory_is_partial};
    for (size_t i = 0; i < devices->all.count; i++) {
        gauge->live_bytes = time_clamp((__int128)gauge->live_bytes + devices->all.items[i]->usage.live_bytes);
        gauge->peak_bytes = time_clamp((__int128)gauge->peak_bytes + devices->all.items[i]->usage.peak_bytes);
    }
    analysis_free(&analysis);
}

/* The one whose reading is oldest, among those that have changed and were not read in this turn, or NULL. */
static struct process_glance *stalest(struct gauges *gauges, struct glance *glance, int64_t oldest_ns) {
    struct process_glance *chosen = NULL;
    for (size_t i = 0; i < glance->processes.count; i++) {
        const struct gauge *gauge = gauge_of(gauges, glance->processes.items[i].process);
        if (gauge->read_at_ns < oldest_ns && (!gauge->read_at_ns || gauge->calls != glance->processes.items[i].calls)) {
            oldest_ns = gauge->read_at_ns;
            chosen = &glance->processes.items[i];
        }
    }
    return chosen;
}

void gauges_read(struct gauges *gauges, struct glance *glance, bool all) {
    int64_t start_ns = clock_now_ns();
    if (!all && start_ns < gauges->next_reading_ns)
        return;
    for (struct process_glance *next;
         (all || clock_now_ns() - start_ns < TURN_NS) && (next = stalest(gauges, glance, start_ns));)
        read_gauge(gauge_of(gauges, next->process), next);
    gauges->next_reading_ns = clock_now_ns() + REST_FACTOR * (clock_now_ns() - start_ns);
    gauges_show(gauges, glance);
}

void gauges_free(struct gauges *gauges) {
    map_free(&gauges->by_path, free);
}
