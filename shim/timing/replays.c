#include "shim/timing/replays.h"

enum {
    MOST_LAUNCHES = 4096, /* whose records have not come */
    MOST_GRAPHS = 4096,
};

static struct launch {
    uint64_t executable;
    uint32_t correlation;
    bool is_taken;
    struct submission submission;
} launches[MOST_LAUNCHES];

static struct graph {
    uint32_t id, run;
    uint64_t executable, first_node;
    struct submission submission; /* of the launch whose records are coming */
    bool had_right_id;            /* that launch */
} graphs[MOST_GRAPHS];

static uint64_t launch_count, oldest;
static uint32_t run = 1;
static bool has_wrong_ids, has_been_disabled;

MAY_RACE void replays_add_launch(uint64_t executable, uint32_t correlation, struct submission submission) {
    launches[FETCH_ADD(launch_count, 1) % MOST_LAUNCHES] = (struct launch){executable, correlation, false, submission};
}

MAY_RACE void replays_begin_run(bool are_ids_wrong, bool has_records_to_come) {
    has_wrong_ids = are_ids_wrong;
    has_been_disabled = true;
    /* Those still need their launches, and would take later ones. */
    if (has_records_to_come)
        return;
    oldest = LOAD(launch_count);
    run++;
}

/* How well a launch fits: best if the id says so, and 0 if it is another graph's. */
static int fit_of(const struct launch *launch, const struct graph *graph, uint32_t correlation) {
    if (launch->is_taken || (graph->executable && graph->executable != launch->executable))
        return 0;
    if (launch->correlation == correlation)
        return 2;
    if (!has_wrong_ids)
        return 0;
    for (const struct graph *other = graphs; !graph->executable && other < graphs + MOST_GRAPHS; other++)
        if (other->executable == launch->executable && other->run == run)
            return 0;
    return 1;
}

static struct launch *take_launch(const struct graph *graph, uint32_t correlation) {
    uint64_t end = LOAD(launch_count);
    struct launch *best = NULL;
    while (oldest < end && (end - oldest > MOST_LAUNCHES || launches[oldest % MOST_LAUNCHES].is_taken))
        oldest++;
    for (uint64_t i = oldest; i < end; i++) {
        struct launch *launch = &launches[i % MOST_LAUNCHES];
        int fit = best && launch->correlation != correlation ? 0 : fit_of(launch, graph, correlation);
        best = fit ? launch : best;
        if (fit == 2)
            break;
    }
    if (best)
        best->is_taken = true;
    return best;
}

MAY_RACE void replays_tie(struct record *record) {
    struct graph *graph = &graphs[record->graph_id % MOST_GRAPHS];
    /* Its call was under way when CUPTI was enabled again, and so has an estimate. */
    record->submission.is_ignored |= !record->is_tied && has_been_disabled;
    if (!record->node || (has_been_disabled && !has_wrong_ids))
        return;
    if (graph->id != record->graph_id)
        *graph = (struct graph){.id = record->graph_id};
    if (graph->run != run || graph->first_node == record->node) {
        const struct launch *launch = take_launch(graph, record->correlation);
        /* It was launched before CUPTI was enabled, or its first node lies in a loop. */
        if (!launch && graph->run != run && has_wrong_ids) {
            record->submission = (struct submission){.is_ignored = true};
            return;
        }
        if (launch)
            *graph = (struct graph){record->graph_id,   run,
                                    launch->executable, record->node,
                                    launch->submission, launch->correlation == record->correlation};
    }
    /* Records need not come in order, so an id that works says more. */
    if (!has_wrong_ids || (graph->had_right_id && record->is_tied))
        return;
    record->submission = graph->submission;
    if (record->activity.work == ACTIVITY_KERNEL)
        record->activity.seen = LAUNCH_UNSEEN;
}
