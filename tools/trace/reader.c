#include "tools/trace/reader.h"

#include "tools/base/heap.h"
#include "tools/base/progress.h"
#include "tools/trace/estimates.h"
#include "tools/trace/limits.h"
#include "tools/trace/lookahead.h"
#include "tools/trace/skim.h"

enum {
    DEPTH_LIMIT = 2 * MAX_DEPTH
};

/* Follows one lane. `next` is the event that it will deal with when its time comes. */
struct follower {
    struct cursor cursor;
    struct block storage;
    struct event next;
    bool ended;
    uint64_t serial;
    uint64_t next_id;
    bool is_paused;
    bool is_outside; /* its outermost call lies outside the window of the skim */
    uint32_t tid;
    int device;
    size_t depth;
    size_t closing;     /* open calls that must end before `next` */
    size_t too_deep;    /* open calls beyond the limit */
    size_t restatement; /* how many resumed events this piece has had */
    struct open_call *open[DEPTH_LIMIT];
};

struct reader {
    struct process *process;
    struct follower *followers;
    struct heap_entry *heap;
    size_t follower_count, heap_count;
    int64_t others_ns;           /* when the next lane but the first has its turn */
    struct follower *to_advance; /* not until the next request, since the last event points into its block */
    bool end_is_next;            /* the call that has just begun has already been read to its end */
    size_t buffer_bytes;
    int64_t start_ns;
    struct kept *kept; /* NULL unless it counts them for the process */
    struct estimates estimates;
    struct skim skim;
    const bool *unwanted_ends; /* by function->index, or NULL */
    bool has_estimate;         /* in `event`, to follow the end of its call */
    bool has_one_device;
    struct trace_event event;
};

static size_t count_lost_calls(const struct follower *follower) {
    for (size_t i = 0; i < follower->depth; i++)
        if (follower->open[i]->call.outcome == CALL_LOST)
            return follower->depth - i;
    return 0;
}

/* A call that does not end in its piece owns its payloads, but in a corrupt lane others can be left open too. */
static void detach_open_calls(struct follower *follower) {
    for (size_t i = 0; i < follower->depth; i++) {
        struct open_call *open = follower->open[i];
        if (open->call.arguments.bytes != open->storage) {
            free(open->storage);
            call_move_payloads(&open->call, open->storage = allocate(call_payload_size(&open->call)));
        }
    }
}

__attribute__((noinline)) static void enter_next_piece(struct reader *reader, struct follower *follower) {
    struct cursor *cursor = &follower->cursor;
    struct damage *damage = &reader->process->file.damage;
    detach_open_calls(follower);
    do {
        reader->buffer_bytes -= follower->storage.capacity;
        follower->ended = !cursor_next_piece(cursor, &follower->storage, damage);
        if (reader->buffer_bytes + follower->storage.capacity > LIMIT_LANE_BYTES)
            follower->ended = damage->over_limits = true;
        if (follower->ended) {
            block_free(&follower->storage);
            follower->closing = follower->depth;
            return;
        }
        reader->buffer_bytes += follower->storage.capacity;
        progress_add(follower->storage.header.stored_size + follower->storage.header.times_size);
        if (cursor->after_gap) {
            follower->closing = count_lost_calls(follower);
            follower->too_deep = 0;
        }
    } while (!events_next(&cursor->events, &follower->next));
    follower->serial = cursor->origin.serial;
    follower->tid = cursor->origin.tid;
    follower->device = cursor->origin.device;
    follower->restatement = 0;
    follower->is_paused = false;
}

static inline const struct kind *kind_of_repeat(const struct reader *reader, const struct event *event) {
    return event->tag == EVENT_REPEAT ? kinds_find_call(&reader->process->kinds, event_repeat(event).kind / 2) : NULL;
}

/* A repeat with a duration lasts for as long as the events are repeats that are nested in it. */
static inline bool ends_before(const struct follower *follower, size_t depth, const struct kind *next) {
    return depth && follower->open[depth - 1]->ends_itself &&
           !(next && next->parent == follower->open[depth - 1]->call.kind);
}

static inline void skim(struct reader *reader, struct follower *follower) {
    if (!reader->skim.verdicts)
        return;
    uint64_t count =
        skim_pass(&reader->skim, &follower->cursor.events, &follower->is_outside, reader->kept, &reader->estimates);
    follower->serial += count;
    follower->next_id += follower->next_id ? count : 0;
}

static inline void advance(struct reader *reader, struct follower *follower) {
    skim(reader, follower);
    if (!events_next(&follower->cursor.events, &follower->next))
        enter_next_piece(reader, follower);
    while (ends_before(follower, follower->depth - follower->closing, kind_of_repeat(reader, &follower->next)))
        follower->closing++;
}

static inline int64_t next_time(const struct reader *reader, const struct follower *follower) {
    if (!follower->closing)
        return process_time(reader->process, follower->next.ticks);
    const struct call *call = &follower->open[follower->depth - 1]->call;
    return call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns;
}

static inline void find_others(struct reader *reader) {
    reader->others_ns = reader->heap_count > 1 ? reader->heap[1].time : INT64_MAX;
    if (reader->heap_count > 2 && reader->heap[2].time < reader->others_ns)
        reader->others_ns = reader->heap[2].time;
}

static inline void reorder(struct reader *reader, const struct follower *top) {
    if (top->ended && !top->closing)
        reader->heap[0] = reader->heap[--reader->heap_count];
    else
        reader->heap[0].time = next_time(reader, top);
    heap_sink(reader->heap, reader->heap_count, 0);
    find_others(reader);
}

/* The runtime and the libraries start on device 0. The driver has no default. */
static int default_device(const struct reader *reader, const struct call *call) {
    if (reader->has_one_device || call->function->signature->family != FAMILY_DRIVER)
        return 0;
    return call->parent ? call->parent->device : -1;
}

/* Most calls return with nothing in between, in their own lane or in any other, and so can skip the heap. */
static inline void complete_call(struct reader *reader, struct follower *follower, struct open_call *open) {
    struct event_cursor events = follower->cursor.events;
    struct event event;
    if (!events_next(&events, &event) || event.tag != EVENT_RETURN) {
        lookahead_complete(open, &follower->cursor, reader->process);
        return;
    }
    call_take_return(&open->call, &event);
    call_set_end(&open->call, process_time(reader->process, event.ticks));
    if (open->call.end_ns < reader->others_ns) {
        follower->cursor.events = events;
        reader->end_is_next = true;
    }
}

/* NULL if it lies too deep. */
__attribute__((always_inline)) static inline struct open_call *
open_call(struct reader *reader, struct follower *follower, const struct function *function, uint64_t serial,
          uint64_t id, int64_t start_ns) {
    if (follower->depth == DEPTH_LIMIT) {
        reader->process->file.damage.over_limits = true;
        return NULL;
    }
    struct open_call *open = follower->open[follower->depth];
    if (!open)
        open = follower->open[follower->depth] = allocate(sizeof *open);
    struct call *call = &open->call;
    call->function = function;
    call_nest(call, follower->depth ? &follower->open[follower->depth - 1]->call : NULL);
    call->id = id ? reader->process->id_base + id : 0;
    call->is_uncounted = follower->is_paused;
    call->site = call->parent ? call->parent->site : 0;
    call->kind = NULL;
    call->upkeep_ns = 0;
    call->serial = serial;
    call->start_ns = start_ns;
    call->result = 0;
    call->kernel = -1;
    call->arguments = NO_PAYLOAD;
    call->outputs = NO_PAYLOAD;
    call->plan = NO_PAYLOAD;
    call->objects = NO_PAYLOAD;
    call->lane = follower->cursor.lane->number;
    call->tid = follower->tid;
    call->device = follower->device;
    call->depth = (uint8_t)follower->depth++;
    call->failed = call->captured = call->resumed = call->is_repeat = call->is_stated = call->is_untimed = false;
    open->ends_itself = false;
    return open;
}

__attribute__((always_inline)) static inline bool deliver_call(struct reader *reader, struct follower *follower,
                                                               struct open_call *open) {
    struct call *call = &open->call;
    if (reader->skim.verdicts && !call->depth)
        follower->is_outside = !window_overlaps(reader->skim.window, call->start_ns,
                                                call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns);
    open->is_outside = follower->is_outside;
    if (call->device < 0 || call->device >= LIMIT_DEVICES)
        call->device = default_device(reader, call);
    if (!call->function->index)
        reader->process->file.damage.corrupt = true;
    if (reader->kept)
        kept_add_call(reader->kept, call);
    reader->event.kind = TRACE_BEGIN;
    reader->event.call = call;
    return true;
}

__attribute__((always_inline)) static inline struct open_call *
open_next_call(struct reader *reader, struct follower *follower, const struct function *function) {
    return open_call(reader, follower, function, follower->serial++, follower->next_id ? follower->next_id++ : 0,
                     reader->event.time_ns);
}

static inline bool begin_call(struct reader *reader, struct follower *follower) {
    const struct function *function = catalog_function(&reader->process->catalog, follower->next.tag - EVENT_CALL);
    struct open_call *open = open_next_call(reader, follower, function);
    follower->too_deep += !open;
    if (!open)
        return false;
    open->call.arguments = event_payload(&follower->next);
    complete_call(reader, follower, open);
    return deliver_call(reader, follower, open);
}

__attribute__((noinline)) static void take_own_arguments(const struct follower *follower, struct call *call) {
    const struct latest *latest = latest_calls_find(&follower->cursor.lane->latest, call->serial);
    if (!latest || catalog_function(call->function->catalog, latest->head.function) != call->function)
        return;
    call->arguments = latest->arguments;
    call->outputs = latest->outputs;
    call->is_stated = false;
}

__attribute__((always_inline)) static inline bool begin_repeat(struct reader *reader, struct follower *follower,
                                                               const struct event *event, const struct kind *kind) {
    struct repeat_event repeat = event_repeat(event);
    struct open_call *open =
        open_next_call(reader, follower, kind ? kind->function : reader->process->catalog.functions.items[0]);
    follower->too_deep += !open && repeat.ticks == REPEAT_OPEN;
    if (!open)
        return false;
    struct call *call = &open->call;
    call->is_repeat = call->is_stated = true;
    if (kind) {
        call_take_kind(call, kind, repeat.kind);
        call->arguments = kind->call.arguments;
    }
    if (latest_calls_may_have(&follower->cursor.lane->latest, call->serial))
        take_own_arguments(follower, call);
    if (repeat.ticks == REPEAT_OPEN) {
        complete_call(reader, follower, open);
        return deliver_call(reader, follower, open);
    }
    open->ends_itself = true;
    call->outcome = CALL_RETURNED;
    call->end_ns = process_time(reader->process, event->ticks + repeat.ticks);
    return deliver_call(reader, follower, open);
}

static bool resume_call(struct reader *reader, struct follower *follower) {
    if (follower->restatement++ < follower->depth || !follower->cursor.after_gap)
        return false;
    struct resumed_call resumed = resumed_call_decode(&follower->next);
    struct open_call *open =
        open_call(reader, follower, catalog_function(&reader->process->catalog, resumed.function), resumed.serial,
                  resumed.id % IDS_PER_PROCESS, process_time(reader->process, resumed.start_ticks));
    follower->too_deep += !open;
    if (!open)
        return false;
    open->call.arguments = (struct payload){resumed.arguments, (size_t)(follower->next.end - resumed.arguments)};
    open->call.resumed = true;
    complete_call(reader, follower, open);
    return deliver_call(reader, follower, open);
}

static inline void end_call(struct reader *reader, struct follower *follower) {
    const struct call *call = &follower->open[--follower->depth]->call;
    reader->event.kind = TRACE_END;
    reader->event.call = call;
    reader->event.time_ns = call->end_ns;
    reader->event.tid = call->tid;
    reader->event.awaited = (struct awaited){0};
    if (!call->kind || !reader->estimates.usual_ns ||
        (call->depth && !call->is_untimed && !reader->estimates.usual_ns[call->kind->index]))
        return;
    if (!follower->open[follower->depth]->is_outside)
        reader->has_estimate = estimates_end_call(&reader->estimates, call, &reader->event);
    if (reader->kept && call->is_untimed && call_succeeded(call) && reader->estimates.usual_ns[call->kind->index])
        kept_add_estimate(reader->kept, call->kind, reader->estimates.usual_ns[call->kind->index]);
}

static const struct trace_event *deliver_estimate(struct reader *reader) {
    reader->has_estimate = false;
    reader->event.kind = TRACE_ACTIVITY;
    reader->event.call = reader->event.call->parent;
    return &reader->event;
}

static bool take_other_event(struct reader *reader, const struct follower *follower) {
    struct trace_event *event = &reader->event;
    if (!reader->kept && skim_passes_activity(&reader->skim, &follower->next, event->time_ns))
        return false;
    event->call = follower->depth ? &follower->open[follower->depth - 1]->call : NULL;
    if (!trace_event_decode(event, &follower->next, reader->process))
        return false;
    if (event->kind == TRACE_ACTIVITY)
        estimates_add_activity(&reader->estimates, &event->activity);
    if (event->kind == TRACE_ACTIVITY && !event->activity.source && event->activity.sampled)
        return false;
    if (reader->kept && event->kind == TRACE_ACTIVITY)
        kept_add_activity(reader->kept, &event->activity);
    if (reader->kept && event->kind == TRACE_HOST && event->host.row) {
        reader->kept->kinds[event->host.row->index].calls++;
        reader->kept->kinds[event->host.row->index].ns += (uint64_t)event->host.duration_ns;
    }
    return true;
}

/* Deals with the follower's next event, and says whether that gave something to deliver. */
static inline bool take_event(struct reader *reader, struct follower *follower) {
    const struct event *event = &follower->next;
    if (event->tag >= EVENT_REPEAT)
        return event->tag == EVENT_REPEAT ? begin_repeat(reader, follower, event, kind_of_repeat(reader, event))
                                          : begin_call(reader, follower);
    switch (event->tag) {
    case EVENT_RETURN:
    case EVENT_UNWOUND:
        if (follower->too_deep || !follower->depth) {
            follower->too_deep -= follower->too_deep > 0;
            return false;
        }
        end_call(reader, follower);
        return true;
    case EVENT_THREAD:
        follower->tid = (uint32_t)event_number(event);
        follower->device = -1;
        follower->closing = follower->depth;
        follower->too_deep = 0;
        return false;
    case EVENT_DEVICE:
        follower->device = device_decode(event);
        return false;
    case EVENT_IDS:
        follower->next_id = event_number(event) % IDS_PER_PROCESS;
        return false;
    case EVENT_PAUSED:
        follower->is_paused = event_number(event);
        return false;
    case EVENT_RESUMED:
        return resume_call(reader, follower);
    default:
        return take_other_event(reader, follower);
    }
}

static inline void note_time(struct reader *reader) {
    if (reader->event.time_ns > reader->process->end_ns)
        reader->process->end_ns = reader->event.time_ns;
}

static const struct trace_event *finish(struct reader *reader) {
    if (reader->kept) {
        kept_finish(reader->kept, reader->process);
        kept_free(reader->process->kept);
        reader->process->kept = reader->kept;
        reader->kept = NULL;
    }
    return NULL;
}

__attribute__((noinline)) static const struct trace_event *merge_next_event(struct reader *reader) {
    for (;;) {
        if (reader->to_advance) {
            advance(reader, reader->to_advance);
            reorder(reader, reader->to_advance);
            reader->to_advance = NULL;
        }
        if (!reader->heap_count)
            return finish(reader);
        struct follower *follower = &reader->followers[reader->heap[0].source];
        reader->event.lane = follower->cursor.lane->number;
        if (follower->closing) {
            follower->closing--;
            end_call(reader, follower);
            note_time(reader);
            reorder(reader, follower);
            return &reader->event;
        }
        reader->event.time_ns = reader->heap[0].time;
        reader->event.tid = follower->tid;
        note_time(reader);
        reader->to_advance = follower;
        if (take_event(reader, follower))
            return &reader->event;
    }
}

/* Says whether that gave something to deliver: the end, or else its estimate. */
static inline bool end_in_lane(struct reader *reader, struct follower *follower) {
    end_call(reader, follower);
    note_time(reader);
    const struct call *call = reader->event.call;
    bool is_unwanted =
        follower->open[follower->depth]->is_outside ||
        (reader->unwanted_ends && reader->unwanted_ends[call->function->index] && !reader->event.awaited.is_set);
    return !call->is_repeat || !is_unwanted || (reader->has_estimate && deliver_estimate(reader));
}

/* Goes on with the next call of the lane that was last, if no other lane comes first. */
static inline bool go_on_in_lane(struct reader *reader, struct follower *follower) {
    skim(reader, follower);
    struct event_cursor events = follower->cursor.events;
    struct event event;
    if (follower->closing || !events_next(&events, &event))
        return false;
    const struct kind *kind = kind_of_repeat(reader, &event);
    while (ends_before(follower, follower->depth, kind)) {
        if (follower->open[follower->depth - 1]->call.end_ns >= reader->others_ns)
            return false;
        if (end_in_lane(reader, follower))
            return true;
    }
    int64_t time_ns = process_time(reader->process, event.ticks);
    if (event.tag < EVENT_REPEAT || follower->depth == DEPTH_LIMIT || time_ns >= reader->others_ns)
        return false;
    follower->cursor.events = events;
    reader->event.time_ns = time_ns;
    reader->event.tid = follower->tid;
    note_time(reader);
    if (event.tag == EVENT_REPEAT)
        return begin_repeat(reader, follower, &event, kind);
    follower->next = event;
    return begin_call(reader, follower);
}

const struct trace_event *reader_next(struct reader *reader) {
    struct follower *follower = reader->to_advance;
    if (reader->has_estimate)
        return deliver_estimate(reader);
    if (reader->end_is_next) {
        reader->end_is_next = false;
        if (end_in_lane(reader, follower))
            return &reader->event;
    }
    return follower && go_on_in_lane(reader, follower) ? &reader->event : merge_next_event(reader);
}

static struct reader *open_from(struct process *process, size_t pieces, int64_t time_ns) {
    struct reader *reader = allocate(sizeof *reader);
    process_load(process);
    if (process->window.last_blocks && process->window.last_blocks < pieces)
        pieces = process->window.last_blocks;
    reader->start_ns = INT64_MIN;
    estimates_init(&reader->estimates, process);
    reader->process = process;
    size_t position = 0;
    reader->has_one_device = catalog_next(&process->catalog, NOTE(device), &position) &&
                             !catalog_next(&process->catalog, NOTE(device), &position);
    reader->follower_count = process->lanes.all.count;
    reader->followers = allocate(reader->follower_count * sizeof *reader->followers);
    reader->heap = allocate(reader->follower_count * sizeof *reader->heap);
    for (size_t i = 0; i < reader->follower_count; i++) {
        struct follower *follower = &reader->followers[i];
        const struct lane *lane = follower->cursor.lane = &process->lanes.all.items[i];
        size_t first = lane->pieces.count > pieces ? lane->pieces.count - pieces : 0;
        follower->cursor.next_piece = first = time_ns == INT64_MIN ? first : process_piece_at(process, lane, time_ns);
        enter_next_piece(reader, follower);
        if (first && process_time(process, follower->cursor.origin.ticks) > reader->start_ns)
            reader->start_ns = process_time(process, follower->cursor.origin.ticks);
        if (!follower->ended)
            reader->heap[reader->heap_count++] = (struct heap_entry){next_time(reader, follower), i};
    }
    heap_build(reader->heap, reader->heap_count);
    find_others(reader);
    reader->kept = reader->start_ns == INT64_MIN ? kept_new(process) : NULL;
    return reader;
}

struct reader *reader_open_tail(struct process *process, size_t pieces) {
    return open_from(process, pieces, INT64_MIN);
}

struct reader *reader_open_at(struct process *process, int64_t time_ns) {
    return open_from(process, SIZE_MAX, time_ns);
}

void reader_skim(struct reader *reader, struct window window, uint64_t traits) {
    skim_init(&reader->skim, reader->process, window, traits);
    for (size_t i = 0; i < reader->follower_count; i++)
        reader->followers[i].is_outside = false;
    /* Without a gap, only a reading of everything has a use for the remainder. */
    if (reader->skim.verdicts && !reader->process->file.header.dropped_calls) {
        kept_free(reader->kept);
        reader->kept = NULL;
    }
}

void reader_leave_out_ends(struct reader *reader, const bool *by_function) {
    reader->unwanted_ends = by_function;
}

struct reader *reader_open(struct process *process) {
    return reader_open_tail(process, SIZE_MAX);
}

int64_t reader_start_ns(const struct reader *reader) {
    return reader->start_ns;
}

const struct kept *process_kept(const struct process *loaded) {
    struct process *process = (struct process *)loaded; /* only its cache changes */
    if (process->kept)
        return process->kept;
    struct window window = process->window;
    process->window = (struct window){0};
    struct reader *reader = reader_open(process);
    skim_init(&reader->skim, process, EMPTY_WINDOW, 0);
    while (reader_next(reader))
        continue;
    reader_close(reader);
    process->window = window;
    return process->kept;
}

void reader_close(struct reader *reader) {
    for (size_t i = 0; i < reader->follower_count; i++) {
        struct follower *follower = &reader->followers[i];
        for (size_t depth = 0; depth < DEPTH_LIMIT && follower->open[depth]; depth++) {
            free(follower->open[depth]->storage);
            free(follower->open[depth]);
        }
        block_free(&follower->storage);
    }
    kept_free(reader->kept);
    skim_free(&reader->skim);
    estimates_free(&reader->estimates);
    process_unload(reader->process);
    free(reader->followers);
    free(reader->heap);
    free(reader);
}
