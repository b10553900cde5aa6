#include "shim/record/shapes.h"

#include "common/block.h"
#include "common/count.h"
#include "shim/base/hash.h"
#include "shim/base/pages.h"

enum {
    NEAR_BUCKETS = 1 << 7,
    FAR_BUCKETS = 1 << 15,
    WAYS = 7,
    TRIES = 4, /* one near bucket, and then far ones */
    SMALLEST_ADDRESS_BITS = 40,
};

/* Below the hash of an attribute's value. */
enum {
    WHICH = 0xffff,
    LANES = 1024,
    LANE = (LANES - 1) * (WHICH + 1), /* that set it last */
    ANY_LANE = LANE,                  /* one beyond those, or several */
    VALUE_UNIT = LANES * (WHICH + 1),
    HOLDS_ATTRIBUTES = 2, /* in `rest`, which then has their lane too */
};

/* A program sets an object from one thread at a time, so only taking a place is atomic. */
struct object {
    _Alignas(64) uint64_t rest; /* its creation, and the attributes for which there was no place. 0 if unknown */
    uint64_t attributes[6];
    uint64_t *key;
};

/* Descriptors come and go at ever new addresses, so looking for one must touch a single cache line. */
struct bucket {
    _Alignas(64) uint64_t handles[WAYS];
    bool has_overflowed;
};

/* Most programs have few, and never touch the pages of the larger table. */
static struct {
    struct bucket buckets[NEAR_BUCKETS];
    struct object objects[WAYS][NEAR_BUCKETS];
} near;

static struct far_table {
    struct bucket buckets[FAR_BUCKETS];
    struct object objects[WAYS][FAR_BUCKETS];
} *far;

struct position {
    struct bucket *bucket;
    struct object *first;
    size_t stride;
};

static inline struct position position_of(uint64_t handle, unsigned try) {
    size_t index = (size_t)(handle * 0x9e3779b97f4a7c15 >> 40) + try;
    if (LIKELY(!try))
        return (struct position){&near.buckets[index % NEAR_BUCKETS], &near.objects[0][index % NEAR_BUCKETS],
                                 NEAR_BUCKETS};
    struct far_table *table = LOAD(far);
    return (struct position){&table->buckets[index % FAR_BUCKETS], &table->objects[0][index % FAR_BUCKETS],
                             FAR_BUCKETS};
}

/* A bit for each way that holds it. Without branches, since which way that is cannot be predicted. */
static inline unsigned ways_with(const struct bucket *bucket, uint64_t handle) {
    unsigned ways = 0;
#pragma GCC unroll 7
    for (unsigned way = 0; way < WAYS; way++)
        ways |= (unsigned)(LOAD(bucket->handles[way]) == handle) << way;
    return ways;
}

static inline struct object *find(uint64_t handle) {
    for (unsigned try = 0; handle && try < TRIES; try++) {
        struct position at = position_of(handle, try);
        unsigned ways = ways_with(at.bucket, handle);
        if (ways)
            return at.first + __builtin_ctz(ways) * at.stride;
        if (!LOAD(at.bucket->has_overflowed))
            break;
    }
    return NULL;
}

RARELY_CALLED static bool make_far_table(void) {
    struct far_table *table = pages_map(sizeof *table), *none = NULL;
    if (!__atomic_compare_exchange_n(&far, &none, table, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        pages_unmap(table, sizeof *table);
    return LOAD(far) != NULL;
}

static struct object *claim(uint64_t handle) {
    for (unsigned try = 0; try < TRIES; try++) {
        struct position at = position_of(handle, try);
        for (size_t way = 0; way < WAYS; way++) {
            uint64_t *key = &at.bucket->handles[way], none = 0;
            if (!LOAD(*key) &&
                __atomic_compare_exchange_n(key, &none, handle, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
                at.first[way * at.stride].key = key;
                return at.first + way * at.stride;
            }
        }
        if (!LOAD(far) && !make_far_table())
            break;
        STORE(at.bucket->has_overflowed, true);
    }
    return NULL;
}

static void define(uint64_t handle, uint64_t hash) {
    struct object *object = find(handle);
    if (!object && (!handle || !(object = claim(handle))))
        return;
    object->rest = hash & ~(uint64_t)HOLDS_ATTRIBUTES;
    memset(object->attributes, 0, sizeof object->attributes);
}

/* Unknown stays unknown. */
static uint64_t add(uint64_t hash, uint64_t more) {
    return hash ? hash_mix(hash, more) | 1 : 0;
}

static inline uint64_t add_found(uint64_t hash, uint64_t handle, const struct object *object) {
    if (!object || !object->rest)
        return handle ? 0 : add(hash, 0);
    uint64_t content = object->rest & ~(uint64_t)LANE;
    for (size_t i = 0; i < COUNT_OF(object->attributes); i++)
        content += (object->attributes[i] & ~(uint64_t)LANE) * (2 * i + 1);
    return add(hash, content);
}

static uint64_t add_object(uint64_t hash, uint64_t handle) {
    return add_found(hash, handle, find(handle));
}

static inline uint64_t mark_of(const struct lane *lane) {
    uint64_t number = lane->slot->origin.lane;
    return number < LANES ? number * (WHICH + 1) : ANY_LANE;
}

static inline bool is_another_lanes(uint64_t setting, uint64_t mark) {
    return (setting & LANE) != mark || mark == ANY_LANE;
}

static inline bool was_set_in_another_lane(const struct object *object, uint64_t mark) {
    for (size_t i = 0; object && i < COUNT_OF(object->attributes) && object->attributes[i]; i++)
        if (is_another_lanes(object->attributes[i], mark))
            return true;
    return object && object->rest & HOLDS_ATTRIBUTES && is_another_lanes(object->rest, mark);
}

static uint64_t add_array(uint64_t hash, const struct argument *argument, bool holds_handles, size_t element_size) {
    if (!holds_handles && element_size != sizeof(uint64_t) && argument->size != sizeof(uint64_t))
        return add(hash, checksum(argument->bytes, argument->size));
    for (size_t at = 0; at + sizeof(uint64_t) <= argument->size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, argument->bytes + at, sizeof word);
        /* An attribute may be an address, whatever its type says. Two narrow numbers are not, nor is a negative one. */
        bool is_address =
            element_size != sizeof(uint32_t) && word >> SMALLEST_ADDRESS_BITS && -word >> SMALLEST_ADDRESS_BITS;
        hash = holds_handles ? add_object(hash, word) : add(hash, is_address ? UINT64_MAX : word);
    }
    return hash;
}

__attribute__((noinline)) static uint64_t add_arrays(uint64_t hash, const struct open_call *call) {
    const struct function *function = call->function;
    struct argument arguments[MAX_PARAMETERS];
    if (!arguments_split(function->signature, call->arguments, call->arguments_end, arguments))
        return 0;
    for (uint64_t left = function->shape_arrays; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        struct element element = function_element(function, i, arguments);
        hash = add_array(hash, &arguments[i], element.is_handle, element.size);
    }
    return hash;
}

/* A number's width in the event only ever grows, so one shape may get a few hashes, which does no harm. */
static inline uint64_t hash_plain_setting(const struct open_call *call) {
    uint64_t subject;
    const uint8_t *rest = call->arguments;
    return varint_take(&rest, call->arguments_end, &subject)
               ? add(call->function->id + 1, checksum(rest, (size_t)(call->arguments_end - rest)))
               : 0;
}

/* `shared` may be NULL. */
static inline uint64_t hash_call(const struct open_call *call, uint64_t mark, uint64_t *shared) {
    const struct function *function = call->function;
    uint64_t sum = function->id, factor = 0x9e3779b97f4a7c15;
    /* Independent products, which the processor works out side by side. */
    for (uint64_t left = function->shape_numbers; left; left &= left - 1, factor = factor * 5 + 2)
        sum += (function_argument(function, call->frame, __builtin_ctzll(left)) + 1) * (factor ^ factor >> 30 << 1);
    uint64_t hash = add(1, sum);
    for (uint64_t left = function->shape_handles; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        uint64_t handle =
            handle_identity(function_argument(function, call->frame, i), function->captures[i].element.size);
        const struct object *object = find(handle);
        hash = add_found(hash, handle, object);
        if (shared && was_set_in_another_lane(object, mark))
            *shared |= shape_shared_bit(i);
    }
    return function->shape_arrays ? add_arrays(hash, call) : hash;
}

static uint64_t hash_arguments(const struct open_call *call) {
    return hash_call(call, 0, NULL);
}

uint64_t shape_of_call(const struct lane *lane) {
    uint64_t shared = 0;
    uint64_t shape = hash_call(&lane->open[lane->depth - 1], mark_of(lane), &shared) >> (64 - SHAPE_BITS);
    return shape ? shape | shared : 0;
}

static uint64_t add_to_rest(uint64_t rest, uint64_t attribute) {
    uint64_t mark = attribute & LANE, sum = add(rest & ~(uint64_t)LANE, attribute & ~(uint64_t)LANE);
    if (rest & HOLDS_ATTRIBUTES && is_another_lanes(rest, mark))
        mark = ANY_LANE;
    return sum ? (sum & ~(uint64_t)LANE) | HOLDS_ATTRIBUTES | mark : 0;
}

/* The latest comes first, since it may undo an earlier one of another function. */
static inline void set(struct object *object, uint64_t attribute, uint64_t hash, uint64_t mark) {
    uint64_t moving = (hash >> 1) * VALUE_UNIT | mark | (attribute % WHICH + 1), wanted = moving & WHICH;
    if (!hash)
        object->rest = 0;
    for (size_t i = 0; i < COUNT_OF(object->attributes); i++) {
        uint64_t old = object->attributes[i];
        object->attributes[i] = moving;
        if (!old || (old & WHICH) == wanted)
            return;
        moving = old;
    }
    object->rest = add_to_rest(object->rest, moving);
}

/* The answer to a question about an object is put into others. */
static void fill(const struct open_call *call, uint64_t hash, struct peek_cache *cache) {
    const struct function *function = call->function;
    struct argument arguments[MAX_PARAMETERS];
    if (!arguments_split(function->signature, call->arguments, call->arguments_end, arguments))
        return;
    for (uint64_t left = function->outputs; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        const struct parameter *parameter = &function->signature->parameters[i];
        if (parameter->count_kind != COUNT_PARAMETER || !function_element(function, i, arguments).is_handle)
            continue;
        uint64_t handle, *handles = (uint64_t *)arguments[i].value;
        for (uint64_t at = 0;
             at < arguments[parameter->count].value && peek(cache, &handle, handles + at, sizeof handle); at++)
            if (find(handle))
                define(handle, add(hash, at));
    }
}

void shapes_follow(const struct lane *lane, struct peek_cache *cache) {
    const struct open_call *call = &lane->open[lane->depth - 1];
    const struct function *function = call->function;
    uint64_t handle = function_argument(function, call->frame, function->subject);
    if (function->outputs >> function->subject & 1) {
        const void *place = (const void *)handle;
        handle = 0;
        peek(cache, &handle, place, function->subject_size);
    }
    handle = handle_identity(handle, function->subject_size);
    struct object *object = function->role == ROLE_CREATE ? NULL : find(handle);
    if (function->role == ROLE_SET && object) {
        uint64_t key = function->key < 0 ? 0 : function_argument(function, call->frame, function->key) + 1;
        set(object, function->id + key * 257,
            function->is_plain_setter ? hash_plain_setting(call) : hash_arguments(call), mark_of(lane));
    } else if (function->role == ROLE_CREATE) {
        define(handle, hash_arguments(call));
    } else if (function->role == ROLE_GET) {
        fill(call, add_object(hash_arguments(call), handle), cache);
    } else if (object) {
        STORE(*object->key, 0);
    }
}
