#include "tools/analysis/range_totals.h"

static int compare_names(const void *a, const void *b) {
    return COMPARE((uintptr_t)((const struct range_total *)a)->range,
                   (uintptr_t)((const struct range_total *)b)->range);
}

static int compare_costs(const void *left, const void *right) {
    const struct range_total *a = left, *b = right;
    int order = a->device_ns != b->device_ns ? COMPARE(b->device_ns, a->device_ns) : COMPARE(b->count, a->count);
    return order ? order : strcmp(a->range ? a->range : "", b->range ? b->range : "");
}

static struct range_totals merge(struct range_totals parts) {
    size_t kept = 0;
    VECTOR_SORT(parts, compare_names);
    for (size_t i = 0; i < parts.count; i++) {
        struct range_total part = parts.items[i];
        if (!kept || parts.items[kept - 1].range != part.range) {
            parts.items[kept++] = part;
            continue;
        }
        struct range_total *total = &parts.items[kept - 1];
        total->count += part.count;
        if (part.device_ns >= 0)
            total->device_ns = time_clamp((__int128)(total->device_ns > 0 ? total->device_ns : 0) + part.device_ns);
    }
    parts.count = kept;
    VECTOR_SORT(parts, compare_costs);
    return parts;
}

struct range_totals range_totals_of_ops(const struct ops *ops) {
    struct range_totals parts = {0};
    for (size_t i = 0; i < ops->all.count; i++) {
        const struct op *op = ops->all.items[i];
        *VECTOR_PUSH(parts) = (struct range_total){op->range, op->calls, op_device_ns(op)};
    }
    return merge(parts);
}

struct range_totals range_totals_of_kernels(const struct kernels *kernels) {
    struct range_totals parts = {0};
    for (size_t i = 0; i < kernels->all.count; i++) {
        const struct kernel *kernel = kernels->all.items[i];
        *VECTOR_PUSH(parts) = (struct range_total){kernel->range, kernel->launches, kernel_device_ns(kernel)};
    }
    return merge(parts);
}
