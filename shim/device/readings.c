/*
 * Each place in the program that reads one number has a watch, which gets a row in the table at its first NaN or
 * infinity.
 *
 * A copy of 2, 4 or 8 bytes does not say their type, and -1 has the bits of a NaN. Unless a framework tells, its first
 * values decide. Taken as floating point, the integer 37 is 5e-44, and a place that reads such numbers is left alone.
 * Even at the others, only the few patterns that arithmetic gives count as not finite.
 */
#include "shim/device/readings.h"

#include "shim/base/hash.h"
#include "shim/device/sides.h"
#include "shim/device/state.h"
#include "shim/record/kinds.h"
#include "shim/stacks/site.h"

enum {
    MOST_COPIES_WITHOUT_A_WAIT = 1000,
    SIZE_PARAMETER = 2,
};

enum look {
    LOOKS_ZERO,
    LOOKS_USUAL,
    LOOKS_ODD,
    LOOKS_INFINITE,
    LOOKS_NAN,
};

/* By half the size. The two types of 2 bytes share one, without the NaN that is also the largest integer. */
static const struct format {
    uint64_t without_sign, least_usual, most_usual, infinite[2], nan[2];
} formats[] = {
    [1] = {INT16_MAX, 0x1000, 0x7000, {0x7c00, 0x7f80}, {0x7e00, 0x7fc0}},
    [2] = {INT32_MAX, 0x30800000, 0x4e800000, {0x7f800000}, {0x7fc00000, INT32_MAX}},
    [4] = {INT64_MAX, 0x3c3ULL << 52, 0x43bULL << 52, {0x7ffULL << 52}, {0x7ff8ULL << 48, INT64_MAX}},
};

static struct map rows_by_place, watched_kinds;
static unsigned row_count;

static enum look look_at(uint64_t bits, size_t size, bool is_typed) {
    const struct format *format = &formats[size / 2];
    uint64_t rest = bits & format->without_sign;
    if (!rest)
        return LOOKS_ZERO;
    if (rest == format->infinite[0] || rest == format->infinite[1])
        return LOOKS_INFINITE;
    if (rest == format->nan[0] || bits == format->nan[1] ||
        (is_typed && rest > format->infinite[0] && rest > format->infinite[1]))
        return LOOKS_NAN;
    return rest >= format->least_usual && rest < format->most_usual ? LOOKS_USUAL : LOOKS_ODD;
}

/* One line can read several numbers, as a print does. NULL if there is no room. */
static struct reading_row *row_of(uint32_t site, bool is_typed) {
    uint64_t key = hash_mix(site_position(), 2ULL * site + is_typed);
    struct reading_row *row = (struct reading_row *)map_get(&rows_by_place, key);
    if (LIKELY(row) || LOAD(row_count) >= MOST_READING_ROWS)
        return row;
    struct reading_row blank = {{sizeof blank, ROW_READING, 0}, clock_ticks(), .site = site, .is_typed = is_typed};
    FETCH_ADD(row_count, 1);
    map_put(&rows_by_place, key, (uintptr_t)(row = table_add(0, &blank.header, CLAIM_OBJECT)));
    return row;
}

MAY_RACE static void count_read(struct reading_row *row, enum look look, uint64_t ticks) {
    if (!row->is_typed && row->usual < READS_TO_TELL_A_TYPE) {
        row->usual += look == LOOKS_USUAL;
        row->odd += look == LOOKS_ODD;
    }
    if (look >= LOOKS_INFINITE) {
        row->first_bad_ticks = row->bad_reads++ ? row->first_bad_ticks : ticks;
        row->last_bad_ticks = ticks;
        row->is_nan = look == LOOKS_NAN;
    } else {
        row->recoveries += row->bad_reads != 0;
        row->bad_reads = 0;
        row->finite_reads++;
        row->last_finite_ticks = ticks;
    }
}

static bool is_small_read(const struct call *call) {
    const struct function *function = call->function;
    const struct kind_row *kind = call_in_lane(call)->kind;
    if (!kind || function->to_parameter == NO_PARAMETER || function->parameter_count <= SIZE_PARAMETER)
        return false;
    uint64_t size = call_argument(call, SIZE_PARAMETER);
    return (size == 2 || size == 4 || size == 8) && (kind->to_side == SIDE_PINNED || kind->to_side == SIDE_PAGEABLE) &&
           (kind->from_side == SIDE_DEVICE || call_does(call, TRAIT_FROM_DEVICE)) &&
           globs_match("count ByteCount", ' ', function->signature->parameters[SIZE_PARAMETER].name);
}

MAY_RACE static bool is_wanted(const struct reading_row *row) {
    return row && row->odd < READS_TO_TELL_A_TYPE && row->unread < MOST_COPIES_WITHOUT_A_WAIT;
}

MAY_RACE static void begin_copy(const struct call *call) {
    struct reading_state *state = &device_state(call->thread)->reading;
    struct open_call *open = call_in_lane(call);
    if (call->frame->depth || !call_does(call, TRAIT_COPY) || open->marks.is_captured || !is_small_read(call))
        return;
    struct reading_row *row =
        state->expected == READ_OF_INTEGER ? NULL : row_of(site_plain(open->site), state->expected == READ_OF_FLOAT);
    uintptr_t kind = (uintptr_t)open->kind;
    state->expected = READ_OF_UNKNOWN_TYPE;
    /* The reads of one line share their kind, so one integer among them must not send it to the short path. */
    if (!is_wanted((const struct reading_row *)map_get(&watched_kinds, kind))) {
        if (!is_wanted(row))
            return;
        map_put(&watched_kinds, kind, (uintptr_t)row);
    }
    open->repeats_allowed = 0;
    if (!is_wanted(row))
        return;
    row->unread++;
    struct awaited_read *read = state->awaited;
    while (read->row && read->row != row && read < state->awaited + COUNT_OF(state->awaited) - 1)
        read++;
    *read = (struct awaited_read){row, call_pointer(call, call->function->to_parameter),
                                  .size = call_argument(call, SIZE_PARAMETER)};
    call_stream(call, &read->stream);
    state->is_awaiting = true;
}

/* The program's own wait has just ended, so the number is where it will itself read it. */
MAY_RACE static void end_call(const struct call *call) {
    struct reading_state *state = &device_state(call->thread)->reading;
    if (LIKELY(!state->is_awaiting) || call->frame->depth || (call_does(call, TRAIT_ASYNCHRONOUS) && !call->result))
        return;
    uint64_t stream = 0, bits;
    bool is_of_one_stream = call_does(call, TRAIT_COPY | TRAIT_DRAINS_STREAM) && call_stream(call, &stream);
    state->is_awaiting = false;
    for (struct awaited_read *read = state->awaited; read < state->awaited + COUNT_OF(state->awaited); read++) {
        if (read->row && !call->result && is_of_one_stream && read->stream != stream) {
            state->is_awaiting = true;
            continue;
        }
        bits = 0;
        if (read->row && !call->result && peek(&call->thread->readable, &bits, read->address, read->size)) {
            read->row->unread = 0;
            count_read(read->row, look_at(bits, read->size, read->row->is_typed), call->returned_ticks);
        }
        read->row = NULL;
    }
}

const struct observer reading_observer = {
    .traits = TRAIT_COPY | TRAIT_WAIT, .skips_repeats = true, .with_kind = begin_copy, .after = end_call};

void readings_expect(enum read_type type) {
    if (thread_current)
        device_state(thread_current)->reading.expected = (uint8_t)type;
}

void readings_after_fork(void) {
    map_clear(&rows_by_place);
    map_clear(&watched_kinds);
    row_count = 0;
    if (thread_current)
        device_state(thread_current)->reading = (struct reading_state){0};
}
