#include "tools/diagnose/all_clear.h"

#include "tools/analysis/step_window.h"
#include "tools/diagnose/speed.h"

enum {
    STEPS_TO_JUDGE = 16,
    PERCENT_WORTH_A_WORD = 5,
};

/* The rules on speed want a saving of up to half a second. */
static const int64_t time_to_judge = 2 * SECOND;

struct use {
    size_t devices, timed_devices;
    int64_t busy_ns, span_ns, longest_ns;
    bool is_exact;
};

static struct use add_up(const struct analysis *analysis) {
    struct use use = {.is_exact = true};
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct devices *devices = &analysis->processes.items[i].devices;
        for (size_t j = 0; j < devices->all.count; j++) {
            const struct device *device = devices->all.items[j];
            const struct busy *busy = &device->busy;
            int64_t length_ns = device->last_work_ns - device->first_work_ns;
            length_ns = busy->span_ns > length_ns ? busy->span_ns : length_ns;
            use.devices += device->work > 0;
            use.timed_devices += busy->span_ns > 0;
            use.busy_ns = time_clamp((__int128)use.busy_ns + busy->busy_ns);
            use.span_ns = time_clamp((__int128)use.span_ns + busy->span_ns);
            use.longest_ns = length_ns > use.longest_ns ? length_ns : use.longest_ns;
            use.is_exact &= busy->source != SOURCE_ESTIMATE && !busy->is_partial && !busy->is_upper_bound;
        }
    }
    return use;
}

static void add_idle_share(struct text *text, const struct use *use, const struct steps *steps) {
    if (!use->timed_devices) {
        text_add(text, " No device times were recorded, so the idle share is unknown.");
        return;
    }
    bool is_one = use->timed_devices == 1;
    text_format(text, " The %s idle for %s%s of the time from %s first work to %s last.",
                is_one ? "device was" : "devices were", use->is_exact ? "" : "about ",
                unit_share(use->span_ns - use->busy_ns, use->span_ns).text, is_one ? "its" : "their",
                is_one ? "its" : "their");
    const int64_t *typical = steps->typical.figures;
    int64_t collective_ns = typical[STEP_BUSY] - typical[STEP_WORKING];
    if (collective_ns > typical[STEP_DURATION] / 100 * PERCENT_WORTH_A_WORD)
        text_format(text, " Collectives alone take %s of a step.",
                    unit_share(collective_ns, typical[STEP_DURATION]).text);
}

void all_clear_add_text(struct text *text, const struct findings *findings, const struct analysis *analysis) {
    const struct process_analysis *stepping = analysis_stepping_process(analysis);
    const struct steps *steps = stepping ? &stepping->steps : &(struct steps){0};
    struct use use = add_up(analysis);
    if (!use.devices || findings_count(findings, SEVERITY_NOTE) < findings->all.count)
        return;
    add_idle_share(text, &use, steps);
    if (use.longest_ns < time_to_judge || steps->count < STEPS_TO_JUDGE)
        text_format(text,
                    " The run is too short to judge its speed or the growth of its memory: that takes %d steps and %s "
                    "of GPU work, and it has %s in %s.",
                    STEPS_TO_JUDGE, unit_duration(time_to_judge).text,
                    steps->count ? unit_count((int64_t)steps->count).text : "none", unit_duration(use.longest_ns).text);
}
