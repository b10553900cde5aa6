#include "tools/output/kernel_view.h"
#include "tools/output/op_view.h"

static void name_write(struct json *json, const struct kernel *kernel) {
    char *name = kernel->symbol ? kernel_display_name(kernel, 0) : NULL;
    json_string(json, "name", name);
    json_string(json, "symbol", kernel->symbol);
    free(name);
}

static void extent_write(struct json *json, const char *key, const uint32_t *extent) {
    if (!extent) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '[');
    for (int axis = 0; axis < 3; axis++)
        json_unsigned(json, NULL, extent[axis]);
    json_close(json, ']');
}

static void geometry_write(struct json *json, const struct geometry *geometry) {
    bool is_known = geometry && geometry_is_known(geometry);
    extent_write(json, "grid", is_known ? geometry->grid : NULL);
    extent_write(json, "block", is_known ? geometry->block : NULL);
}

static void launcher_write(struct json *json, struct launcher launcher) {
    struct text shape = {0};
    if (launcher.op && launcher.op->shape.field_count)
        op_shape_add_text(&shape, &launcher.op->shape);
    json_string(json, "function", launcher.function);
    json_string(json, "op", launcher.op ? launcher.op->shape.kind : NULL);
    json_string(json, "shape", shape.length ? text_string(&shape) : NULL);
    text_free(&shape);
}

static void times_write(struct json *json, const struct kernels *kernels, const struct kernel *kernel) {
    uint64_t all_ns = kernels->timed[ACTIVITY_KERNEL].device_ns;
    json_unsigned(json, "timed_launches", kernel->time.count);
    json_optional(json, "device_ns", kernel_device_ns(kernel));
    json_string(json, "source", source_name(kernel->source));
    json_optional(json, "mean_ns", kernel_mean_ns(kernel));
    json_optional(json, "p50_ns", distribution_percentile(&kernel->time, 50));
    json_optional(json, "p99_ns", distribution_percentile(&kernel->time, 99));
    json_optional(json, "max_ns", distribution_percentile(&kernel->time, 100));
    if (kernel->time.count && all_ns)
        json_real(json, "share", (double)kernel->time.total / (double)all_ns);
    else
        json_null(json, "share");
}

void kernel_write(struct json *json, const char *key, const struct kernels *kernels, const struct kernel *kernel) {
    json_open(json, key, '{');
    name_write(json, kernel);
    json_string(json, "range", kernel->range);
    json_unsigned(json, "launches", kernel->launches);
    json_unsigned(json, "captured", kernel->captured);
    times_write(json, kernels, kernel);
    geometry_write(json, kernel->geometries.count ? &kernel->geometries.items[0].geometry : NULL);
    json_open(json, "configurations", '[');
    for (size_t i = 0; i < kernel->geometries.count; i++) {
        json_open(json, NULL, '{');
        geometry_write(json, &kernel->geometries.items[i].geometry);
        json_unsigned(json, "launches", kernel->geometries.items[i].launches);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "launched_by", '[');
    for (size_t i = 0; i < kernel->launchers.count; i++) {
        json_open(json, NULL, '{');
        launcher_write(json, kernel->launchers.items[i].launcher);
        json_unsigned(json, "launches", kernel->launchers.items[i].launches);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "devices", '[');
    for (int i = 0; i < 64; i++)
        if (kernel->devices >> i & 1)
            json_integer(json, NULL, i);
    json_close(json, ']');
    json_close(json, '}');
}

void timed_launch_write(struct json *json, const char *key, const struct timed_launch *launch) {
    const struct activity *activity = &launch->activity;
    const struct attribution *attribution = &launch->attribution;
    json_open(json, key, '{');
    name_write(json, attribution->kernel);
    json_integer(json, "device_ns", activity->duration_ns);
    json_string(json, "source", source_name(activity->source));
    json_optional(json, "start_ns", activity->has_start ? activity->start_ns : -1);
    geometry_write(json, &attribution->geometry);
    json_optional(json, "device", activity->device);
    json_pointer(json, "stream", activity->stream);
    json_unsigned(json, "pid", launch->process->pid);
    json_optional(json, "rank", launch->process->rank);
    json_optional(json, "tid", attribution->call_id ? (int64_t)attribution->tid : -1);
    json_optional(json, "call_id", attribution->call_id ? (int64_t)attribution->call_id : -1);
    json_optional(json, "call_start_ns", attribution->call_id ? attribution->call_start_ns : -1);
    launcher_write(json, attribution->launcher);
    json_close(json, '}');
}

void timed_work_write(struct json *json, const char *key, const struct kernels *kernels) {
    static const char *const kinds[] = {[ACTIVITY_KERNEL] = "kernels",
                                        [ACTIVITY_COPY] = "copies",
                                        [ACTIVITY_MEMSET] = "memsets",
                                        [ACTIVITY_SPAN] = "whole_calls"};
    json_open(json, key, '{');
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        const struct activity_total *total = &kernels->timed[kind];
        json_open(json, kinds[kind], '{');
        json_unsigned(json, "count", total->count);
        json_optional(json, "device_ns", total->count ? (int64_t)(total->device_ns & INT64_MAX) : -1);
        json_unsigned(json, "unattributed", total->unattributed);
        json_close(json, '}');
    }
    json_close(json, '}');
}
