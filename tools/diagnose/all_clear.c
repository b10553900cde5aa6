#include "tools/diagnose/all_clear.h"

#include "tools/analysis/step_window.h"
#include "tools/diagnose/speed.h"
#include "tools/views/time_view.h"

enum {
    STEPS_TO_JUDGE = 16,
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

static void add_idle_share(struct text *text, const struct use *use, const struct analysis *analysis) {
    if (!use->timed_devices) {
        text_add(text, " No device times were recorded, so the idle share is unknown.");
        return;
    }
    bool is_one = use->timed_devices == 1;
    text_format(text, " The %s idle for %s%s of the time from %s first work to %s last.",
                is_one ? "device was" : "devices were", use->is_exact ? "" : "about ",
                unit_share(use->span_ns - use->busy_ns, use->span_ns).text, is_one ? "its" : "their",
                is_one ? "its" : "their");
    struct time_rows rows = time_rows_of_job(analysis);
    if (rows.all.count) {
        text_add(text, rows.steps ? " The steps' time went to " : " That time went to ");
        time_add_brief(text, &rows);
        text_add_char(text, '.');
    }
    free(rows.all.items);
}

static void add_busy_machine(struct text *text, const struct analysis *analysis) {
    for (size_t i = 0; i < analysis->processes.count; i++) {
        const struct account *account = &analysis->processes.items[i].account;
        if (account->steps && machine_was_busy(account)) {
            text_format(
                text,
                " The machine was busy: for %s of the steps' time the GPU idled while the program had no CPU core.",
                unit_share(account_time(account, PART_DESCHEDULED), interval_length(account->when)).text);
            return;
        }
    }
}

void all_clear_add_text(struct text *text, const struct findings *findings, const struct analysis *analysis) {
    const struct process_analysis *stepping = analysis_stepping_process(analysis);
    const struct steps *steps = stepping ? &stepping->steps : &(struct steps){0};
    struct use use = add_up(analysis);
    add_busy_machine(text, analysis);
    if (!use.devices || findings_count(findings, SEVERITY_NOTE) < findings->all.count)
        return;
    add_idle_share(text, &use, analysis);
    if (process_is_imported(analysis->run->processes.items[0]))
        text_add(text,
                 steps->count ? "" : " The recording has no steps, so loading code and allocating count as start-up.");
    else if (use.longest_ns < time_to_judge || steps->count < STEPS_TO_JUDGE)
        text_format(text,
                    " The run is too short to judge its speed or the growth of its memory: that takes %d steps and %s "
                    "of GPU work, and it has %s in %s.",
                    STEPS_TO_JUDGE, unit_duration(time_to_judge).text,
                    steps->count ? unit_count((int64_t)steps->count).text : "none", unit_duration(use.longest_ns).text);
}
