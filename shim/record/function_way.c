/* Decides how much a function's calls keep once the short path is open. */
#include "common/format.h"
#include "common/gpu_library.h"
#include "shim/base/settings.h"
#include "shim/base/text.h"
#include "shim/record/function.h"

static uint8_t counter_count;

/* What these do is rare, or cannot be told without their own arguments and outputs. */
static bool needs_every_argument(const struct function *function) {
    const uint64_t traits = TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS | TRAIT_RETAINS | TRAIT_COLLECTIVE | TRAIT_POLL |
                            TRAIT_INITIALISES | TRAIT_MAKES_CONTEXT | TRAITS_END_OF_CONTEXT | TRAIT_BEGINS_CAPTURE |
                            TRAIT_ENDS_CAPTURE | TRAIT_INSTANTIATES | TRAIT_LOADS_CODE | TRAIT_UNLOADS_CODE |
                            TRAIT_COMPILES | TRAIT_LOOKS_UP | TRAIT_STARTS_LIBRARY | TRAIT_BENCHMARKS |
                            TRAIT_TAKES_CUPTI | TRAIT_OPENS_WINDOW | TRAIT_CLOSES_WINDOW | TRAIT_PEER;
    enum family family = function->signature->family;
    return function->traits & traits || function->role == ROLE_GET || family == FAMILY_NCCL || family == FAMILY_CUPTI ||
           family == FAMILY_NVRTC || family == FAMILY_NVJITLINK;
}

/* Of the driver's objects, only events come and go all the time. */
static bool is_frequent_setter(const struct function *function) {
    const struct signature *signature = function->signature;
    return function->follows_objects && !needs_every_argument(function) && !(function->traits & TRAITS_WITH_SITE) &&
           (signature->family > FAMILY_RUNTIME ||
            glob_matches(span_of("*[Ee]vent*"), signature->parameters[signature->subject].c_type));
}

static bool is_simple_setter(const struct function *function) {
    const struct parameter *subject = &function->signature->parameters[function->subject];
    uint64_t own_output = function->role == ROLE_CREATE ? 1ULL << function->subject : 0;
    return function->follows_objects && function->role != ROLE_GET && function->outputs == own_output &&
           !function->descriptors && subject->count_kind == COUNT_ONE && function->subject_size == sizeof(uint64_t) &&
           (own_output ? function->has_small_outputs : subject->access == ACCESS_VALUE);
}

static bool takes_only_registers(const struct function *function) {
    for (int i = 0; i < function->parameter_count; i++) {
        const struct capture *capture = &function->captures[i];
        size_t size =
            function->signature->parameters[i].access == ACCESS_COPY ? capture->element.size : sizeof(uint64_t);
        if (capture->place.offset + size > COUNTED_ARGUMENTS * sizeof(uint64_t))
            return false;
    }
    return true;
}

/* One without a stream is a wait too. */
static bool is_plain_copy(const struct function *function) {
    return function->from_parameter != NO_PARAMETER && function->to_parameter != NO_PARAMETER &&
           function->stream_parameter != NO_PARAMETER;
}

/*
 * The short path passes on only the arguments that the table lists, so a newer release than the table knows, whose
 * functions may have more, stays on the full one.
 */
static enum way way_of(const struct function *function, unsigned fixed_bytes) {
    const struct library *library = function->library;
    if (!function->recorded || settings.record == RECORD_ALL || fixed_bytes > LARGEST_LATEST / 2 ||
        library->version / 100 > family_descriptions[library->family].newest)
        return WAY_FULL;
    if (function->traits & TRAIT_IDLE)
        return function->counter && takes_only_registers(function) ? WAY_IDLE : WAY_FULL;
    if (settings.record != RECORD_AUTO || !function->returns_status || function->result_mask != UINT32_MAX ||
        function->stack_bytes % sizeof(uint64_t) || function->stack_bytes > FORWARDED_STACK_BYTES ||
        needs_every_argument(function) || function->traits & TRAIT_WAIT ||
        (function->traits & TRAIT_COPY && !is_plain_copy(function)))
        return WAY_FULL;
    if (!function->follows_objects)
        return WAY_REPEAT;
    return function->counter && function->is_simple_setter && !function->repeat_observers ? WAY_SETTER : WAY_FULL;
}

static uint8_t take_counter(const struct function *function) {
    bool is_query =
        settings.record != RECORD_ALL && !function->observers && function->traits & (TRAIT_IDLE | TRAIT_POLL);
    return function->recorded && (is_query || is_frequent_setter(function)) && counter_count < LANE_COUNTERS
               ? ++counter_count
               : 0;
}

void function_choose_way(struct function *function, unsigned fixed_bytes) {
    function->is_simple_setter = is_simple_setter(function);
    function->counter = take_counter(function);
    function->has_sizes =
        function->traits & (TRAITS_DEVICE_WORK | TRAIT_PLANS | TRAIT_BENCHMARKS) ||
        !(needs_every_argument(function) || function->role != ROLE_NONE || function->traits & TRAIT_IDLE);
    function->way = (uint8_t)way_of(function, fixed_bytes);
}
