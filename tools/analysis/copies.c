#include "tools/analysis/copies.h"

#include "tools/libraries/dims.h"

enum side {
    SIDE_UNKNOWN,
    SIDE_HOST,
    SIDE_DEVICE,
};

enum {
    KIND_TO_DEVICE = 1, /* the bits of a cudaMemcpyKind */
    KIND_FROM_DEVICE = 2,
    KIND_DEFAULT = 4,
    MEMORY_TYPE_HOST = 1,
    MEMORY_TYPE_UNIFIED = 4,
};

struct endpoint {
    enum side side;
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
        return (struct endpoint){SIDE_HOST, (uint64_t)field(description, names->host, 0)};
    if (type)
        return (struct endpoint){type == MEMORY_TYPE_UNIFIED ? SIDE_UNKNOWN : SIDE_DEVICE,
                                 (uint64_t)field(description, names->device, 0)};
    struct value address = argument_named(arguments, names->arguments);
    if (address.kind == VALUE_HANDLE)
        return (struct endpoint){SIDE_DEVICE, 0};
    return (struct endpoint){
        SIDE_UNKNOWN, (uint64_t)field(description, names->pitched, address.count == 1 ? value_integer(address, 0) : 0)};
}

static int64_t kind_from_traits(uint64_t traits) {
    int kind = (traits & TRAIT_TO_DEVICE ? KIND_TO_DEVICE : 0) | (traits & TRAIT_FROM_DEVICE ? KIND_FROM_DEVICE : 0);
    return kind ? kind : KIND_DEFAULT;
}

/* An address in no allocation is the host's, provided that the trace has every allocation. */
static void locate(struct endpoint *endpoint, const struct memory *memory, bool is_complete) {
    if (endpoint->side != SIDE_UNKNOWN || !endpoint->address)
        return;
    const struct allocation *allocation = memory_find(memory, endpoint->address, NULL);
    if (allocation)
        endpoint->side = allocation->kind == ALLOCATION_PINNED ? SIDE_HOST : SIDE_DEVICE;
    else if (is_complete)
        endpoint->side = SIDE_HOST;
}

struct copy copy_decode(const struct memory *memory, const struct arguments *arguments) {
    uint64_t traits = arguments->signature->traits;
    struct value description = argument_named(arguments, "p|pCopy");
    struct endpoint from = endpoint_of(arguments, description, &source_names),
                    to = endpoint_of(arguments, description, &target_names);
    int64_t kind = field(description, "kind", argument_integer(arguments, "kind", -1));
    kind = kind < 0 ? kind_from_traits(traits) : kind;
    if (kind < KIND_DEFAULT) {
        from.side = kind & KIND_FROM_DEVICE ? SIDE_DEVICE : SIDE_HOST;
        to.side = kind & KIND_TO_DEVICE ? SIDE_DEVICE : SIDE_HOST;
    } else if (traits & (TRAIT_TO_DEVICE | TRAIT_FROM_DEVICE)) {
        (traits & TRAIT_TO_DEVICE ? &to : &from)->side = SIDE_DEVICE;
    }
    bool is_complete = memory_is_complete(memory);
    locate(&from, memory, is_complete);
    locate(&to, memory, is_complete);
    struct copy copy = {size_of(arguments, description), DIRECTION_UNKNOWN, false};
    if (from.side == SIDE_UNKNOWN || to.side == SIDE_UNKNOWN)
        return copy;
    copy.direction = from.side == SIDE_HOST ? (to.side == SIDE_HOST ? HOST_TO_HOST : HOST_TO_DEVICE)
                                            : (to.side == SIDE_HOST ? DEVICE_TO_HOST : DEVICE_TO_DEVICE);
    uint64_t host_address = from.side == SIDE_HOST ? from.address : to.address;
    copy.is_pageable = from.side != to.side && is_complete && host_address && traits & TRAIT_ASYNCHRONOUS &&
                       !memory_find(memory, host_address, NULL);
    return copy;
}

static void add_to_total(struct copy_total *total, struct copy copy, const struct call *call) {
    total->calls++;
    total->unsized += copy.bytes < 0;
    total->bytes += copy.bytes < 0 ? 0 : (uint64_t)copy.bytes;
    total->host_ns += call_duration(call) < 0 ? 0 : (uint64_t)call_duration(call);
}

void device_add_copy(struct device *device, struct copy copy, const struct call *call) {
    add_to_total(&device->copies[copy.direction], copy, call);
    if (copy.is_pageable)
        add_to_total(&device->pageable, copy, call);
}
