#include "tools/watch/glance.h"

#include "tools/analysis/analysis.h"
#include "tools/analysis/window.h"

struct counting {
    struct glance *glance;
    uint64_t launches;
};

static void count_launch(void *context, const struct pass *pass, const struct trace_event *event) {
    (void)pass;
    ((struct counting *)context)->launches += event->kind == TRACE_BEGIN && glance_counts_launch(event->call);
}

static void add_process(void *context, const struct pass *pass) {
    struct counting *counting = context;
    struct glance *glance = counting->glance;
    const struct devices *devices = &pass->result->devices;
    struct interval when = window_interval(pass->process);
    double seconds = (double)interval_length(when) / 1e9;
    struct process_glance *result = VECTOR_PUSH(glance->processes);
    *result = (struct process_glance){
        .process = pass->process,
        .is_live = pass->process->state == PROCESS_RUNNING || pass->process->state == PROCESS_UNKNOWN,
        .has_rates = seconds > 0,
        .calls = pass->result->counts.calls,
        .call_rate = seconds > 0 ? (double)pass->result->counts.calls / seconds : 0,
        .launch_rate = seconds > 0 ? (double)counting->launches / seconds : 0,
        .memory_is_partial = devices->memory_is_partial,
        .step_ns = pass->result->steps.count ? pass->result->steps.typical.figures[STEP_DURATION] : -1,
    };
    for (size_t i = 0; i < devices->all.count; i++) {
        result->live_bytes = time_clamp((__int128)result->live_bytes + devices->all.items[i]->usage.live_bytes);
        result->peak_bytes = time_clamp((__int128)result->peak_bytes + devices->all.items[i]->usage.peak_bytes);
    }
    glance->duration_ns = interval_length(when) > glance->duration_ns ? interval_length(when) : glance->duration_ns;
    counting->launches = 0;
    glance_add_parts(glance, pass->result);
}

void glance_add_stretch(struct glance *glance, const struct run *run) {
    struct counting counting = {glance, 0};
    struct observer observer = {&counting, NULL, count_launch, add_process, 0};
    struct analysis analysis;
    glance->is_of_a_stretch = true;
    analysis_read(&analysis, run, ANALYSE_MEMORY | ANALYSE_TIME, &observer, 1);
    analysis_free(&analysis);
}
