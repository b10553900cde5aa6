#include "tools/diagnose/speed.h"

#include "tools/analysis/window.h"

#include <stdio.h>

enum {
    PERCENT_THAT_MATTERS = 3,
    PERCENT_FLOOR = 10,
    FEWEST_STEPS = 3,
};

static const int64_t least_saving = 100 * MILLISECOND;

int64_t inquiry_working_time(const struct inquiry *inquiry) {
    struct interval read = window_interval(inquiry->process);
    return read.end_ns - (inquiry->work && !inquiry->dropped_work ? inquiry->first_work_ns : read.start_ns);
}

bool saving_matters(const struct process *process, int64_t working_ns, int64_t saving_ns) {
    return (saving_ns >= least_saving || process_is_imported(process)) &&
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

const struct account *inquiry_account(const struct inquiry *inquiry) {
    const struct account *account = &inquiry->pass->result->account;
    const struct process *process = inquiry->process;
    bool is_enough = account->steady_steps >= FEWEST_STEPS || process_is_imported(process);
    return is_enough && account->kept_ns && process->file.header.lost_activities <= inquiry->work / 100 &&
                   !process_may_lack_between(process, CALLS_WORK | CALLS_WAITS, account->when.start_ns,
                                             account->when.end_ns)
               ? account
               : NULL;
}

/* What the size cap dropped is taken to have gone as the rest did. */
struct finding *inquiry_report_loss(struct inquiry *inquiry, enum finding_kind kind, int64_t lost_ns) {
    const struct account *account = &inquiry->pass->result->account;
    double all_steps = account->steady_steps ? (double)account->steps / (double)account->steady_steps : 1;
    int64_t saving_ns =
        time_clamp((__int128)((double)lost_ns * all_steps * (double)account->steady_ns / (double)account->kept_ns));
    bool matters = lost_ns >= account->kept_ns / 100 * PERCENT_FLOOR &&
                   (saving_ns >= least_saving || process_is_imported(inquiry->process));
    return matters && lost_ns > 0 ? findings_add_saving(inquiry->findings, kind, inquiry->process, saving_ns) : NULL;
}

void finding_add_step_time(struct finding *finding, const struct account *account, int64_t lost_ns) {
    int64_t step_ns = account->steady_ns / (int64_t)(account->steady_steps ? account->steady_steps : 1);
    finding_evidence(finding, "%s takes %s%s, of which that is %s.", account->steps ? "A step" : "The recorded work",
                     unit_duration(step_ns).text, account->steps > 1 ? " on average" : "",
                     unit_duration(time_clamp((__int128)step_ns * lost_ns / account->kept_ns)).text);
}

bool machine_was_busy(const struct account *account) {
    return account_time(account, PART_DESCHEDULED) > interval_length(account->when) / 100 * PERCENT_THAT_MATTERS;
}

struct phrase share_of_steps(const struct account *account, int64_t lost_ns) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s of the %s", unit_share(lost_ns, account->kept_ns).text,
             account->steps ? "steps' time" : "recording");
    return phrase;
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
