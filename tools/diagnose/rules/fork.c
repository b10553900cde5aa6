/* fork-after-init: CUDA does not survive a fork. */
#include "tools/diagnose/rule.h"

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    (void)state, (void)run_state;
    const struct note *identity = inquiry->process->identity;
    if (!note_number(identity, FIELD(process, parent_initialised), 0))
        return;
    struct failure *failure = failures_find(&inquiry->failures, SYMPTOM_NOT_INITIALISED);
    if (!failure && !(failure = failures_find(&inquiry->failures, SYMPTOM_VAGUE)))
        return;
    /* A worker that only drops what it inherited gets the status too, and is none the worse for it. */
    bool only_cleaned_up = !inquiry_process_failed(inquiry);
    /* One that hands its error to its parent ends well itself, and may have got no further than asking for its device.
     */
    const struct process *parent = inquiry->process->parent;
    bool parent_failed = parent && parent->file.header.ending == ENDING_EXIT && parent->file.header.ending_code;
    for (size_t i = 0; i < inquiry->failures.all.count; i++) {
        const struct signature *signature = inquiry->failures.all.items[i]->function->signature;
        only_cleaned_up &= signature->role == ROLE_DESTROY || (signature->traits & TRAIT_BOOKKEEPING && !parent_failed);
        inquiry->failures.all.items[i]->is_explained = true;
    }
    struct finding *finding =
        inquiry_report(inquiry, FINDING_FORK_AFTER_INIT, only_cleaned_up ? SEVERITY_NOTE : SEVERITY_ERROR);
    finding_title(finding, "A child process cannot use CUDA, because its parent initialised CUDA before the fork.");
    finding_evidence(finding, "Process %u was forked from process %s.", inquiry->process->pid,
                     or_unknown(note_digits(identity, FIELD(process, ppid))));
    finding_cite(finding, failure);
    finding_advice(finding, "Start workers afresh: in Python, multiprocessing.set_start_method(\"spawn\").");
    inquiry_advise(inquiry, finding, ADVICE_FORK_EARLY);
    if (inquiry_advice(inquiry, NULL, ADVICE_FORK_EARLY_COMMAND))
        finding_command(finding, "%s", inquiry_advice(inquiry, NULL, ADVICE_FORK_EARLY_COMMAND));
}

const struct rule fork_rule = {.conclude = conclude};
