/* runs-on-cpu: a program that had used the GPU goes on with compiled functions that give it nothing to do. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/symbols/layers.h"

enum {
    FEWEST_RUNS = 3
};

/* Each stretch is told of several times, and the last note has the most of it. */
static const struct note *longest_stretch(const struct process *process) {
    const struct note *note, *longest = NULL;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(on_cpu), &at));)
        if (!longest || note_number(note, FIELD(on_cpu, ns), 0) > note_number(longest, FIELD(on_cpu, ns), 0))
            longest = note;
    return longest;
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct process *process = inquiry->process;
    const struct note *note = longest_stretch(process);
    (void)state, (void)run_state;
    if (!note || !inquiry_did_work(inquiry))
        return;
    int64_t ns = note_number(note, FIELD(on_cpu, ns), 0), runs = note_number(note, FIELD(on_cpu, runs), 0);
    int64_t since_ns = process_time(process, (uint64_t)note_number(note, FIELD(on_cpu, since_ticks), 0));
    uint32_t site = (uint32_t)note_number(note, FIELD(on_cpu, site), 0);
    /* However long it had trained, it is a fault if it lasts to the end. */
    int64_t whole_ns =
        process->end_ns - (since_ns + 2 * (process_time(process, note->ticks) - since_ns) >= process->end_ns
                               ? since_ns
                               : inquiry->first_work_ns);
    if (runs < FEWEST_RUNS || ns < 2 * SECOND || ns < whole_ns / 4)
        return;
    const struct stack *stack = sites_stack(&process->catalog, site);
    const struct model_layer *function = sites_variant(&process->catalog, site).layer;
    struct finding *finding = inquiry_report(inquiry, FINDING_RUNS_ON_CPU, SEVERITY_WARNING);
    finding->time_ns = since_ns;
    finding->site = stack_site(stack);
    finding_title(finding, "From %s s on, %s runs on the CPU, though the program has a GPU.", unit_time(since_ns).text,
                  function ? function->label : "the model");
    finding_evidence(finding, "At least %s calls in a row took %s, and launched no kernel.", unit_count(runs).text,
                     unit_duration(ns).text);
    finding_advice(finding, "%s", inquiry_advice(inquiry, stack, ADVICE_PLACE_ON_GPU));
}

const struct rule on_cpu_rule = {.conclude = conclude};
