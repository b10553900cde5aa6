#include "shim/cap/relevance.h"

#include "common/varint.h"
#include "shim/base/pages.h"

/* What the walk from the newest call to the oldest knows of one handle, or of one attribute of one handle. */
struct sighting {
    uint64_t key;
    struct verdict *destroy; /* of a destruction whose creation has not been reached */
    uint32_t epoch;          /* a handle's changes at each reference to it; an attribute's is that of its last setter */
    bool unwanted, destroy_is_last_call;
};

enum {
    MOST_SIGHTINGS = 1 << 17
};

static struct {
    struct sighting *sightings;
    size_t sighting_capacity;
    struct sighting overflow;
    bool has_loose_ends; /* some later call ended memory without saying which */
    struct argument arguments[MAX_PARAMETERS];
} walk;

static uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t mixed = (a ^ (a >> 29) ^ (b * 0xbf58476d1ce4e5b9)) * 0x9e3779b97f4a7c15;
    return (mixed ^ (mixed >> 32)) | 1ULL << 63;
}

/* When the table is crowded, a handle counts as live and an attribute as unseen, which only keeps more. */
static struct sighting *sighting_of(uint64_t key) {
    for (size_t i = 0; i < 64 && walk.sightings; i++) {
        struct sighting *sighting = &walk.sightings[(key + i) & (walk.sighting_capacity - 1)];
        if (!sighting->key)
            sighting->key = key;
        if (sighting->key == key)
            return sighting;
    }
    walk.overflow = (struct sighting){0};
    return &walk.overflow;
}

/* The runtime and the driver each report the same stream, so a handle is one family's. Memory is reported once. */
static uint64_t handle_key(const struct function *function, uint64_t handle) {
    enum family family = function->signature->family;
    return mix(handle, family == FAMILY_RUNTIME && function->traits & TRAIT_MEMORY ? FAMILY_DRIVER : family);
}

/* Visits the handles among the arguments other than the subject, until a visit returns true. */
static bool any_reference(const struct function *function, bool (*visit)(struct sighting *handle)) {
    const struct signature *signature = function->signature;
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct argument *argument = &walk.arguments[i];
        if (i == signature->subject || !function_element(function, i, walk.arguments).is_handle)
            continue;
        bool by_value = signature->parameters[i].access == ACCESS_VALUE;
        for (size_t at = 0; by_value ? !at : at + 8 <= argument->size; at += 8) {
            uint64_t handle = argument->value;
            if (!by_value)
                memcpy(&handle, argument->bytes + at, 8);
            if (handle && visit(sighting_of(handle_key(function, handle))))
                return true;
        }
    }
    return false;
}

static bool is_wanted(struct sighting *handle) {
    return !handle->unwanted;
}

/* The object is needed as it was at this moment, whatever was done to it later. */
static bool want(struct sighting *handle) {
    handle->unwanted = false;
    handle->epoch++;
    return false;
}

static uint64_t split_and_find_subject(const struct survivor *call) {
    const struct signature *signature = call->function->signature;
    const uint8_t *outputs = call->result.bytes, *end = outputs + call->result.size;
    uint64_t result, subject = 0;
    arguments_split(signature, call->arguments.bytes, call->arguments.bytes + call->arguments.size, walk.arguments);
    varint_take(&outputs, end, &result);
    arguments_add_outputs(signature, outputs, end, walk.arguments);
    const struct argument *argument = &walk.arguments[signature->subject];
    if (signature->parameters[signature->subject].access == ACCESS_VALUE)
        subject = argument->value;
    else if (argument->bytes)
        memcpy(&subject, argument->bytes, argument->size < 8 ? argument->size : 8);
    return handle_identity(subject, call->function->captures[signature->subject].element.size);
}

/* Lanes are dropped out of order, so another's later setter may come before the calls that need this one. */
static bool is_its_lanes_latest(const struct survivor *call, uint64_t key, uint32_t epoch) {
    const struct function *function = call->function;
    int attribute = function->signature->key;
    struct sighting *seen = sighting_of(mix(mix(mix(key, function->shapes_objects ? call->lane : 0), function->id),
                                            attribute < 0 ? 0 : walk.arguments[attribute].value));
    bool latest = seen->epoch != epoch + 1;
    seen->epoch = epoch + 1;
    return latest;
}

/*
 * A destruction stays unless its creation turns up and goes: that may lie in the head, or in another thread's lane
 * still. Of several in a row the first stays, and the last, which no older creation may then take with it.
 */
static void judge_destruction(struct verdict *verdict, struct sighting *handle) {
    bool is_last_call = !handle->epoch;
    if (handle->destroy)
        handle->destroy->kept = handle->destroy->follows_unseen_creation = handle->destroy_is_last_call;
    bool stays = is_last_call && verdict->follows_unseen_creation;
    *handle = (struct sighting){handle->key, stays ? NULL : verdict, handle->epoch + 1, true, is_last_call};
    verdict->kept = true;
}

static struct sighting *sighting_of_maker(const struct survivor *call) {
    return sighting_of(mix(call->maker, UINT64_MAX));
}

/*
 * Threads reuse one another's addresses and their calls are dropped out of order, so a free goes only together with
 * its own allocation. Each waits for the other.
 */
static void judge_free(const struct survivor *call, struct verdict *verdict, struct sighting *address) {
    struct sighting *maker = sighting_of_maker(call);
    if (maker->destroy)
        maker->destroy->kept = false;
    maker->destroy = verdict;
    verdict->is_superseded = address->unwanted;
    *address = (struct sighting){address->key, NULL, address->epoch + 1, true, false};
    verdict->kept = true;
}

static void judge_creation(const struct survivor *call, struct verdict *verdict, struct sighting *handle) {
    struct verdict *own = call->maker ? sighting_of_maker(call)->destroy : NULL, *destroy = own ? own : handle->destroy;
    verdict->kept = !handle->unwanted || (call->maker && !destroy && !walk.has_loose_ends);
    verdict->is_superseded = handle->unwanted;
    if (destroy) {
        destroy->kept = verdict->kept;
        destroy->is_superseded = false;
    }
    *handle = (struct sighting){handle->key, NULL, handle->epoch + 1, true, false};
}

/* The last reset of a device ends all that earlier ones did. */
static bool is_latest_reset(const struct survivor *call) {
    const uint8_t *at = call->arguments.bytes;
    uint64_t device;
    if (!varint_take(&at, at + call->arguments.size, &device))
        device = (uint64_t)call->device;
    return !sighting_of(mix(mix(0, call->function->id), device))->epoch++;
}

void relevance_judge(const struct survivor *call, struct verdict *verdict) {
    if (call->reason != SURVIVES_AS_STATE) {
        verdict->kept = true;
        if (arguments_split(call->function->signature, call->arguments.bytes,
                            call->arguments.bytes + call->arguments.size, walk.arguments))
            any_reference(call->function, want);
        return;
    }
    if (call->function->resets_device) {
        walk.has_loose_ends = true;
        verdict->kept = is_latest_reset(call);
        return;
    }
    uint64_t subject = split_and_find_subject(call), key = handle_key(call->function, subject);
    struct sighting *handle = sighting_of(key);
    switch (subject ? call->function->signature->role : ROLE_NONE) {
    case ROLE_DESTROY:
        walk.has_loose_ends |= !call->maker && call->function->traits & (TRAIT_MEMORY | TRAIT_UNMAPS);
        if (call->maker)
            judge_free(call, verdict, handle);
        else
            judge_destruction(verdict, handle);
        return;
    case ROLE_CREATE:
        judge_creation(call, verdict, handle);
        break;
    case ROLE_GET:
        if (any_reference(call->function, is_wanted)) {
            verdict->kept = true;
            want(sighting_of(key));
            break;
        }
        __attribute__((fallthrough));
    case ROLE_SET:
        verdict->kept = !handle->unwanted && is_its_lanes_latest(call, key, handle->epoch);
        break;
    default:
        verdict->kept = false;
    }
    if (verdict->kept)
        any_reference(call->function, want);
}

void relevance_begin(size_t call_count) {
    walk.has_loose_ends = false;
    for (walk.sighting_capacity = 1024; walk.sighting_capacity < 2 * call_count;)
        walk.sighting_capacity *= 2;
    if (walk.sighting_capacity > MOST_SIGHTINGS)
        walk.sighting_capacity = MOST_SIGHTINGS;
    walk.sightings = pages_map(walk.sighting_capacity * sizeof *walk.sightings);
}

void relevance_end(void) {
    pages_unmap(walk.sightings, walk.sighting_capacity * sizeof *walk.sightings);
}
