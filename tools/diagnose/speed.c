#include "tools/diagnose/speed.h"

#include "tools/analysis/window.h"

#include <stdio.h>

enum {
    PERCENT_THAT_MATTERS = 3,
    PERCENT_WAITING_AHEAD = 20,
};

int64_t inquiry_working_time(const struct inquiry *inquiry) {
    struct interval read = window_interval(inquiry->process);
    return read.end_ns - (inquiry->work && !inquiry->dropped_work ? inquiry->first_work_ns : read.start_ns);
}

bool saving_matters(const struct process *process, int64_t working_ns, int64_t saving_ns) {
    return (saving_ns >= 100 * MILLISECOND || process_is_imported(process)) &&
           saving_ns >= working_ns / 100 * PERCENT_THAT_MATTERS;
}

struct finding *findings_add_saving(struct findings *findings, enum finding_kind kind, const struct process *process,
                                    int64_t saving_ns) {
    struct finding *finding = findings_add(findings, kind, SEVERITY_WARNING, process);
    finding->saving_ns = saving_ns;
    return finding;
}

const struct steps *inquiry_steps(const struct inquiry *inquiry, uint64_t fewest) {
    const struct steps *steps = &inquiry->pass->result->steps;
    if (steps->rows.count < fewest)
        return NULL;
    struct interval when = steps->typical.when;
    return process_may_lack_between(inquiry->process, CALLS_WORK | CALLS_WAITS, when.start_ns, when.end_ns) ? NULL
                                                                                                            : steps;
}

const struct steps *inquiry_timed_steps(const struct inquiry *inquiry, uint64_t fewest) {
    const struct steps *steps = inquiry_steps(inquiry, fewest);
    return steps && steps->source && steps->typical.figures[STEP_DEVICE] &&
                   inquiry->process->file.header.lost_activities <= inquiry->work / 100
               ? steps
               : NULL;
}

int64_t step_idle_ns(const struct step *step) {
    const int64_t *figures = step->figures;
    bool is_host_ahead = figures[STEP_WAIT] >= figures[STEP_DURATION] / 100 * PERCENT_WAITING_AHEAD;
    int64_t idle_ns = figures[STEP_DURATION] - figures[is_host_ahead ? STEP_BUSY : STEP_WORKING];
    return idle_ns > 0 ? idle_ns : 0;
}

struct phrase in_layer(const struct model_layer *layer) {
    struct phrase phrase = {""};
    if (layer)
        snprintf(phrase.text, sizeof phrase.text, ", in %.150s", layer->label);
    return phrase;
}

struct phrase at_site(const struct site *site) {
    struct phrase phrase = {""};
    if (site)
        snprintf(phrase.text, sizeof phrase.text, " at %s", site->label);
    return phrase;
}

void site_tally_add(struct site_tally *tally, const struct site *site, uint64_t amount) {
    if (!site)
        return;
    uint64_t *sum = map_get(&tally->sums, (uintptr_t)site);
    if (!sum)
        map_put(&tally->sums, (uintptr_t)site, sum = allocate(sizeof *sum));
    if ((*sum += amount) > tally->top_amount) {
        tally->top = site;
        tally->top_amount = *sum;
    }
}

const struct site *site_tally_finish(struct site_tally *tally) {
    map_free(&tally->sums, free);
    return tally->top;
}

/* A note holds until the device's next one. Gives the throttled one that holds longest, if such fill half the time. */
static const struct note *find_throttled(const struct process *process, int device, struct interval when) {
    const struct note *current = NULL, *longest = NULL;
    int64_t total_ns = 0, longest_ns = 0;
    for (size_t at = 0;;) {
        const struct note *next = catalog_next(&process->catalog, NOTE(card), &at);
        if (next && note_number(next, FIELD(card, device), -1) != device)
            continue;
        if (current && note_text(current, FIELD(card, throttled))) {
            struct interval held = {process_time(process, current->ticks),
                                    next ? process_time(process, next->ticks) : INT64_MAX};
            int64_t length = interval_length(interval_overlap(held, when));
            total_ns = time_clamp((__int128)total_ns + length);
            longest = length > longest_ns ? current : longest;
            longest_ns = length > longest_ns ? length : longest_ns;
        }
        if (!(current = next))
            return total_ns >= interval_length(when) / 2 ? longest : NULL;
    }
}

struct throttling throttling_during(const struct inquiry *inquiry, struct interval when) {
    const struct devices *devices = &inquiry->pass->result->devices;
    struct throttling result = {.clock_mhz = -1};
    const struct note *note = NULL;
    for (size_t i = 0; !note && i < devices->all.count; i++)
        if (devices->all.items[i]->work)
            note = find_throttled(inquiry->process, devices->all.items[i]->index, when);
    if (!note)
        return result;
    const char *reasons = note_text(note, FIELD(card, throttled));
    bool is_hot = strstr(reasons, "heat"), lacks_power = strstr(reasons, "power");
    int64_t most_mhz = note_number(note, FIELD(card, max_clock_mhz), -1),
            celsius = note_number(note, FIELD(card, celsius), -1);
    struct text why = {0};
    result.clock_mhz = note_number(note, FIELD(card, clock_mhz), -1);
    text_add(&why, is_hot ? "heat" : lacks_power ? "its power limit" : "a hardware slowdown");
    if (is_hot && celsius > 0)
        text_format(&why, " (%lld °C)", (long long)celsius);
    if (result.clock_mhz > 0 && most_mhz > 0)
        text_format(&why, ", at %lld of %lld MHz", (long long)result.clock_mhz, (long long)most_mhz);
    snprintf(result.why, sizeof result.why, "%s", text_string(&why));
    text_free(&why);
    result.advice = is_hot        ? "Check the card's fans and airflow, or move the job to another card:"
                    : lacks_power ? "Compare the card's power limit with its default, which nvidia-smi -pl restores:"
                                  : "Check the card's power cables and cooling, or move the job to another card:";
    return result;
}
