#include "shim/cap/carry.h"

#include "common/block.h"
#include "common/varint.h"
#include "shim/base/pages.h"
#include "shim/cap/fold.h"
#include "shim/cap/ledger.h"
#include "shim/cap/series.h"
#include "shim/cap/survivors.h"
#include "shim/record/function.h"

/* Room for one more call, whose payloads are bounded by a lane, and the events around it. */
enum {
    BODY_LIMIT = SLOT_SIZE / 2,
    BODY_CAPACITY = 2 * SLOT_SIZE,
    TIMES_CAPACITY = SLOT_SIZE,
    BYTES_PER_ROW = 32
};

static struct carry {
    size_t budget, pruned_size;
    struct archive archive;
    struct dropped_total totals[MAX_FUNCTIONS];
    uint8_t body[BODY_CAPACITY];
    uint8_t times[TIMES_CAPACITY];
    _Alignas(16) char compressor[BLOCK_COMPRESSOR_SIZE];
    struct block_header block;
    uint8_t block_bytes[BODY_CAPACITY + TIMES_CAPACITY];
} *carry;

static bool start(size_t budget, struct archive archive) {
    if (!carry)
        carry = pages_map(sizeof *carry);
    if (!carry)
        return false;
    carry->budget = budget;
    carry->archive = archive;
    return survivors_start(budget) && ledger_start(budget / 2 / BYTES_PER_ROW);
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
    return sizeof(struct block_header) * (size / BODY_LIMIT + 8);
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
    if (call->context.size)
        put_event(writer, EVENT_CARRIED, call->ticks, call->context);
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
    carry->pruned_size = survivors_size();
}

static void keep(const struct survivor *call, struct retention *retention) {
    /* An exhibit holds on to its descriptors, which must not push out those that live. */
    if (call->reason == SURVIVES_AS_EXHIBIT && carry->pruned_size > carry->budget / 2 &&
        carry->archive.room() < carry->budget)
        return;
    while (!survivors_add(call))
        shrink_to(carry->budget, retention);
}

static void absorb(const struct block_header *block, const uint8_t *body, struct retention *retention) {
    fold_block(block, body, carry->totals, retention, keep);
}

/* Returns the bytes that they take, since the compressor may not shrink them. */
static size_t put_numbers(struct writer *writer, enum block_kind kind, const void *numbers, size_t size) {
    if (writer->next - carry->body > BODY_LIMIT)
        finish_block(writer, kind);
    const uint8_t *start = writer->next;
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        writer->next = varint_put(writer->next, ((const uint64_t *)numbers)[i]);
    return (size_t)(writer->next - start);
}

static size_t put_ledger_and_series(struct writer *writer) {
    size_t count, used = 0;
    const struct dropped_work *rows = ledger_rows(&count);
    for (size_t i = 0; i < count; i++)
        used += put_numbers(writer, BLOCK_WORK, &rows[i], sizeof *rows);
    finish_block(writer, BLOCK_WORK);
    for (unsigned i = 0; i < SERIES_KINDS * MEMORY_POOLS; i++) {
        const struct series *series = series_get(i % SERIES_KINDS, i / SERIES_KINDS);
        used += series ? put_numbers(writer, BLOCK_SERIES, series, sizeof *series) : 0;
    }
    finish_block(writer, BLOCK_SERIES);
    return used;
}

static bool write_all(bool (*append)(const struct block_header *block), struct retention *retention) {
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
    used += put_ledger_and_series(&writer);

    shrink_to(used < carry->budget ? carry->budget - used : 0, retention);
    survivors_each(put_survivor, &writer);
    finish_block(&writer, BLOCK_EVENTS);
    return !writer.failed;
}

const struct keeper carry_keeper = {start, absorb, write_all};

void carry_after_fork(void) {
    ledger_after_fork();
    series_after_fork();
    pages_unmap(carry, sizeof *carry);
    carry = NULL;
    survivors_after_fork();
}
