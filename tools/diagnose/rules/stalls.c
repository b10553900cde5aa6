/* Readings of the account of time: each part that the host keeps the device idle for, if it costs enough. */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"
#include "tools/frameworks/activity.h"

enum {
    FEWEST_LAUNCHES = 5, /* in a step, outside a framework */
    LINES_NAMED = 3,
};

/* A busy machine holds a thread up for less. */
static const int64_t certain_stall = 150 * MILLISECOND, least_launch_saving = 500 * MILLISECOND;

static void advise(const struct inquiry *inquiry, struct finding *finding, struct loss loss, enum advice advice) {
    finding_advice(finding, "%s", inquiry_advice(inquiry, loss.top->stack, advice));
}

/* A line with a comprehension or a lambda has several sites. */
static bool is_at_line_of(const struct time_entry *entry, const struct time_entry *other) {
    return entry->site && other->site && !strcmp(entry->site->label, other->site->label);
}

static void name_lines(struct finding *finding, const struct account *account, struct loss loss) {
    const struct time_entry *top = loss.top, *last = top;
    if (top->circumstances & UNSAMPLED && top->site)
        finding_evidence(finding, "The work that ends the gap is submitted%s.", at_site(top->site).text);
    else if (top->stack && top->stack->frame != top->site && top->stack->frame->line)
        finding_evidence(finding, "Python was most often in %s%s.", or_unknown(top->stack->frame->function),
                         at_site(top->stack->frame).text);
    for (int named = 1; last && named < LINES_NAMED; named++) {
        const struct time_entry *next = NULL;
        for (size_t i = 0; i < account->entries.count; i++) {
            const struct time_entry *entry = account->entries.items[i];
            if (entry->part == top->part && !is_at_line_of(entry, top) && !is_at_line_of(entry, last) && entry->site &&
                entry->lost_ns < last->lost_ns && entry->lost_ns > (next ? next->lost_ns : loss.ns / 10))
                next = entry;
        }
        if ((last = next))
            finding_evidence(finding, "%s of it is%s.", unit_share(next->lost_ns, loss.ns).text,
                             at_site(next->site).text);
    }
}

/* A busy machine stretches all of the host's work alike, so less of that is also less waiting for a core. */
static int64_t with_its_delays(const struct account *account, int64_t saving_ns) {
    double running_ns = 0, delayed_ns = 0;
    for (size_t i = 0; i < account->entries.count; i++) {
        const struct time_entry *entry = account->entries.items[i];
        if (entry_is_idle(entry))
            *(entry->part == PART_DESCHEDULED ? &delayed_ns : &running_ns) += (double)entry->lost_ns;
    }
    return running_ns > 0 ? time_clamp((__int128)((double)saving_ns * (1 + delayed_ns / running_ns))) : saving_ns;
}

/* NULL unless it matters. One stall alone may be an accident, or the end of an epoch, unless it is long. */
static struct finding *report(struct inquiry *inquiry, enum finding_kind kind, struct loss loss, const char *doing) {
    const struct account *account = &inquiry->pass->result->account;
    bool is_start_up = !account->steps && (kind == FINDING_ALLOCATION_STALL || kind == FINDING_REPEATED_AUTOTUNE);
    bool is_habit = loss.times > 1 || loss.ns >= SECOND || process_is_imported(inquiry->process);
    struct finding *finding = loss.top && is_habit && !is_start_up ? inquiry_report_loss(inquiry, kind, loss.ns) : NULL;
    if (!finding)
        return NULL;
    if (kind != FINDING_CPU_STARVED)
        finding->saving_ns = with_its_delays(account, finding->saving_ns);
    finding->site = loss.top->site;
    finding_title(finding, "The GPU idles for %s while %s%s.", share_of_steps(account, loss.ns).text, doing,
                  at_site(loss.top->circumstances & UNSAMPLED ? NULL : finding->site).text);
    finding_add_step_time(finding, account, loss.ns);
    if (loss.times * 2 < account->steady_steps)
        finding_evidence(finding, "That comes from %s stall%s of about %s.", unit_count((int64_t)loss.times).text,
                         plural(loss.times), unit_duration(loss.top->lost_ns / (int64_t)loss.top->times).text);
    name_lines(finding, account, loss);
    return finding;
}

static void look_at_named_parts(struct inquiry *inquiry, const struct account *account) {
    struct loss loss = account_loss(account, PART_INPUT, 0, 0);
    struct finding *finding = report(inquiry, FINDING_INPUT_STARVED, loss, "the host gets the next batch");
    if (finding)
        advise(inquiry, finding, loss, ADVICE_LOAD_IN_PARALLEL);
    loss = account_loss(account, PART_CHECKPOINT, 0, 0);
    if ((finding = report(inquiry, FINDING_CHECKPOINT_STALL, loss, "the host saves checkpoints")))
        advise(inquiry, finding, loss, ADVICE_SAVE_LESS);
    loss = account_loss(account, PART_ALLOCATING, 0, 0);
    bool is_for_handles = loss.top && loss.top->circumstances & FOR_HANDLE;
    if ((finding = report(inquiry, FINDING_ALLOCATION_STALL, loss,
                          is_for_handles ? "the host creates and destroys handles or streams"
                                         : "the host allocates and frees memory")))
        advise(inquiry, finding, loss, is_for_handles ? ADVICE_KEEP_HANDLES : ADVICE_ALLOCATE_LESS);
    loss = account_loss(account, PART_COLLECTING, 0, 0);
    if ((finding = report(inquiry, FINDING_GARBAGE_COLLECTION, loss, "Python collects garbage"))) {
        finding_evidence(finding,
                         "A full collection goes through every object. The line that sets it off is not at fault.");
        finding_advice(finding,
                       "Call gc.collect() and then gc.freeze() once the data and the model are loaded. Or call "
                       "gc.disable(), and gc.collect() only every few hundred steps, on all ranks at once.");
    }
}

/* The rule on searches knows more, but only of those that come back in many steps. */
static void look_at_compiling(struct inquiry *inquiry, const struct account *account) {
    struct loss loss = account_loss(account, PART_COMPILING, 0, 0);
    struct finding *known = inquiry_find(inquiry, FINDING_REPEATED_AUTOTUNE), *finding;
    if (known)
        known->saving_ns = loss.ns > known->saving_ns ? loss.ns : known->saving_ns;
    else if (!inquiry_has(inquiry, FINDING_JIT_COMPILE) &&
             (finding = report(inquiry, FINDING_REPEATED_AUTOTUNE, loss,
                               "the host compiles or plans again after the warm-up")))
        advise(inquiry, finding, loss, ADVICE_STOP_COMPILING);
}

static void look_at_round_trips(struct inquiry *inquiry, const struct account *account) {
    struct finding *finding =
        report(inquiry, FINDING_CPU_ROUND_TRIP, account_loss(account, PART_HOST, IN_ROUND_TRIP, 0),
               "a part of the step runs on the CPU");
    if (!finding)
        return;
    finding_evidence(finding, "Data goes to the host and back, with no work for the device between the two copies.");
    finding_advice(finding, "Do that operation on the GPU. If its library has no GPU kernel for it, use another "
                            "operation, type or mode that has one.");
}

/* Without a line of Python, a gap is known for the program's own only if an upload ends it or it is long. */
static void look_at_other_work(struct inquiry *inquiry, const struct account *account) {
    struct loss loss = account_loss(account, PART_HOST, 0, IN_ROUND_TRIP);
    if (!loss.top || stack_is_awaiting_request(loss.top->stack) || inquiry_has(inquiry, FINDING_GPU_IDLE))
        return;
    /* A pool that is full goes on trying for some seconds. */
    if (inquiry_has(inquiry, FINDING_OUT_OF_MEMORY) && inquiry_process_failed(inquiry))
        return;
    bool is_seen = !(loss.top->circumstances & UNSAMPLED), uploads = loss.top->circumstances & BEFORE_UPLOAD;
    bool is_in_most_steps = account->steady_steps && loss.times * 2 >= account->steady_steps;
    bool is_short = loss.top->lost_ns / (int64_t)loss.top->times < certain_stall;
    if (is_short && !(uploads && is_in_most_steps) && (!is_seen || (!is_in_most_steps && machine_was_busy(account))))
        return;
    bool is_input = is_in_most_steps && (uploads || (is_seen && loss.top->circumstances & BEFORE_STEP));
    struct finding *finding = report(inquiry, is_input ? FINDING_INPUT_STARVED : FINDING_HOST_STALL, loss,
                                     is_seen   ? "the host is busy"
                                     : uploads ? "the host prepares its next work"
                                               : "the host makes no GPU call");
    if (!finding)
        return;
    finding_advice(finding, "Make %s cheaper, run it less often, or move it to another thread or to the GPU.%s",
                   is_seen ? "that line" : "what the host does then",
                   is_input && uploads ? " If it prepares the input:" : "");
    if (is_input && uploads)
        advise(inquiry, finding, loss, ADVICE_LOAD_IN_PARALLEL);
}

static void look_at_launching(struct inquiry *inquiry, const struct account *account) {
    const struct steps *steps = &inquiry->pass->result->steps;
    struct loss loss = account_loss(account, PART_LAUNCHING, 0, 0);
    int64_t launches = steps->typical.figures[STEP_LAUNCHES], saving_ns = loss.ns / 4 * 3;
    /* In a framework, so few may be one of many like layers, which nothing tells from steps. */
    int64_t fewest = framework_of_process(inquiry->process) ? 1 : FEWEST_LAUNCHES;
    if (!loss.top || (steps->count && (launches < fewest || steps_wait_between_launches(steps))) ||
        (saving_ns + account_loss(account, PART_DESCHEDULED, 0, 0).ns < least_launch_saving &&
         !process_is_imported(inquiry->process)))
        return;
    struct finding *finding = inquiry_report_loss(inquiry, FINDING_LAUNCH_BOUND, saving_ns);
    if (!finding)
        return;
    finding->saving_ns = with_its_delays(account, finding->saving_ns);
    finding->site = loss.top->site;
    finding_title(finding, "The GPU idles for %s, between kernels that are quicker to run than to launch.",
                  share_of_steps(account, loss.ns).text);
    if (steps->count)
        finding_evidence(
            finding, "A step takes %s and has %s kernels. Each takes the device %s, and the host %s.",
            unit_duration(steps->typical.figures[STEP_DURATION]).text, unit_count(launches).text,
            unit_duration(steps->typical.figures[STEP_WORKING] / launches).text,
            unit_duration((steps->typical.figures[STEP_HOST] - steps->typical.figures[STEP_AWAY]) / launches).text);
    else
        finding_add_step_time(finding, account, loss.ns);
    if (finding->site)
        finding_evidence(finding, "%s of that is before the kernels%s.", unit_share(loss.top->lost_ns, loss.ns).text,
                         at_site(finding->site).text);
    advise(inquiry, finding, loss, ADVICE_LAUNCH_LESS);
    finding_advice(finding, "Or use a larger batch, which the device has time for.");
}

/* It is no fault of the program's, and so only a note. Less of it gets a word in the closing line. */
static void look_at_delays(struct inquiry *inquiry, const struct account *account) {
    struct loss loss = account_loss(account, PART_DESCHEDULED, 0, 0);
    struct finding *finding =
        loss.ns >= account->kept_ns / 3
            ? report(inquiry, FINDING_CPU_STARVED, loss, "the program is ready to run, but has no CPU core")
            : NULL;
    if (!finding)
        return;
    finding->severity = SEVERITY_NOTE;
    finding_evidence(finding, "The machine is busy, or the job's cgroup throttles it. No line is at fault.");
    finding_advice(finding,
                   "Give the job more cores or a higher CPU limit, or run fewer threads and loader workers, as "
                   "with OMP_NUM_THREADS=1. To see who has the cores, and whether it is throttled:");
    finding_command(finding, "top -bn1 | head -20; grep throttled /sys/fs/cgroup/cpu.stat");
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    const struct account *account = inquiry_account(inquiry);
    (void)state, (void)run_state;
    if (!account)
        return;
    look_at_named_parts(inquiry, account);
    look_at_compiling(inquiry, account);
    look_at_round_trips(inquiry, account);
    look_at_other_work(inquiry, account);
    look_at_launching(inquiry, account);
    look_at_delays(inquiry, account);
}

const struct rule stalls_rule = {.conclude = conclude};
