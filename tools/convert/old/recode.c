#include "tools/convert/old/recode.h"

#include "tools/convert/old/progress.h"
#include "tools/convert/writer/draft.h"

struct lane_output {
    struct draft draft;
    enum slot_kind stream;
    bool is_open;
    uint64_t next_id; /* that a reader would give the next call, or UINT64_MAX */
    struct block_origin end;
};

struct recoder {
    struct snapshot *snapshot;
    struct writer *writer;
    struct old_kinds *kinds;
    struct walk *walk;
    struct lane_output *lanes;
    uint64_t recorded[OLD_LANE_COUNTERS];
};

static struct span rest_of(struct event event) {
    return (struct span){(const char *)event.payload, (size_t)(event.end - event.payload)};
}

static void copy_event(struct draft *draft, const struct event *event) {
    draft_add_event(draft, event->tag, event->ticks, NULL, 0, rest_of(*event));
}

static void write_draft(struct recoder *recoder, struct draft *draft, enum slot_kind stream) {
    snapshot_damage(recoder->snapshot)->over_limits |= !draft_write(draft, recoder->writer, stream);
}

static void change_block(struct recoder *recoder, struct lane_output *lane, const struct walk_step *step) {
    if (lane->is_open)
        write_draft(recoder, &lane->draft, lane->stream);
    draft_free(&lane->draft);
    lane->is_open = step->sort == STEP_NEW_BLOCK;
    lane->stream = step->is_in_head ? SLOT_HEAD : SLOT_RING;
    lane->next_id = UINT64_MAX;
    lane->end = step->origin;
    draft_start(&lane->draft, step->origin);
    if (!recoder->snapshot->lanes.items[step->lane]->is_carried)
        return;
    draft_add_number(&lane->draft, EVENT_PAUSED, step->origin.ticks, true);
    if (lane->is_open)
        return;
    /* A lane's last serial is taken for the number of its calls, and the threads' lanes have counted these. */
    lane->draft.header.origin.serial = 0;
    write_draft(recoder, &lane->draft, lane->stream);
    draft_free(&lane->draft);
}

static void add_kind(struct draft *draft, const struct old_call *call, uint64_t ticks) {
    if (call->kind)
        draft_add_number(draft, EVENT_KIND, ticks, 2 * (uint64_t)call->kind->header.number);
}

static void add_start(struct draft *draft, const struct walk_step *step, uint64_t *next_id) {
    const struct old_call *call = step->call;
    if (call->id != *next_id)
        draft_add_number(draft, EVENT_IDS, step->event.ticks, call->id);
    *next_id = call->id + 1;
    copy_event(draft, &step->event);
    add_kind(draft, call, step->event.ticks);
}

/* Format 1 has no id in it. */
static void add_restatement(struct recoder *recoder, struct draft *draft, const struct walk_step *step) {
    struct event event = step->event;
    uint64_t numbers[4];
    for (int i = 0; i < 3; i++)
        numbers[i] = event_take(&event);
    numbers[3] = recoder->snapshot->header.format == 1 ? step->call->id : event_take(&event);
    snapshot_damage(recoder->snapshot)->corrupt |=
        !draft_add_event(draft, EVENT_RESUMED, event.ticks, numbers, COUNT_OF(numbers), rest_of(event));
    add_kind(draft, step->call, event.ticks);
}

/* One of the first failures, which the cap carried forward, goes where today's cap keeps them. */
static void add_excerpt(struct recoder *recoder, const struct walk_step *step) {
    const struct old_call *old = step->call;
    const struct call *call = &old->call;
    uint64_t ticks = old->start_ticks;
    const struct old_lane *lane = map_get(&recoder->snapshot->lanes_by_number, old->own_lane_plus_one - 1);
    struct draft draft = {0};
    draft_start(&draft, (struct block_origin){.sequence = lane ? lane->sequence_after_head : 0,
                                              .ticks = ticks,
                                              .serial = old->own_serial,
                                              .lane = (uint32_t)old->own_lane_plus_one - 1,
                                              .tid = call->tid,
                                              .device = call->device});
    draft_add_number(&draft, EVENT_IDS, ticks, old->id);
    draft_add_event(&draft, EVENT_CALL + call->function->id, ticks, NULL, 0,
                    (struct span){(const char *)call->arguments.bytes, call->arguments.size});
    add_kind(&draft, old, ticks);
    draft_add_number(&draft, EVENT_SITE, ticks, call->site);
    draft_add_event(&draft, EVENT_RETURN, ticks + old->ticks, NULL, 0, rest_of(step->event));
    write_draft(recoder, &draft, SLOT_NOTES);
    draft_free(&draft);
}

static void add_activity(struct recoder *recoder, struct draft *draft, const struct walk_step *step) {
    const struct event *event = &step->event;
    struct activity_event activity = old_activity(*event);
    uint64_t numbers[offsetof(struct activity_event, piece) / sizeof(uint64_t)];
    activity.kind = recoder->kinds ? old_kinds_of_activity(recoder->kinds, &activity, step->time_ns) : 0;
    memcpy(numbers, &activity, sizeof numbers);
    draft_add_event(draft, EVENT_ACTIVITY, event->ticks, numbers, COUNT_OF(numbers), (struct span){0});
}

static void add_other(struct recoder *recoder, struct draft *draft, const struct walk_step *step) {
    struct event event = step->event;
    if (event.tag == EVENT_ACTIVITY)
        add_activity(recoder, draft, step);
    else if (event.tag == OLD_EVENT_CAPTURED)
        draft_add_event(draft, EVENT_CAPTURED, event.ticks, NULL, 0, (struct span){0});
    else if (event.tag == OLD_EVENT_ORIGIN || event.tag == OLD_EVENT_CARRIED)
        draft_add_number(draft, EVENT_SITE, event.ticks, event_take(&event));
    else if (event.tag >= EVENT_CALL ||
             (event.tag <= EVENT_UPKEEP && event.tag != EVENT_IDS && event.tag != EVENT_RESUMED))
        copy_event(draft, &event);
}

/* An old lane counted only the calls that it did not record. The times are all in the events and the rows. */
static void count_recorded(struct recoder *recoder, const struct old_call *call) {
    int index = call->call.function->counter;
    if (index >= 0 && index < OLD_LANE_COUNTERS && (!call->is_paused || is_dropped_failure(call)))
        recoder->recorded[index]++;
}

static void take_step(struct recoder *recoder, const struct walk_step *step) {
    struct lane_output *lane = &recoder->lanes[step->lane];
    if (step->sort == STEP_CALL_BEGINS && step->call->is_carried)
        walk_look_ahead(recoder->walk);
    if (recoder->kinds)
        old_kinds_follow(recoder->kinds, recoder->walk, step);
    if (step->sort == STEP_CALL_BEGINS)
        count_recorded(recoder, step->call);
    if (is_dropped_failure(step->call)) {
        if (step->sort == STEP_CALL_RETURNS)
            add_excerpt(recoder, step);
    } else if (step->sort == STEP_NEW_BLOCK || step->sort == STEP_LANE_ENDS) {
        change_block(recoder, lane, step);
    } else if (step->sort == STEP_CALL_BEGINS && !step->call->is_resumed) {
        add_start(&lane->draft, step, &lane->next_id);
    } else if (step->sort == STEP_CALL_BEGINS || step->sort == STEP_CALL_RESTATED) {
        add_restatement(recoder, &lane->draft, step);
    } else if (step->sort != STEP_CALL_IS_LOST) {
        add_other(recoder, &lane->draft, step);
    }
}

/* The old buffers were larger, so their events went to a stream, and the slots are empty. The first has all counters.
 */
static uint64_t write_slots(struct recoder *recoder) {
    const struct snapshot *snapshot = recoder->snapshot;
    struct lane_slot *slot = allocate(sizeof *slot);
    uint64_t calls = 0;
    for (size_t i = 0; i < OLD_LANE_COUNTERS; i++)
        slot->counters[i] =
            (struct counter){.calls = recoder->recorded[i] + snapshot->counted[i], .timed_calls = recoder->recorded[i]};
    for (size_t i = 0; i < snapshot->lanes.count; i++) {
        slot->origin = recoder->lanes[i].end;
        slot->serial = slot->origin.serial;
        calls += snapshot->lanes.items[i]->is_carried ? 0 : slot->serial;
        if (!snapshot->lanes.items[i]->buffer)
            continue;
        writer_add_lane(recoder->writer, slot);
        memset(slot->counters, 0, sizeof slot->counters);
    }
    free(slot);
    return calls;
}

uint64_t recode_lanes(struct snapshot *snapshot, struct writer *writer, struct old_kinds *kinds) {
    struct recoder recoder = {snapshot, writer, kinds, walk_open(snapshot),
                              .lanes = allocate(snapshot->lanes.count * sizeof *recoder.lanes)};
    struct old_progress progress;
    old_progress_init(&progress, snapshot, writer);
    for (const struct walk_step *step; (step = walk_next(recoder.walk));) {
        old_progress_follow(&progress, step);
        take_step(&recoder, step);
    }
    old_progress_follow(&progress, NULL);
    uint64_t calls = write_slots(&recoder);
    walk_close(recoder.walk);
    free(recoder.lanes);
    return calls;
}
