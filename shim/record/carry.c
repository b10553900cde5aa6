#include "shim/record/carry.h"

#include "common/block.h"
#include "common/events.h"
#include "shim/base/pages.h"
#include "shim/record/function.h"
#include "shim/record/survivors.h"

/* Room for one more call, whose payloads are bounded by a lane, and the events around it. */
enum {
    BODY_LIMIT = SLOT_SIZE / 2,
    BODY_CAPACITY = 2 * SLOT_SIZE,
    TIMES_CAPACITY = SLOT_SIZE
};

static struct carry {
    size_t budget;
    struct archive archive;
    struct dropped_total totals[MAX_FUNCTIONS];
    uint8_t body[BODY_CAPACITY];
    uint8_t times[TIMES_CAPACITY];
    _Alignas(16) char compressor[BLOCK_COMPRESSOR_SIZE];
    struct block_header block;
    uint8_t block_bytes[BODY_CAPACITY + TIMES_CAPACITY];
} *carry;

bool carry_start(size_t budget, struct archive archive) {
    if (!carry)
        carry = pages_map(sizeof *carry);
    if (!carry)
        return false;
    carry->budget = budget;
    carry->archive = archive;
    return survivors_start(budget);
}

struct writer {
    bool (*append)(const struct block_header *block);
    bool failed;
    uint8_t *next, *next_time;
    struct block_origin origin, state;
};

static struct writer writer_open(bool (*append)(const struct block_header *block)) {
    return (struct writer){append, false, carry->body, carry->times + TIMES_CAPACITY, {.device = -1}, {.device = -1}};
}

/* The most that the headers of blocks add to so many bytes of calls. */
static size_t header_bytes(size_t size) {
    return sizeof(struct block_header) * (size / BODY_LIMIT + 4);
}

static void finish_block(struct writer *writer, enum block_kind kind) {
    size_t times_size = (size_t)(carry->times + TIMES_CAPACITY - writer->next_time);
    carry->block = (struct block_header){.kind = kind, .origin = writer->origin};
    if (writer->next != carry->body) {
        block_pack(&carry->block, carry->body, (size_t)(writer->next - carry->body), writer->next_time, times_size,
                   carry->compressor);
        writer->failed |= !writer->append(&carry->block);
        writer->state.sequence += kind == BLOCK_EVENTS;
    }
    writer->origin = writer->state;
    writer->next = carry->body;
    writer->next_time = carry->times + TIMES_CAPACITY;
}

static void put_event(struct writer *writer, unsigned tag, uint64_t ticks, struct piece payload) {
    struct event_header header = {(uint16_t)tag, (uint16_t)payload.size};
    memcpy(writer->next, &header, sizeof header);
    if (payload.size)
        memcpy(writer->next + sizeof header, payload.bytes, payload.size);
    writer->next += sizeof header + payload.size;
    writer->next_time = varint_put_downward(writer->next_time, ticks - writer->state.ticks);
    writer->state.ticks = ticks;
}

static void put_number_event(struct writer *writer, unsigned tag, uint64_t ticks, uint64_t number) {
    uint8_t bytes[2 * VARINT_MAX];
    put_event(writer, tag, ticks, (struct piece){bytes, (size_t)(varint_put(bytes, number) - bytes)});
}

static void put_survivor(const struct survivor *call, void *context) {
    struct writer *writer = context;
    if (!writer->state.ticks)
        writer->origin.ticks = writer->state.ticks = call->ticks;
    if (call->tid != writer->state.tid) {
        put_number_event(writer, EVENT_THREAD, call->ticks, writer->state.tid = call->tid);
        writer->state.device = -1;
    }
    if (call->device != writer->state.device) {
        writer->state.device = call->device;
        put_number_event(writer, EVENT_DEVICE, call->ticks, (uint32_t)(call->device + 1));
    }
    put_event(writer, EVENT_CALL + call->function->id, call->ticks, call->arguments);
    if (call->plan.size)
        put_event(writer, EVENT_PLAN, call->ticks, call->plan);
    put_event(writer, EVENT_RETURN, call->ticks, call->result);
    writer->state.serial++;
    if (writer->next - carry->body > BODY_LIMIT)
        finish_block(writer, BLOCK_EVENTS);
}

/* Returns whether any call went. The room is judged before compression, so more may fit afterwards. */
static bool archive_oldest(size_t size, struct retention *retention) {
    size_t before = survivors_size(), room = carry->archive.room();
    room = room > header_bytes(room) ? room - header_bytes(room) : 0;
    struct writer writer = writer_open(carry->archive.append);
    survivors_remove_oldest(size < room ? size : room, put_survivor, &writer);
    finish_block(&writer, BLOCK_EVENTS);
    retention->forgotten_records += writer.failed ? writer.state.serial : 0;
    return survivors_size() < before;
}

static void shrink_to(size_t budget, struct retention *retention) {
    survivors_prune();
    /* Down to half of the budget, so that the archive gets blocks that compress well. */
    while (survivors_size() > budget && archive_oldest(survivors_size() - budget / 2, retention))
        continue;
    retention->forgotten_records += survivors_forget_beyond(budget);
}

struct open_call {
    const struct function *function;
    uint64_t ticks;
    struct piece arguments, plan;
};

struct replay {
    uint32_t tid;
    int32_t device;
    unsigned depth;
    struct open_call open[MAX_DEPTH];
};

static void open_call(struct replay *replay, uint64_t function, uint64_t ticks, const uint8_t *at, const uint8_t *end) {
    if (replay->depth < MAX_DEPTH)
        replay->open[replay->depth++] =
            (struct open_call){function_by_id(function), ticks, {at, (size_t)(end - at)}, {0}};
}

static void close_call(struct replay *replay, const struct event *event, struct retention *retention) {
    const struct open_call *call = &replay->open[--replay->depth];
    if (event->tag != EVENT_RETURN || !call->function)
        return;
    const uint8_t *at = event->payload;
    uint64_t result;
    varint_take(&at, event->end, &result);
    struct dropped_total *total = &carry->totals[call->function->id];
    total->errors += function_failed(call->function, result);
    total->ticks += event->ticks - call->ticks;
    total->outermost_ticks += replay->depth ? 0 : event->ticks - call->ticks;

    enum role role = call->function->signature->role;
    if ((role == ROLE_NONE && !call->function->resets_device) || !function_succeeded(call->function, result))
        return;
    /* An address can be reused as soon as its destruction has begun, and is known only when its creation ends. */
    struct survivor survivor = {.ticks = role == ROLE_DESTROY ? call->ticks : event->ticks,
                                .function = call->function,
                                .tid = replay->tid,
                                .device = replay->device,
                                .arguments = call->arguments,
                                .result = {event->payload, (size_t)(event->end - event->payload)},
                                .plan = call->plan};
    while (!survivors_add(&survivor))
        shrink_to(carry->budget, retention);
}

void carry_absorb(const struct block_header *block, const uint8_t *body, struct retention *retention) {
    static struct replay replay; /* under file_lock, and too large for a small stack */
    replay.tid = block->origin.tid;
    replay.device = block->origin.device;
    replay.depth = 0;
    const uint8_t *times = (const uint8_t *)(block + 1) + block->stored_size;
    struct event_cursor cursor = events_open(body, block->body_size, times, block->times_size, block->origin.ticks);
    struct event event;
    while (events_next(&cursor, &event)) {
        uint64_t first = 0, ticks, serial;
        const uint8_t *at = event.payload;
        if (event.tag >= EVENT_CALL && event.tag - EVENT_CALL < MAX_FUNCTIONS) {
            carry->totals[event.tag - EVENT_CALL].calls++;
            retention->dropped_calls++;
            open_call(&replay, event.tag - EVENT_CALL, event.ticks, at, event.end);
        } else if ((event.tag == EVENT_RETURN || event.tag == EVENT_UNWOUND) && replay.depth) {
            close_call(&replay, &event, retention);
        } else if (event.tag == EVENT_PLAN && replay.depth) {
            replay.open[replay.depth - 1].plan = (struct piece){at, (size_t)(event.end - at)};
        } else if (event.tag == EVENT_DEVICE && varint_take(&at, event.end, &first)) {
            replay.device = (int32_t)first - 1;
        } else if (event.tag == EVENT_THREAD && varint_take(&at, event.end, &first)) {
            replay.tid = (uint32_t)first;
            replay.device = -1;
            replay.depth = 0;
        } else if (event.tag == EVENT_RESUMED && varint_take(&at, event.end, &first) &&
                   varint_take(&at, event.end, &ticks) && varint_take(&at, event.end, &serial)) {
            open_call(&replay, first, ticks, at, event.end);
        }
    }
    if (!retention->dropped_from_ticks || block->origin.ticks < retention->dropped_from_ticks)
        retention->dropped_from_ticks = block->origin.ticks;
    if (cursor.ticks > retention->dropped_until_ticks)
        retention->dropped_until_ticks = cursor.ticks;
}

bool carry_write(bool (*append)(const struct block_header *block), struct retention *retention) {
    struct writer writer = writer_open(append);
    size_t used = header_bytes(carry->budget);
    for (unsigned id = 0; function_by_id(id); id++) {
        struct dropped_total total = carry->totals[id];
        if (!total.calls && !total.ticks)
            continue;
        total.function = id;
        memcpy(writer.next, &total, sizeof total);
        writer.next += sizeof total;
        used += sizeof total;
        if (writer.next - carry->body > BODY_LIMIT)
            finish_block(&writer, BLOCK_TOTALS);
    }
    finish_block(&writer, BLOCK_TOTALS);
    shrink_to(used < carry->budget ? carry->budget - used : 0, retention);
    survivors_each(put_survivor, &writer);
    finish_block(&writer, BLOCK_EVENTS);
    return !writer.failed;
}

void carry_after_fork(void) {
    pages_unmap(carry, sizeof *carry);
    carry = NULL;
    survivors_after_fork();
}
