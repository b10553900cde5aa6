#include "tools/output/device_view.h"
#include "tools/output/memory_view.h"
#include "tools/output/op_view.h"

enum {
    WORKSPACES = 10
};

const char *allocation_kind_name(enum allocation_kind kind) {
    static const char *const names[] = {"device", "managed", "stream-ordered", "virtual", "array", "pinned"};
    return names[kind];
}

static void largest_write(struct json *json, const struct usage *usage) {
    json_open(json, "largest", '[');
    for (size_t i = 0; i < usage->largest.count; i++) {
        const struct allocation *allocation = &usage->largest.items[i];
        json_open(json, NULL, '{');
        json_optional(json, "bytes", allocation->bytes);
        json_pointer(json, "address", allocation->address);
        json_string(json, "kind", allocation_kind_name(allocation->kind));
        json_string(json, "function", allocation->function);
        json_optional(json, "id", allocation->call_id ? (int64_t)allocation->call_id : -1);
        json_integer(json, "start_ns", allocation->start_ns);
        json_optional(json, "end_ns", allocation->is_live ? -1 : allocation->end_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void failures_write(struct json *json, const struct device *device) {
    json_open(json, "failures", '[');
    for (size_t i = 0; i < device->failures.count; i++) {
        const struct failed_request *failure = &device->failures.items[i];
        json_open(json, NULL, '{');
        json_optional(json, "bytes", failure->bytes);
        json_integer(json, "held_bytes", failure->held_bytes);
        json_bool(json, "pinned", failure->is_pinned);
        json_string(json, "function", failure->function);
        json_integer(json, "status", failure->status);
        json_string(json, "status_name", *failure->status_name ? failure->status_name : NULL);
        json_unsigned(json, "id", failure->call_id);
        json_integer(json, "start_ns", failure->time_ns);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void workspaces_write(struct json *json, const struct device *device, const struct ops *ops) {
    json_open(json, "workspaces", '[');
    for (size_t i = 0, count = 0; i < ops->all.count && count < WORKSPACES; i++) {
        const struct op *op = ops->all.items[i];
        if (!op_has_workspace_on(op, device))
            continue;
        count++;
        json_open(json, NULL, '{');
        op_shape_write(json, &op->shape);
        json_string(json, "algorithm", op->algorithm);
        json_optional(json, "required_bytes", op->workspace_required);
        json_optional(json, "offered_bytes", op->workspace_offered);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void copy_total_write(struct json *json, const char *key, const struct copy_total *total) {
    json_open(json, key, '{');
    json_unsigned(json, "calls", total->calls);
    json_optional(json, "bytes", total->unsized && total->unsized == total->calls ? -1 : (int64_t)total->bytes);
    json_unsigned(json, "unsized_calls", total->unsized);
    json_unsigned(json, "host_ns", total->host_ns);
    json_close(json, '}');
}

static void timeline_write(struct json *json, const struct timeline *timeline) {
    if (!timeline) {
        json_null(json, "timeline");
        return;
    }
    json_open(json, "timeline", '{');
    json_integer(json, "start_ns", timeline->start_ns);
    json_integer(json, "step_ns", timeline->step_ns);
    json_open(json, "bytes", '[');
    for (size_t i = 0; i < timeline->count; i++)
        json_integer(json, NULL, timeline->bytes[i]);
    json_close(json, ']');
    json_close(json, '}');
}

void memory_write(struct json *json, const char *key, const struct process_analysis *result,
                  const struct device *device, const struct ops *ops) {
    static const char *const directions[] = {"host_to_device", "device_to_host", "device_to_device", "host_to_host",
                                             "unknown"};
    const struct usage *usage = &device->usage;
    json_open(json, key, '{');
    device_write_identity(json, result->process, device);
    json_integer(json, "peak_bytes", usage->peak_bytes);
    json_optional(json, "peak_ns", usage->peak_bytes ? usage->peak_ns : -1);
    json_integer(json, "live_bytes", usage->live_bytes);
    json_unsigned(json, "allocations", usage->allocations);
    json_unsigned(json, "live_allocations", usage->live_allocations);
    json_unsigned(json, "unsized_allocations", usage->unsized);
    json_unsigned(json, "failed", device->failed);
    json_bool(json, "partial", result->devices.memory_is_partial);
    json_integer(json, "pinned_peak_bytes", result->devices.pinned.peak_bytes);
    json_integer(json, "pinned_live_bytes", result->devices.pinned.live_bytes);
    largest_write(json, usage);
    failures_write(json, device);
    workspaces_write(json, device, ops);
    json_open(json, "copies", '{');
    for (size_t i = 0; i < DIRECTION_COUNT; i++)
        copy_total_write(json, directions[i], &device->copies[i]);
    json_close(json, '}');
    copy_total_write(json, "pageable_copies", &device->pageable);
    timeline_write(json, usage->timeline);
    json_close(json, '}');
}
