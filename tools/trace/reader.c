#include "tools/trace/reader.h"

#include "tools/base/heap.h"
#include "tools/base/progress.h"
#include "tools/trace/limits.h"
#include "tools/trace/lookahead.h"

enum {
    DEPTH_LIMIT = 2 * MAX_DEPTH
};

static const uint8_t no_bytes[VARINT_MAX];

/* Follows one lane. `next` is the event that it will deal with when its time comes. */
struct follower {
    struct cursor cursor;
    struct block storage;
    struct event next;
    bool ended;
    uint64_t serial;
    uint64_t next_id; /* 0 in format 1, whose calls are numbered as they are read */
    bool is_paused;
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
    struct follower *to_advance; /* not until the next request, since the last event points into its block */
    bool end_is_next;            /* the call that has just begun has already been read to its end */
    size_t buffer_bytes;
    uint64_t last_id;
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

static inline void advance(struct reader *reader, struct follower *follower) {
    if (!events_next(&follower->cursor.events, &follower->next))
        enter_next_piece(reader, follower);
}

static inline int64_t next_time(const struct reader *reader, const struct follower *follower) {
    if (!follower->closing)
        return process_time(reader->process, follower->next.ticks);
    const struct call *call = &follower->open[follower->depth - 1]->call;
    return call->outcome == CALL_IN_FLIGHT ? INT64_MAX : call->end_ns;
}

static inline void reorder(struct reader *reader, const struct follower *top) {
    if (top->ended && !top->closing)
        reader->heap[0] = reader->heap[--reader->heap_count];
    else
        reader->heap[0].time = next_time(reader, top);
    heap_sink(reader->heap, reader->heap_count, 0);
}

/* The runtime and the libraries start on device 0. The driver has no default. */
static int default_device(const struct reader *reader, const struct call *call) {
    if (reader->has_one_device || call->function->signature->family != FAMILY_DRIVER)
        return 0;
    return call->parent ? call->parent->device : -1;
}

static inline bool is_before_others(const struct reader *reader, int64_t time_ns) {
    return (reader->heap_count < 2 || time_ns < reader->heap[1].time) &&
           (reader->heap_count < 3 || time_ns < reader->heap[2].time);
}

/* Most calls return with nothing in between, in their own lane or in any other, and so can skip the heap. */
__attribute__((always_inline)) static inline void complete_call(struct reader *reader, struct follower *follower,
                                                                struct open_call *open) {
    struct event_cursor events = follower->cursor.events;
    struct event event;
    if (!events_next(&events, &event) || event.tag != EVENT_RETURN) {
        lookahead_complete(open, &follower->cursor, reader->process);
        return;
    }
    call_take_return(&open->call, &event);
    call_set_end(&open->call, process_time(reader->process, event.ticks));
    if (is_before_others(reader, open->call.end_ns)) {
        follower->cursor.events.next = events.next;
        follower->cursor.events.next_time = events.next_time;
        follower->cursor.events.ticks = events.ticks;
        reader->end_is_next = true;
    }
}

__attribute__((always_inline)) static inline struct call *begin_call(struct reader *reader, struct follower *follower,
                                                                     uint64_t function, uint64_t serial,
                                                                     int64_t start_ns, const uint8_t *arguments) {
    struct process *process = reader->process;
    if (follower->depth == DEPTH_LIMIT) {
        follower->too_deep++;
        process->file.damage.over_limits = true;
        return NULL;
    }
    struct open_call *open = follower->open[follower->depth];
    if (!open)
        open = follower->open[follower->depth] = allocate(sizeof *open);
    struct call *call = &open->call;
    call->function = catalog_function(&process->catalog, function);
    call->parent = follower->depth ? &follower->open[follower->depth - 1]->call : NULL;
    call->id = follower->cursor.lane->carried ? 0
               : follower->next_id            ? process->id_base + follower->next_id++
                                              : ++reader->last_id;
    call->carried = follower->cursor.lane->carried || follower->is_paused;
    call->site = call->parent ? call->parent->site : 0;
    call->shape = 0;
    call->upkeep_ns = 0;
    call->serial = serial;
    call->start_ns = start_ns;
    call->result = 0;
    call->kernel = -1;
    call->arguments = (struct payload){arguments, (size_t)(follower->next.end - arguments)};
    call->outputs.bytes = call->plan.bytes = no_bytes;
    call->outputs.size = call->plan.size = 0;
    call->lane = follower->cursor.lane->number;
    call->tid = follower->tid;
    call->device = follower->device;
    call->depth = (uint8_t)follower->depth++;
    call->failed = call->captured = call->resumed = call->is_remnant = false;
    complete_call(reader, follower, open);
    if (call->device < 0 || call->device >= LIMIT_DEVICES)
        call->device = default_device(reader, call);
    if (!call->function->index)
        process->file.damage.corrupt = true;
    reader->event.kind = TRACE_BEGIN;
    reader->event.call = call;
    return call;
}

static bool resume_call(struct reader *reader, struct follower *follower) {
    if (follower->restatement++ < follower->depth || !follower->cursor.after_gap)
        return false;
    struct resumed_call resumed = resumed_call_decode(&follower->next, reader->process->file.header.format);
    uint64_t next_id = follower->next_id;
    follower->next_id = resumed.id % IDS_PER_PROCESS;
    struct call *call = begin_call(reader, follower, resumed.function, resumed.serial,
                                   process_time(reader->process, resumed.start_ticks), resumed.arguments);
    follower->next_id = next_id;
    return call && (call->resumed = true);
}

static inline void end_call(struct reader *reader, struct follower *follower) {
    reader->event.kind = TRACE_END;
    reader->event.call = &follower->open[--follower->depth]->call;
    reader->event.time_ns = reader->event.call->end_ns;
    reader->event.tid = reader->event.call->tid;
}

/* Deals with the follower's next event, and says whether that gave something to deliver. */
static inline bool take_event(struct reader *reader, struct follower *follower) {
    const struct event *event = &follower->next;
    const uint8_t *at = event->payload;
    uint64_t number;
    if (event->tag >= EVENT_CALL)
        return begin_call(reader, follower, event->tag - EVENT_CALL, follower->serial++, reader->event.time_ns, at);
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
        varint_take(&at, event->end, &number);
        follower->tid = (uint32_t)number;
        follower->device = -1;
        follower->closing = follower->depth;
        follower->too_deep = 0;
        return false;
    case EVENT_DEVICE:
        follower->device = device_decode(event);
        return false;
    case EVENT_IDS:
        varint_take(&at, event->end, &number);
        follower->next_id = number % IDS_PER_PROCESS;
        return false;
    case EVENT_PAUSED:
        varint_take(&at, event->end, &number);
        follower->is_paused = number;
        return false;
    case EVENT_RESUMED:
        return resume_call(reader, follower);
    default:
        reader->event.call = follower->depth ? &follower->open[follower->depth - 1]->call : NULL;
        return trace_event_decode(&reader->event, event, reader->process);
    }
}

static inline void note_time(struct reader *reader) {
    if (reader->event.time_ns > reader->process->end_ns)
        reader->process->end_ns = reader->event.time_ns;
}

__attribute__((noinline)) static const struct trace_event *merge_next_event(struct reader *reader) {
    for (;;) {
        if (reader->to_advance) {
            advance(reader, reader->to_advance);
            reorder(reader, reader->to_advance);
            reader->to_advance = NULL;
        }
        if (!reader->heap_count)
            return NULL;
        struct follower *follower = &reader->followers[reader->heap[0].source];
        reader->event.lane = follower->cursor.lane->number;
        if (follower->closing) {
            follower->closing--;
            end_call(reader, follower);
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

/* Begins the next call of the lane that was last, if no other lane comes first. */
static inline bool begin_next_call(struct reader *reader, struct follower *follower) {
    struct event_cursor events = follower->cursor.events;
    struct event event;
    if (follower->closing || follower->depth == DEPTH_LIMIT || !events_next(&events, &event) || event.tag < EVENT_CALL)
        return false;
    int64_t time_ns = process_time(reader->process, event.ticks);
    if (!is_before_others(reader, time_ns))
        return false;
    follower->cursor.events = events;
    follower->next = event;
    reader->event.time_ns = time_ns;
    reader->event.tid = follower->tid;
    note_time(reader);
    return begin_call(reader, follower, event.tag - EVENT_CALL, follower->serial++, time_ns, event.payload);
}

const struct trace_event *reader_next(struct reader *reader) {
    struct follower *follower = reader->to_advance;
    if (!reader->end_is_next)
        return follower && begin_next_call(reader, follower) ? &reader->event : merge_next_event(reader);
    reader->end_is_next = false;
    follower->depth--;
    reader->event.kind = TRACE_END;
    reader->event.time_ns = reader->event.call->end_ns;
    note_time(reader);
    return &reader->event;
}

struct reader *reader_open_tail(struct process *process, size_t pieces) {
    struct reader *reader = allocate(sizeof *reader);
    process_load(process);
    if (process->file.header.format > 1)
        process->id_base = process_id_base(process);
    if (process->window.last_blocks && process->window.last_blocks < pieces)
        pieces = process->window.last_blocks;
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
        if (lane->pieces.count > pieces && !lane->carried)
            follower->cursor.next_piece = lane->pieces.count - pieces;
        enter_next_piece(reader, follower);
        if (!follower->ended)
            reader->heap[reader->heap_count++] = (struct heap_entry){next_time(reader, follower), i};
    }
    heap_build(reader->heap, reader->heap_count);
    return reader;
}

struct reader *reader_open(struct process *process) {
    uint64_t base = process_id_base(process);
    struct reader *reader = reader_open_tail(process, SIZE_MAX);
    reader->last_id = base;
    process->ids_end = base + lanes_count_calls(&process->lanes);
    process->ids_known = true;
    return reader;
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
    process_unload(reader->process);
    free(reader->followers);
    free(reader->heap);
    free(reader);
}
