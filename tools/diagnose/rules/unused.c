/* gpu-unused: the outcome of a run in which no work reached a GPU, with its cause. */
#include "tools/diagnose/rule.h"

struct run_state {
    bool did_work, tried, is_uncertain, is_running, was_paused, failed;
    struct map ended_well; /* the processes that neither failed nor are ranks */
};

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    struct run_state *run = run_state;
    const struct process *process = inquiry->process;
    (void)state;
    run->did_work |= inquiry_did_work(inquiry);
    run->tried |= inquiry->pass->result->counts.calls > 0;
    run->is_uncertain |= process_may_lack(process, CALLS_WORK);
    run->was_paused |= process->was_paused;
    run->failed |= inquiry_process_failed(inquiry) || process->state == PROCESS_SIGNALLED;
    run->is_running |= process->state == PROCESS_RUNNING;
    if (!inquiry_process_failed(inquiry) && !inquiry_did_work(inquiry) && process->rank == NO_RANK)
        map_put(&run->ended_well, (uintptr_t)process, run);
}

/* A helper that looks for a GPU in vain does no harm while another process of the run has one. */
static void excuse_helpers(const struct run_state *run, struct findings *findings) {
    for (size_t i = 0; i < findings->all.count; i++) {
        struct finding *finding = findings->all.items[i];
        if (finding_can_block_gpu(finding) && finding->kind != FINDING_FORK_AFTER_INIT &&
            map_get(&run->ended_well, (uintptr_t)finding->process)) {
            finding->severity = SEVERITY_NOTE;
            finding_evidence(finding, "Another process of the run did use a GPU.");
        }
    }
}

static void report(const struct run_state *run, struct findings *findings) {
    const struct finding *cause = NULL;
    for (size_t i = 0; i < findings->all.count; i++) {
        const struct finding *finding = findings->all.items[i];
        if (finding->severity == SEVERITY_ERROR && !finding->is_withdrawn && finding_can_block_gpu(finding) &&
            (!cause || finding->kind < cause->kind))
            cause = finding;
    }
    if (run->was_paused ||
        (!cause && (run->is_running || run->is_uncertain || findings_count(findings, SEVERITY_ERROR))))
        return;
    struct finding *finding = findings_add(findings, FINDING_GPU_UNUSED, cause ? SEVERITY_ERROR : SEVERITY_NOTE, NULL);
    finding_title(finding, "No work %s a GPU%s.", run->is_running ? "has yet reached" : "reached",
                  run->failed ? "" : ": whatever the program computed, it did on the CPU");
    if (cause) {
        finding_evidence(finding, "The cause is %s: %s", finding_id(cause), cause->title);
        finding_advice(finding, "Apply the fix for %s.", finding_id(cause));
        return;
    }
    finding_evidence(finding, run->tried ? "The program called GPU libraries, but launched and copied nothing."
                                         : "The program asked for GPU libraries, but called none.");
    finding_advice(finding, "If it should use the GPU, check that the model and the data are moved there.");
}

static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    struct run_state *run = run_state;
    (void)analysis;
    if (run->did_work)
        excuse_helpers(run, findings);
    else
        report(run, findings);
    map_free(&run->ended_well, NULL);
}

const struct rule unused_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
