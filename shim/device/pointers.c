/*
 * A launch on the full path leaves its parameters' words that could be addresses in a ring, which is no part of the
 * trace. Nothing more happens unless a kernel faults. Then each word is held against the memory that the process had at
 * that launch. A number, or a pointer that was in order, leads to no note. A graph's launches have a ring of their own,
 * since they run long after they were captured, and are held against the memory that there is now.
 */
#include "shim/device/pointers.h"

#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/device/driver.h"
#include "shim/device/fault.h"
#include "shim/device/memory.h"
#include "shim/device/parameters.h"
#include "shim/device/peers.h"
#include "shim/process/trace.h"

enum {
    LAUNCHES = 2048,
    MOST_POINTERS = 16,
    MOST_NOTES = 200,
    NO_INDEX = UINT8_MAX,
    WIDEST_ACCESS = 16,
    STATUS_MISALIGNED = 716,
    ATTRIBUTE_MEMORY_TYPE = 2,
    ATTRIBUTE_PAGEABLE_ACCESS = 88,
};

struct pointer {
    uint64_t address : 56, index : 8;
    uint16_t offset; /* in a struct */
    uint8_t sort;
} __attribute__((packed));

struct launch {
    uint64_t ticks;
    uint32_t site, kernel_plus_one;
    int16_t device;
    uint16_t count;
    struct pointer pointers[MOST_POINTERS];
};

static struct ring {
    uint64_t count;
    struct launch launches[LAUNCHES];
} direct, captured;

static bool graphs_were_updated;

/* Below 4 GiB, a word of unknown type is more likely a size. */
static void add_words(struct launch *launch, struct thread *thread, const char *value, struct kernel_parameter where) {
    uint64_t words[LARGEST_SEARCHED_PARAMETER / sizeof(uint64_t)];
    if (!peek(&thread->readable, words, value, where.size))
        return;
    for (size_t i = 0; i < where.size / sizeof *words && launch->count < MOST_POINTERS; i++)
        if (words[i] >> (where.sort == PARAMETER_POINTER ? PEEK_PAGE_BITS : 32) && !(words[i] >> 56))
            launch->pointers[launch->count++] =
                (struct pointer){words[i], where.index, (uint16_t)(i * sizeof *words), where.sort};
}

static void add_from_array(struct launch *launch, const struct call *call, const char *const *values) {
    const char *value;
    for (const struct kernel_parameter *each = parameters_of_launch(call); each && each->size; each++)
        if (peek(&call->thread->readable, &value, values + each->index, sizeof value))
            add_words(launch, call->thread, value, *each);
}

/* `extra` is a list of keys and values: 1 leads to a buffer with all parameters, 2 to its size, and 0 ends it. */
static void add_from_buffer(struct launch *launch, const struct call *call, const uintptr_t *extra) {
    struct peek_cache *readable = &call->thread->readable;
    uintptr_t pair[2], values[3] = {0};
    size_t size;
    for (size_t i = 0; i < 2 && peek(readable, pair, extra + 2 * i, sizeof pair) && pair[0] - 1 < 2; i++)
        values[pair[0]] = pair[1];
    if (!peek(readable, &size, (const void *)values[2], sizeof size))
        return;
    const struct kernel_parameter *each = parameters_of_launch(call);
    size_t searched = size < LARGEST_SEARCHED_PARAMETER ? size : LARGEST_SEARCHED_PARAMETER;
    if (!each)
        add_words(launch, call->thread, (const char *)values[1],
                  (struct kernel_parameter){(uint16_t)searched, 0, NO_INDEX, PARAMETER_STRUCT});
    for (; each && each->size && each->offset != UNKNOWN_OFFSET && each->offset + each->size <= size; each++)
        add_words(launch, call->thread, (const char *)values[1] + each->offset, *each);
}

/* The runtime passes its launches on to the driver's. Under CUDA_LAUNCH_BLOCKING, the guilty launch is one that fails.
 */
MAY_RACE static void keep_pointers(const struct call *call) {
    const struct function *function = call->function;
    if (function->signature->family != FAMILY_DRIVER || (call->result && !fault_is_sticky((int)call->result)))
        return;
    /* They end with (kernelParams, extra), except a cooperative launch, which has no `extra`. */
    int last = function->parameter_count - 1;
    bool has_extra = function->signature->parameters[last].name.text[0] == 'e';
    const void *array = call_pointer(call, last - has_extra), *extra = has_extra ? call_pointer(call, last) : NULL;
    const struct open_call *open = call_in_lane(call);
    struct launch launch;
    launch.count = 0;
    if (array)
        add_from_array(&launch, call, array);
    else if (extra)
        add_from_buffer(&launch, call, extra);
    if (!launch.count)
        return;
    launch.ticks = open->ticks;
    launch.site = open->site;
    launch.kernel_plus_one = open->kernel_plus_one;
    launch.device = (int16_t)(open->kind ? open->kind->device_plus_one - 1 : call->lane->device);
    struct ring *ring = open->marks.is_captured ? &captured : &direct;
    memcpy(&ring->launches[FETCH_ADD(ring->count, 1) % LAUNCHES], &launch,
           offsetof(struct launch, pointers) + launch.count * sizeof *launch.pointers);
}

const struct observer pointer_observer = {.traits = TRAIT_LAUNCH, .skips_repeats = true, .after = keep_pointers};

static void see_graph_update(const struct call *call) {
    (void)call;
    STORE(graphs_were_updated, true);
}

/* After one of these, a graph may no longer have the pointers that were captured. */
const struct observer graph_update_observer = {
    .names = "cu*GraphExecUpdate* cu*GraphNodeSetParams* cu*GraphExecNodeSetParams* cu*KernelNodeSetParams*",
    .essential = true,
    .skips_repeats = true,
    .before = see_graph_update};

/* Such as a module's variables, or another process's memory. This query succeeds for any address. */
static bool is_known_to_driver(uint64_t address) {
    int attribute = ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    return DRIVER(cuPointerGetAttributes, 1, &attribute, (void *[]){&type}, address) == 0 && type;
}

static bool is_out_of_reach_on_host(struct pointer pointer, int device) {
    int has_access = 0;
    return pointer.sort != PARAMETER_STRUCT && peek_is_readable(NULL, (const void *)(uintptr_t)pointer.address, 1) &&
           (DRIVER(cuDeviceGetAttribute, &has_access, ATTRIBUTE_PAGEABLE_ACCESS, device > 0 ? device : 0) ||
            !has_access) &&
           !is_known_to_driver(pointer.address);
}

static bool is_foreign(const struct whereabouts *memory, int device) {
    const struct holding *holding = &memory->last.holding;
    return holding->pool && holding->sort != HOLDING_MANAGED && device >= 0 && (int)holding->pool != device + 1;
}

struct hearing {
    const struct launch *launch;
    bool is_captured, is_misaligned; /* the second is what the fault was */
    bool has_only_foreign;
    struct whereabouts memory[MOST_POINTERS];
};

/* A `doubt` of docs/trace-format.md, or NULL. */
static const char *judge(struct hearing *hearing, size_t i) {
    struct pointer pointer = hearing->launch->pointers[i];
    struct whereabouts *memory = &hearing->memory[i];
    const struct holding *holding = &memory->last.holding;
    int device = hearing->launch->device;
    if (hearing->is_misaligned)
        return holding->key && pointer.address % WIDEST_ACCESS ? "misaligned" : NULL;
    if (!holding->key)
        return is_out_of_reach_on_host(pointer, device) ? "host" : NULL;
    /* A graph allocates its stream-ordered memory anew in each run. The driver knows a pool's and a reserved range. */
    if (memory->is_freed && holding->sort == HOLDING_POOLED)
        return hearing->is_captured ? NULL : "freed";
    if (memory->is_freed)
        return holding->sort == HOLDING_MAPPING || memory->is_reused || !is_known_to_driver(pointer.address) ? "freed"
                                                                                                             : NULL;
    if (is_foreign(memory, device))
        return !peers_may_reach(device, holding) ? "foreign" : hearing->has_only_foreign ? "peer" : NULL;
    if (hearing->is_captured || !holding->pool)
        return NULL;
    memory->last.ticks = history_tensor_freed_at(holding->pool - 1, pointer.address, hearing->launch->ticks);
    return memory->last.ticks ? "cached" : NULL;
}

static void note_doubt(const struct hearing *hearing, size_t i, const char *doubt) {
    const struct launch *launch = hearing->launch;
    const struct freed_memory *memory = &hearing->memory[i].last;
    struct pointer pointer = launch->pointers[i];
    struct note note = note_begin(NOTE(pointer));
    note_text(&note, FIELD(pointer, doubt), doubt);
    note_number(&note, FIELD(pointer, kernel), (int64_t)launch->kernel_plus_one - 1);
    note_number(&note, FIELD(pointer, site), launch->site);
    note_number(&note, FIELD(pointer, device), launch->device);
    note_number(&note, FIELD(pointer, launch_ticks), launch->ticks);
    note_number(&note, FIELD(pointer, captured), hearing->is_captured);
    if (pointer.index != NO_INDEX)
        note_number(&note, FIELD(pointer, parameter), pointer.index);
    if (pointer.sort == PARAMETER_STRUCT)
        note_number(&note, FIELD(pointer, offset), pointer.offset);
    if (memory->holding.key) {
        note_number(&note, FIELD(pointer, address), pointer.address);
        note_number(&note, FIELD(pointer, start), memory->holding.key);
        note_number(&note, FIELD(pointer, bytes), memory->holding.bytes);
        note_number(&note, FIELD(pointer, owner), (int64_t)memory->holding.pool - 1);
        note_number(&note, FIELD(pointer, made_site), memory->holding.site);
    }
    if (memory->ticks)
        note_number(&note, FIELD(pointer, freed_ticks), memory->ticks);
    if (memory->function_plus_one) {
        note_number(&note, FIELD(pointer, freed_by), memory->function_plus_one - 1);
        note_number(&note, FIELD(pointer, freed_site), memory->site);
    }
    trace_note(&note);
}

static void find_memory(struct hearing *hearing) {
    const struct launch *launch = hearing->launch;
    hearing->has_only_foreign = true;
    for (size_t i = 0; i < launch->count; i++) {
        hearing->memory[i] =
            memory_find(launch->pointers[i].address, hearing->is_captured ? UINT64_MAX : launch->ticks);
        hearing->has_only_foreign &=
            !hearing->memory[i].last.holding.pool || is_foreign(&hearing->memory[i], launch->device);
    }
}

/* Of each parameter of a kernel at a line, only the latest launch with a doubt of that sort is told. */
MAY_RACE static void hear_ring(const struct ring *ring, int status) {
    static struct map told;
    static struct launch launch;
    static struct hearing hearing;
    uint64_t count = LOAD(ring->count), notes = 0;
    hearing = (struct hearing){&launch, ring == &captured, .is_misaligned = status == STATUS_MISALIGNED};
    for (uint64_t back = 1; back <= LAUNCHES && back <= count && notes < MOST_NOTES; back++) {
        launch = ring->launches[(count - back) % LAUNCHES];
        find_memory(&hearing);
        uint64_t place = hash_mix(hearing.is_captured, (uint64_t)launch.site << 32 | launch.kernel_plus_one);
        for (size_t i = 0; i < launch.count; i++) {
            const char *doubt = judge(&hearing, i);
            uint64_t key =
                hash_mix(hash_mix(place, (uintptr_t)doubt), launch.pointers[i].offset << 8 | launch.pointers[i].index);
            if (!doubt || map_get(&told, key))
                continue;
            map_put(&told, key, true);
            note_doubt(&hearing, i, doubt);
            notes++;
        }
    }
}

void pointers_note_doubts(int status) {
    hear_ring(&direct, status);
    if (!LOAD(graphs_were_updated))
        hear_ring(&captured, status);
}
