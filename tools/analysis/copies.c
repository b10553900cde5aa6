#include "tools/analysis/copies.h"

#include "tools/libraries/dims.h"

enum end {
    END_UNKNOWN,
    END_HOST,
    END_DEVICE,
};

enum {
    COPY_TO_DEVICE = 1, /* the bits of a cudaMemcpyKind */
    COPY_FROM_DEVICE = 2,
    COPY_DEFAULT = 4,
    MEMORY_TYPE_HOST = 1,
    MEMORY_TYPE_UNIFIED = 4,
};

struct endpoint {
    enum end side;
    uint64_t address; /* 0 when it has none */
};

struct endpoint_names {
    const char *arguments, *pitched, *type, *host, *device;
};

static const struct endpoint_names source_names = {"src|srcHost|srcs", "srcPtr.ptr", "srcMemoryType", "srcHost",
                                                   "srcDevice"};
static const struct endpoint_names target_names = {"dst|dstHost|dsts", "dstPtr.ptr", "dstMemoryType", "dstHost",
                                                   "dstDevice"};

static int64_t field(struct value structure, const char *name, int64_t absent) {
    return value_integer(value_field(structure, name), absent);
}

static int64_t size_of_batch(struct value sizes, int64_t count) {
    int64_t total = (int64_t)sizes.count == count ? 0 : -1;
    for (size_t i = 0; total >= 0 && i < sizes.count; i++) {
        int64_t size = value_integer(value_element(sizes, i), -1);
        if (size < 0 || __builtin_add_overflow(total, size, &total))
            total = -1;
    }
    return total;
}

static int64_t size_of(const struct arguments *arguments, struct value description) {
    if (value_is_known(value_field(description, "WidthInBytes")))
        return checked_product(
            checked_product(field(description, "WidthInBytes", -1), field(description, "Height", -1)),
            field(description, "Depth", 1));
    /* With an array on either side, the runtime's extent is in elements. */
    if (value_is_known(description))
        return field(description, "srcArray", 0) || field(description, "dstArray", 0)
                   ? -1
                   : checked_product(checked_product(field(description, "extent.width", -1),
                                                     field(description, "extent.height", -1)),
                                     field(description, "extent.depth", -1));
    if (argument_find(arguments, "sizes") >= 0)
        return size_of_batch(argument_named(arguments, "sizes"), argument_integer(arguments, "count", -1));
    if (argument_find(arguments, "elemSize") >= 0)
        return checked_product(
            checked_product(argument_integer(arguments, "rows|n", -1), argument_integer(arguments, "cols", 1)),
            argument_integer(arguments, "elemSize", -1));
    return checked_product(argument_integer(arguments, "count|ByteCount|size|width", -1),
                           argument_integer(arguments, "height", 1));
}

static struct endpoint endpoint_of(const struct arguments *arguments, struct value description,
                                   const struct endpoint_names *names) {
    int64_t type = field(description, names->type, 0);
    if (type == MEMORY_TYPE_HOST)
        return (struct endpoint){END_HOST, (uint64_t)field(description, names->host, 0)};
    if (type)
        return (struct endpoint){type == MEMORY_TYPE_UNIFIED ? END_UNKNOWN : END_DEVICE,
                                 (uint64_t)field(description, names->device, 0)};
    struct value address = argument_named(arguments, names->arguments);
    if (address.kind == VALUE_HANDLE)
        return (struct endpoint){END_DEVICE, 0};
    return (struct endpoint){
        END_UNKNOWN, (uint64_t)field(description, names->pitched, address.count == 1 ? value_integer(address, 0) : 0)};
}

static int64_t kind_from_traits(uint64_t traits) {
    int kind = (traits & TRAIT_TO_DEVICE ? COPY_TO_DEVICE : 0) | (traits & TRAIT_FROM_DEVICE ? COPY_FROM_DEVICE : 0);
    return kind ? kind : COPY_DEFAULT;
}

/* An address in no allocation is the host's, provided that the trace has every allocation. */
static void locate(struct endpoint *endpoint, const struct memory *memory, bool is_complete, enum copy_side stated) {
    if (endpoint->side == END_UNKNOWN && stated != SIDE_UNKNOWN)
        endpoint->side = stated == SIDE_DEVICE ? END_DEVICE : END_HOST;
    if (endpoint->side != END_UNKNOWN || !endpoint->address)
        return;
    const struct allocation *allocation = memory_find(memory, endpoint->address, NULL);
    if (allocation)
        endpoint->side = allocation->kind == ALLOCATION_PINNED ? END_HOST : END_DEVICE;
    else if (is_complete)
        endpoint->side = END_HOST;
}

static struct copy read_copy(const struct memory *memory, const struct arguments *arguments) {
    uint64_t traits = arguments->signature->traits;
    struct value description = argument_named(arguments, "p|pCopy");
    struct endpoint from = endpoint_of(arguments, description, &source_names),
                    to = endpoint_of(arguments, description, &target_names);
    int64_t kind = field(description, "kind", argument_integer(arguments, "kind", -1));
    kind = kind < 0 ? kind_from_traits(traits) : kind;
    if (kind < COPY_DEFAULT) {
        from.side = kind & COPY_FROM_DEVICE ? END_DEVICE : END_HOST;
        to.side = kind & COPY_TO_DEVICE ? END_DEVICE : END_HOST;
    } else if (traits & (TRAIT_TO_DEVICE | TRAIT_FROM_DEVICE)) {
        (traits & TRAIT_TO_DEVICE ? &to : &from)->side = END_DEVICE;
    }
    bool is_complete = memory_is_complete(memory, arguments->call->start_ns);
    /* The kind tells where the events cannot. */
    const struct kind *own = arguments->call->kind;
    bool asks_kind = own && (arguments->is_stated || arguments->call->is_repeat || !is_complete);
    enum copy_side from_side = asks_kind ? own->row->from_side : SIDE_UNKNOWN,
                   to_side = asks_kind ? own->row->to_side : SIDE_UNKNOWN;
    locate(&from, memory, is_complete, from_side);
    locate(&to, memory, is_complete, to_side);
    struct copy copy = {size_of(arguments, description), .direction = DIRECTION_UNKNOWN};
    if (from.side == END_UNKNOWN || to.side == END_UNKNOWN)
        return copy;
    copy.direction = from.side == END_HOST ? (to.side == END_HOST ? HOST_TO_HOST : HOST_TO_DEVICE)
                                           : (to.side == END_HOST ? DEVICE_TO_HOST : DEVICE_TO_DEVICE);
    uint64_t host_address = from.side == END_HOST ? from.address : to.address;
    enum copy_side host_side = from.side == END_HOST ? from_side : to_side;
    bool is_unpinned = host_side != SIDE_UNKNOWN
                           ? host_side == SIDE_PAGEABLE
                           : is_complete && host_address && !memory_find(memory, host_address, NULL);
    is_unpinned = argument_integer(arguments, "pageable", is_unpinned); /* which an imported call states */
    copy.is_pageable = from.side != to.side && traits & TRAIT_ASYNCHRONOUS && is_unpinned;
    return copy;
}

struct copy copy_decode(const struct memory *memory, const struct call *call) {
    struct copy *known = call->is_stated && call->kind ? &memory->copies[call->kind->index] : NULL;
    if (known && known->is_read)
        return *known;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    struct copy copy = read_copy(memory, &arguments);
    copy.is_read = true;
    return known ? *known = copy : copy;
}

static void add_to_total(struct copy_total *total, struct copy copy, uint64_t count, int64_t host_ns) {
    total->calls += count;
    total->unsized += copy.bytes < 0 ? count : 0;
    total->bytes += copy.bytes < 0 ? 0 : count * (uint64_t)copy.bytes;
    total->host_ns += host_ns < 0 ? 0 : (uint64_t)host_ns;
}

void device_add_copy(struct device *device, struct copy copy, uint64_t count, int64_t host_ns) {
    add_to_total(&device->copies[copy.direction], copy, count, host_ns);
    if (copy.is_pageable)
        add_to_total(&device->pageable, copy, count, host_ns);
}
