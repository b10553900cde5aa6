#include "tools/analysis/request.h"

#include "tools/libraries/dims.h"
#include "tools/state/attribute.h"
#include "tools/symbols/sites.h"

#include <stdio.h>

enum {
    LOCATION_DEVICE = 1
};

/* No device has more, and sums of such sizes cannot overflow. */
static const int64_t max_allocation_bytes = (int64_t)1 << 44;

/* A pitched allocation takes the pitch that it was given. One that failed asked for at least its width. */
static int64_t size_of(const struct arguments *arguments) {
    struct value extent = argument_named(arguments, "extent");
    if (value_is_known(extent)) {
        int64_t pitch = value_integer(value_field(argument_named(arguments, "pitchedDevPtr"), "pitch"),
                                      value_integer(value_field(extent, "width"), -1));
        return checked_product(checked_product(pitch, value_integer(value_field(extent, "height"), -1)),
                               value_integer(value_field(extent, "depth"), -1));
    }
    if (argument_find(arguments, "pitch|pPitch") >= 0) {
        int64_t pitch =
            argument_integer(arguments, "pitch|pPitch", argument_integer(arguments, "width|WidthInBytes", -1));
        return checked_product(pitch, argument_integer(arguments, "height|Height", -1));
    }
    return argument_integer(arguments, "size|bytesize", -1);
}

static void take_location(struct allocation *allocation, struct value properties) {
    int64_t type = value_integer(value_field(properties, "location.type"), 0);
    if (type == LOCATION_DEVICE)
        allocation->device = (int)value_integer(value_field(properties, "location.id"), -1);
    else if (type > LOCATION_DEVICE && type <= LOCATION_DEVICE + 3)
        allocation->kind = ALLOCATION_PINNED;
}

struct allocation request_decode(const struct objects *objects, const struct arguments *arguments) {
    const struct call *call = arguments->call;
    struct value subject = argument_value(arguments, arguments->signature->subject);
    struct allocation allocation = {
        .address = (uint64_t)value_integer(value_is_struct(subject) ? value_field(subject, "ptr") : subject, 0),
        .kind = cuda_allocation_kind(call->function),
        .device = work_place(objects, arguments).device,
        .stack = call_stack(call),
        .call_id = call->id,
        .start_ns = call->end_ns,
        .is_live = true,
    };
    allocation.bytes = allocation.kind == ALLOCATION_ARRAY ? -1 : size_of(arguments);
    if (allocation.bytes < 0 || (allocation.bytes > max_allocation_bytes && !call->failed))
        allocation.bytes = -1;
    snprintf(allocation.function, sizeof allocation.function, "%s", call->function->name);
    take_location(&allocation, argument_named(arguments, "prop"));
    take_location(&allocation, object_argument(objects_argument(objects, arguments, "pool|memPool"), "poolProps"));
    return allocation;
}

struct allocation request_of_row(const struct process *process, const struct allocation_row *row, bool *by_handle) {
    const struct function *function = catalog_function(&process->catalog, row->function_plus_one - 1ULL);
    const struct signature *signature = function->signature;
    uint64_t id = row->call_id % IDS_PER_PROCESS;
    struct allocation allocation = {
        .address = request_handle(row->key),
        .kind = row->pool ? cuda_allocation_kind(function) : ALLOCATION_PINNED,
        .device = row->pool ? row->pool - 1 : 0,
        .stack = sites_stack(&process->catalog, row->site),
        .call_id = id ? process->id_base + id : 0,
        .start_ns = process_time(process, row->ticks),
        .is_live = true,
    };
    allocation.bytes =
        allocation.kind == ALLOCATION_ARRAY || row->bytes > (uint64_t)max_allocation_bytes ? -1 : (int64_t)row->bytes;
    snprintf(allocation.function, sizeof allocation.function, "%s", function->name);
    *by_handle = signature->subject >= 0 && signature->parameters[signature->subject].type.kind == VALUE_HANDLE;
    return allocation;
}
