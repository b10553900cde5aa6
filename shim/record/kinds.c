#include "shim/record/kinds.h"

#include "shim/base/frequent.h"
#include "shim/base/settings.h"
#include "shim/record/key.h"
#include "shim/record/objects.h"
#include "shim/store/file.h"

#include <errno.h>

enum {
    FIRST_OCCURRENCES = 3,
    FEWEST_CALLS_OF_A_COSTLY_KIND = 16,
    SHARE_FOR_OTHER_CALLS = 16, /* of the table, for the exact kinds of calls that submit no work */
    DRAFT_OFFSET = 24 << 10,    /* in the lane's scratch space, after the arguments */
    PER_THREAD_STREAM = 2,
    MOST_DEVICES = 256,
};

/* Keeps the keys of the sorts of row apart. */
enum level {
    LEVEL_COARSE = 1,
    LEVEL_LINE,
    LEVEL_FUNCTION,
    LEVEL_PIECE,
    LEVEL_FAILURE,
    LEVEL_SAMPLE,
};

struct work_plan work_plan;

static struct frequent merged_kinds;
static uint64_t bytes_of_other_calls;

void work_plan_need_full_path(enum full_path_reason reason, bool is_needed) {
    if (is_needed)
        __atomic_fetch_or(&work_plan.needs_full_path, (uint8_t)reason, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_and(&work_plan.needs_full_path, (uint8_t)~reason, __ATOMIC_SEQ_CST);
}

bool kinds_are_in_use(const struct lane *lane) {
    return settings.record == RECORD_AUTO && lane_calls_so_far(lane) > settings.full_calls;
}

MAY_RACE bool call_stream(const struct call *call, uint64_t *stream) {
    const struct function *function = call->function;
    *stream = 0;
    if (function->stream_parameter != NO_PARAMETER) {
        *stream = call_argument(call, function->stream_parameter);
    } else if (function->config_parameter != NO_PARAMETER) {
        const char *config = call_pointer(call, function->config_parameter);
        if (!peek(&call->thread->readable, stream, config + function->config_stream_offset, sizeof *stream))
            return false;
    } else if (function->traits & TRAIT_COMPUTE) {
        const struct object *handle = object_find(call_handle(call, 0));
        if (!object_is_live(handle) || !(handle->flags & OBJECT_HAS_STREAM))
            return false;
        *stream = handle->stream;
    }
    *stream = !*stream && function->traits & TRAIT_PER_THREAD ? PER_THREAD_STREAM : *stream;
    return true;
}

static const struct open_call *around_with_kind(const struct call *call) {
    for (uint64_t depth = call->frame->depth; depth--;)
        if (call->lane->open[depth].kind)
            return &call->lane->open[depth];
    return NULL;
}

/* What every level of kind has. */
MAY_RACE static struct kind_row outline(const struct call *call) {
    const struct open_call *open = call_in_lane(call), *parent = around_with_kind(call);
    bool is_work = call_does(call, TRAITS_DEVICE_WORK);
    struct kind_row kind = {
        .header = {sizeof kind, ROW_CALL, 0},
        .first_id = open->id,
        .parent = parent ? parent->kind->header.number : 0,
        .site = open->site,
        .kernel_plus_one = open->kernel_plus_one,
        .function_plus_one = (uint16_t)(call->function->id + 1),
        .outermost_plus_one = (uint16_t)(call->lane->open[0].function->id + 1),
        .device_plus_one = (uint16_t)(call->lane->device < MOST_DEVICES ? call->lane->device + 1 : 0),
        .flags = (call->frame->depth ? KIND_NESTED : 0) | (open->marks.is_captured ? KIND_CAPTURED : 0),
        .source = is_work ? LOAD(work_plan.source) : SOURCE_NONE,
    };
    if ((is_work || call_does(call, TRAIT_DRAINS_STREAM)) && call_stream(call, &kind.stream)) {
        const struct object *stream = kind.stream > PER_THREAD_STREAM ? object_find(kind.stream) : NULL;
        kind.flags |= KIND_HAS_STREAM;
        if (object_is_live(stream) && stream->device >= 0)
            kind.device_plus_one = (uint16_t)(stream->device + 1);
    }
    return kind;
}

static uint64_t outline_key(const struct kind_row *kind, enum level level) {
    const size_t start = offsetof(struct kind_row, stream);
    return hash_mix(checksum((const char *)kind + start, sizeof *kind - start), level);
}

static struct kind_row *find_or_add(const struct kind_row *kind, enum level level, enum table_claim claim) {
    uint64_t key = outline_key(kind, level);
    struct kind_row *found = table_find(key);
    return found ? found : table_add(key, &kind->header, claim);
}

/* The last resort has nothing but functions, so there can be only so many. */
static struct kind_row *kind_of_function(const struct lane *lane, const struct open_call *call, struct kind_row kind) {
    const struct open_call *around = call;
    while (around > lane->open && !(--around)->kind)
        continue;
    const struct kind_row *parent =
        around != call && around->kind ? kind_of_function(lane, around, *around->kind) : NULL;
    kind = (struct kind_row){.header = {sizeof kind, ROW_CALL, 0},
                             .first_id = call->id,
                             .parent = parent ? parent->header.number : 0,
                             .function_plus_one = kind.function_plus_one,
                             .outermost_plus_one = kind.outermost_plus_one,
                             .device_plus_one = kind.device_plus_one,
                             .flags = (kind.flags & ~KIND_HAS_STREAM) | KIND_COARSE,
                             .source = kind.source};
    return find_or_add(&kind, LEVEL_FUNCTION, CLAIM_FUNCTION);
}

static struct kind_row *kind_of_line(const struct call *call, struct kind_row kind) {
    kind.kernel_plus_one = 0;
    kind.flags |= KIND_COARSE;
    struct kind_row *found = find_or_add(&kind, LEVEL_LINE, CLAIM_LINE);
    return found ? found : kind_of_function(call->lane, call_in_lane(call), kind);
}

/* A call on its way to a kind with sizes. */
struct sized_call {
    const struct call *call;
    const struct kind_facts *facts;
    struct argument arguments[MAX_PARAMETERS];
};

static void split_arguments(struct sized_call *sized) {
    uint8_t *bytes = sized->call->lane->packed.block_bytes;
    arguments_split(sized->call->function->signature, bytes, call_copy_arguments(sized->call, bytes), sized->arguments);
}

static struct kind_row *define(const struct sized_call *sized, struct kind_row outline, uint64_t key,
                               enum table_claim claim) {
    const struct call *call = sized->call;
    if (!table_has_room(claim))
        return NULL;
    int saved_errno = errno;
    uint64_t since_ticks = clock_ticks();
    struct kind_row *draft = (struct kind_row *)(call->lane->packed.block_bytes + DRAFT_OFFSET);
    struct number_range *ranges = (struct number_range *)(draft + 1);
    *draft = outline;
    for (uint64_t left = outline.flags & KIND_COARSE ? call->function->sizes : 0; left; left &= left - 1)
        ranges[draft->range_count++] = (struct number_range){.least = UINT64_MAX};
    if (call_does(call, TRAIT_COMPUTE) && !objects_are_known(call->function, sized->arguments))
        draft->flags |= KIND_UNSIZED;
    draft->from_side = sized->facts->from_side;
    draft->to_side = sized->facts->to_side;
    uint8_t *start = (uint8_t *)(ranges + draft->range_count);
    uint8_t *end = objects_state_call(start, call->lane, call->function, sized->arguments);
    draft->call_size = (uint16_t)(end - start);
    draft->header.size = (uint16_t)(end - (uint8_t *)draft);
    struct kind_row *kind = table_add(key, &draft->header, claim);
    lane_excuse(call->lane, since_ticks);
    errno = saved_errno;
    return kind;
}

MAY_RACE static void widen_ranges(struct kind_row *kind, const struct sized_call *sized) {
    struct number_range *range = (struct number_range *)(kind + 1);
    for (uint64_t left = sized->call->function->sizes; left; left &= left - 1, range++) {
        uint64_t value = sized->arguments[__builtin_ctzll(left)].value;
        range->least = value < range->least ? value : range->least;
        range->most = value > range->most ? value : range->most;
        kind_add(&range->sum, value);
    }
}

/* Types and flags stay in its key, so that what it does say of its calls is true of them all. */
static struct kind_row *coarse_kind(const struct sized_call *sized, struct kind_row kind) {
    const struct function *function = sized->call->function;
    kind.flags |= KIND_COARSE;
    uint64_t key = outline_key(&kind, LEVEL_COARSE) + sized->facts->unnamed_kernel + 4ULL * sized->facts->from_side +
                   sized->facts->to_side;
    for (int i = 0; i < function->parameter_count; i++)
        if (function->signature->parameters[i].type.kind == VALUE_NAMED)
            key += sized->arguments[i].value * function->key_steps[i].factor;
    struct kind_row *found = table_find(key);
    return found ? found : define(sized, kind, key, CLAIM_COARSE_KIND);
}

/* The fuller the table, the more often a kind has to come. */
static bool is_costly(uint32_t count) {
    uint32_t needed = FEWEST_CALLS_OF_A_COSTLY_KIND;
    for (enum table_claim claim = CLAIM_EXACT_KIND + 1; claim < CLAIM_COSTLY_KIND && !table_has_room(claim); claim++)
        needed *= 2;
    return count >= needed;
}

static struct kind_row *new_kind(const struct sized_call *sized, uint64_t key) {
    const struct call *call = sized->call;
    struct kind_row wanted = outline(call), *kind = NULL;
    const struct open_call *parent = around_with_kind(call);
    bool is_work = call_does(call, TRAITS_DEVICE_WORK);
    if ((is_work || LOAD(bytes_of_other_calls) < table_capacity() / SHARE_FOR_OTHER_CALLS) &&
        (kind = define(sized, wanted, key, CLAIM_EXACT_KIND))) {
        FETCH_ADD(bytes_of_other_calls, is_work ? 0 : kind->header.size);
        return kind;
    }
    /* What a costly call does inside is as costly. */
    bool has_costly_parent = parent && !(parent->kind->flags & KIND_COARSE) && is_work;
    uint32_t count = frequent_add(&merged_kinds, key);
    if (has_costly_parent && count <= 1 && kind_calls(parent->kind) >= FEWEST_CALLS_OF_A_COSTLY_KIND &&
        (kind = define(sized, wanted, key, CLAIM_COSTLY_KIND)))
        return kind;
    if (is_work)
        table_note_bound(BOUND_KINDS);
    struct kind_row *coarse = coarse_kind(sized, wanted);
    bool has_ranges = coarse != NULL;
    coarse = coarse ? coarse : kind_of_line(call, wanted);
    if (coarse && is_costly(count) &&
        (kind = define(sized, wanted, key, is_work ? CLAIM_COSTLY_KIND : CLAIM_EXACT_KIND)))
        return kind;
    if (has_ranges)
        widen_ranges(coarse, sized);
    return coarse;
}

/* The driver's calls that submit nothing need their scalars only once a repeat has to stand for them. */
static bool needs_sizes(const struct call *call) {
    const struct function *function = call->function;
    return function->has_sizes && (function->traits & (TRAITS_DEVICE_WORK | TRAIT_WAIT) || !function->is_of_cuda ||
                                   kinds_are_in_use(call->lane));
}

struct kind_row *kind_of_call(const struct call *call, const struct kind_facts *facts) {
    const struct function *function = call->function;
    const struct open_call *open = call_in_lane(call), *parent = around_with_kind(call);
    if (!needs_sizes(call)) {
        struct kind_row wanted = outline(call), *kind = find_or_add(&wanted, LEVEL_LINE, CLAIM_LINE);
        return kind ? kind : kind_of_function(call->lane, open, wanted);
    }
    struct sized_call sized;
    sized.call = call;
    sized.facts = facts;
    if (function->may_list_descriptors)
        split_arguments(&sized);
    uint64_t arguments_key =
        open->arguments_key + (function->may_list_descriptors ? objects_key(function, sized.arguments)
                                                              : objects_key_of_frame(function, call->frame));
    /* The short path never runs inside a call without a kind. */
    if (call->frame->depth && parent != open - 1)
        arguments_key += hash_mix(call->lane->open[0].function->id, open[-1].function->id);
    uint64_t key = kind_key(arguments_key,
                            (struct circumstances){
                                .parent = parent ? parent->kind->header.number : 0,
                                .site = open->site,
                                .kernel = open->kernel_plus_one ? open->kernel_plus_one : facts->unnamed_kernel,
                                .device = call->lane->device,
                                .source = call_does(call, TRAITS_DEVICE_WORK) ? LOAD(work_plan.source) : SOURCE_NONE,
                                .from_side = facts->from_side,
                                .to_side = facts->to_side,
                                .is_captured = open->marks.is_captured,
                            });
    struct kind_row *kind = kind_with(call->lane, key, true);
    if (kind)
        return kind;
    if (!function->may_list_descriptors)
        split_arguments(&sized);
    return new_kind(&sized, key);
}

void kind_count(const struct open_call *call) {
    struct kind_row *kind = call->kind;
    uint64_t calls = kind_calls(kind) + 1, allowed = calls < FIRST_OCCURRENCES ? 0 : call->repeats_allowed;
    kind_add(&kind->calls[call->marks.is_untimed], 1);
    STORE(kind->full_from, allowed == UINT32_MAX ? UINT64_MAX : calls + allowed);
}

void kinds_count_failure(const struct call *call) {
    const struct open_call *open = call_in_lane(call);
    struct kind_row wanted = outline(call);
    wanted.header.sort = ROW_FAILURE;
    wanted.parent = open->kind ? open->kind->header.number : 0;
    wanted.status = (uint32_t)call->result;
    struct kind_row *failure = find_or_add(&wanted, LEVEL_FAILURE, CLAIM_COSTLY_KIND);
    if (!failure) {
        /* The call moves to the kind of its function, since a failure must lie under the kind that has counted it. */
        struct kind_row *general = open->kind ? kind_of_function(call->lane, open, *open->kind) : NULL;
        if (general) {
            kind_add(&open->kind->calls[open->marks.is_untimed], UINT64_MAX);
            kind_add(&general->calls[open->marks.is_untimed], 1);
        }
        wanted.parent = general ? general->header.number : 0;
        wanted.site = wanted.kernel_plus_one = 0;
        wanted.stream = 0;
        failure = find_or_add(&wanted, LEVEL_FAILURE, CLAIM_FUNCTION);
    }
    if (failure)
        kind_add(&failure->calls[open->kind && open->marks.is_untimed], 1);
}

struct kind_row *kind_of_piece(const struct kind_row *wanted) {
    struct kind_row piece = *wanted;
    piece.header = (struct row_header){sizeof piece, ROW_PIECE, 0};
    struct kind_row *kind = find_or_add(&piece, LEVEL_PIECE, CLAIM_OBJECT);
    if (kind)
        return kind;
    table_note_bound(BOUND_KINDS);
    piece = (struct kind_row){.header = piece.header,
                              .work = wanted->work,
                              .seen = wanted->seen,
                              .device_plus_one = wanted->device_plus_one,
                              .flags = KIND_COARSE | wanted->flags,
                              .source = wanted->source};
    return find_or_add(&piece, LEVEL_PIECE, CLAIM_FUNCTION);
}

struct kind_row *kind_of_sample(uint32_t site) {
    struct kind_row sample = {.header = {sizeof sample, ROW_SAMPLE, 0}, .site = site};
    struct kind_row *kind = find_or_add(&sample, LEVEL_SAMPLE, CLAIM_COARSE_KIND);
    sample.site = 0;
    return kind ? kind : find_or_add(&sample, LEVEL_SAMPLE, CLAIM_FUNCTION);
}

void kinds_after_fork(void) {
    object_table_after_fork();
    bytes_of_other_calls = 0;
    work_plan = (struct work_plan){0};
}
