/*
 * communication-bound: collectives that no computing hides.
 *
 * A collective's kernel lasts from when this rank comes to it until the data has moved, so it holds the wait for the
 * last rank too. The quickest of the calls of one size waited least, and is taken for the time of the transfer. Where
 * that is most of all their time the link is slow, and otherwise ranks come late.
 */
#include "tools/diagnose/rule.h"
#include "tools/diagnose/speed.h"

struct run_state {
    struct finding *least; /* of the rank that loses least, since the others also wait for that one */
    bool has_rank_without, is_disturbed, is_late;
};

static int64_t lost_in_transfers(const struct account *account) {
    __int128 ns = 0;
    for (size_t i = 0; i < account->entries.count; i++) {
        const struct time_entry *entry = account->entries.items[i];
        if (entry->part == PART_COMMUNICATION && entry->work_ns)
            ns += (__int128)((double)entry->lost_ns * (double)entry->shortest_ns * (double)entry->pieces /
                             (double)entry->work_ns);
    }
    return time_clamp(ns);
}

static void describe_costliest(struct finding *finding, const struct time_entry *top) {
    if (entry_bandwidth(top) < 0)
        return;
    finding_evidence(finding, "The costliest is %s of %s. It takes %s on average and %s at best, which is %.3g GB/s.",
                     top->op->shape.kind, unit_bytes(top->op->shape.tensor_bytes).text,
                     unit_duration(top->work_ns / (int64_t)top->pieces).text, unit_duration(top->shortest_ns).text,
                     entry_bandwidth(top) / 1e9);
}

static void advise(const struct inquiry *inquiry, struct finding *finding, bool is_late) {
    if (is_late) {
        finding_advice(finding, "Give every rank as much work in each step, such as batches of as many tokens. To see "
                                "what the others do meanwhile, run `gputrace time` on the traces of all ranks.");
        return;
    }
    inquiry_advise(inquiry, finding, ADVICE_COMMUNICATE_LESS);
    finding_advice(finding, "If that rate is far below the link's, NCCL may have fallen back to sockets or shared "
                            "memory. Run with NCCL_DEBUG=INFO, and compare with:");
    finding_command(finding, "nvidia-smi topo -m");
}

static void conclude(void *state, struct inquiry *inquiry, void *run_state) {
    struct run_state *run = run_state;
    const struct account *account = inquiry_account(inquiry);
    (void)state;
    if (!account)
        return;
    struct loss loss = account_loss(account, PART_COMMUNICATION, 0, 0);
    int64_t transfers_ns = lost_in_transfers(account);
    bool is_late = transfers_ns < loss.ns / 2;
    struct finding *finding = loss.top ? inquiry_report_loss(inquiry, FINDING_COMMUNICATION_BOUND, loss.ns) : NULL;
    run->is_disturbed |= machine_was_busy(account);
    run->has_rank_without |= !finding && account_time(account, PART_COMMUNICATION);
    if (!finding)
        return;
    finding->site = loss.top->site;
    finding_title(finding, "Collectives that nothing hides take %s, %s.", share_of_steps(account, loss.ns).text,
                  is_late ? "likely most of it in waiting for other ranks" : "most of it in moving the data");
    finding_evidence(finding, "They cost %s. At the pace of the quickest call of each size they would cost %s.",
                     unit_duration(loss.ns).text, unit_duration(transfers_ns).text);
    describe_costliest(finding, loss.top);
    advise(inquiry, finding, is_late);
    struct finding *dropped = run->least && run->least->saving_ns <= finding->saving_ns ? finding : run->least;
    if (dropped)
        dropped->is_withdrawn = true;
    if (dropped != finding) {
        run->least = finding;
        run->is_late = is_late;
    }
}

/* If one rank hardly waits, the others wait for it, and its own findings say why. */
static void conclude_run(void *run_state, const struct analysis *analysis, struct findings *findings) {
    const struct run_state *run = run_state;
    (void)analysis, (void)findings;
    if (run->least)
        run->least->is_withdrawn |= run->has_rank_without || (run->is_late && run->is_disturbed);
}

const struct rule communication_rule = {
    .run_state_size = sizeof(struct run_state), .conclude = conclude, .conclude_run = conclude_run};
