#include "tools/analysis/kernels.h"

#include "tools/analysis/timing.h"

enum {
    MAX_KERNELS = 16384,
    ROOM_FOR_COSTLY = MAX_KERNELS + 6 * COSTLY_KERNELS,
    MAX_SYMBOL_BYTES = 64 << 20,
    MAX_FUNCTION_NAMES = 8192,
    LONGEST_FUNCTION = 100,
    MAX_GEOMETRIES = 16,
    MAX_LAUNCHERS = 32,
};

static struct kernel *add(struct kernels *kernels, uint64_t key, struct span name, const char *range) {
    struct kernel *kernel = allocate(sizeof *kernel);
    kernel->symbol = name.length ? string_copy(name.text) : NULL;
    kernel->is_collective = kernel_name_is_collective(kernel->symbol);
    kernel->range = range;
    kernel->order = kernels->all.count;
    kernels->symbol_bytes += name.length;
    *VECTOR_PUSH(kernels->all) = kernel;
    map_put(&kernels->by_symbol, key, kernel);
    return kernel;
}

struct kernel *kernels_get(struct kernels *kernels, const char *symbol, const char *range, bool is_costly) {
    struct span name = span_of(symbol ? symbol : "");
    uint64_t key = range_group_key(map_key(name), range);
    struct kernel *kernel = map_get(&kernels->by_symbol, key);
    if (kernel || kernels->all.count >= (is_costly ? ROOM_FOR_COSTLY : MAX_KERNELS) ||
        kernels->symbol_bytes + name.length > (is_costly ? 2 : 1) * (size_t)MAX_SYMBOL_BYTES)
        return kernel;
    return add(kernels, key, name, range);
}

struct kernel *kernels_get_further(struct kernels *kernels) {
    if (!kernels->further)
        kernels->further = add(kernels, 0, span_of("(further kernels)"), NULL);
    return kernels->further;
}

const char *kernels_keep_function(struct kernels *kernels, const char *function) {
    uint64_t key = map_key((struct span){function, strnlen(function, LONGEST_FUNCTION)});
    char *name = map_get(&kernels->function_names, key);
    if (!name && kernels->function_names.count < MAX_FUNCTION_NAMES)
        map_put(&kernels->function_names, key, name = string_format("%.*s", LONGEST_FUNCTION, function));
    return name;
}

static void add_geometry(struct kernel *kernel, const struct geometry *geometry, uint64_t count) {
    for (size_t i = 0; i < kernel->geometries.count; i++) {
        if (memcmp(&kernel->geometries.items[i].geometry, geometry, sizeof *geometry) == 0) {
            kernel->geometries.items[i].launches += count;
            return;
        }
    }
    if (kernel->geometries.count < MAX_GEOMETRIES)
        *VECTOR_PUSH(kernel->geometries) = (struct geometry_total){*geometry, count};
}

static void add_launcher(struct kernel *kernel, struct launcher launcher, uint64_t count) {
    for (size_t i = 0; i < kernel->launchers.count; i++) {
        struct launcher_total *total = &kernel->launchers.items[i];
        if (total->launcher.function == launcher.function && total->launcher.op == launcher.op) {
            total->launches += count;
            return;
        }
    }
    /* Further operations share their function's entry, so that the entries add up. */
    if (kernel->launchers.count >= MAX_LAUNCHERS && launcher.op)
        add_launcher(kernel, (struct launcher){.function = launcher.function}, count);
    else if (kernel->launchers.count < 2 * MAX_LAUNCHERS)
        *VECTOR_PUSH(kernel->launchers) = (struct launcher_total){launcher, count};
}

void kernels_add_launches(struct kernels *kernels, struct kernel *kernel, uint64_t count, struct launcher launcher,
                          const struct geometry *geometry, int device) {
    kernels->launches += count;
    lines_cost(kernels->lines, launcher.stack)->launches += count;
    site_totals_add_layer(&kernel->sites, layer_costs_add_launches(&kernels->lines->layers, launcher.site, count));
    kernel->launches += count;
    kernel->devices |= device >= 0 && device < 64 ? (uint64_t)1 << device : 0;
    add_launcher(kernel, launcher, count);
    site_totals_add(&kernel->sites, launcher.stack, launcher.site, count, 0);
    if (geometry_is_known(geometry))
        add_geometry(kernel, geometry, count);
}

static int compare_kernels(const void *left, const void *right) {
    const struct kernel *a = *(struct kernel *const *)left, *b = *(struct kernel *const *)right;
    int64_t first = kernel_device_ns(a), second = kernel_device_ns(b);
    int order = first != second ? COMPARE(second, first) : COMPARE(b->launches, a->launches);
    return order ? order : COMPARE(a->order, b->order);
}

static void merge_kernel(struct kernels *kernels, struct kernel *kernel, const struct kernel *part,
                         const struct map *op_rows) {
    kernel->launches += part->launches;
    kernel->captured += part->captured;
    kernel->devices |= part->devices;
    kernel->source = source_of_sum(kernel->source, part->source);
    distribution_merge(&kernel->time, &part->time);
    site_totals_merge(&kernel->sites, &part->sites);
    for (size_t i = 0; i < part->geometries.count; i++)
        add_geometry(kernel, &part->geometries.items[i].geometry, part->geometries.items[i].launches);
    for (size_t i = 0; i < part->launchers.count; i++) {
        struct launcher launcher = part->launchers.items[i].launcher;
        launcher.function = launcher.function ? kernels_keep_function(kernels, launcher.function) : NULL;
        launcher.op = map_get(op_rows, (uintptr_t)launcher.op);
        add_launcher(kernel, launcher, part->launchers.items[i].launches);
    }
}

void kernels_merge(struct kernels *kernels, struct kernels *more, const struct map *op_rows) {
    bool may_fill = kernels->all.count + more->all.count > MAX_KERNELS;
    if (may_fill)
        VECTOR_SORT(more->all, compare_kernels);
    for (size_t i = 0; i < more->all.count; i++) {
        const struct kernel *part = more->all.items[i];
        bool is_costly = may_fill && i < COSTLY_KERNELS;
        struct kernel *kernel = part == more->further ? NULL : kernels_get(kernels, part->symbol, NULL, is_costly);
        merge_kernel(kernels, kernel ? kernel : kernels_get_further(kernels), part, op_rows);
    }
    for (size_t kind = 0; kind < COUNT_OF(kernels->timed); kind++) {
        kernels->timed[kind].count += more->timed[kind].count;
        kernels->timed[kind].device_ns += more->timed[kind].device_ns;
        kernels->timed[kind].unattributed += more->timed[kind].unattributed;
    }
    kernels->launches += more->launches;
    kernels->opaque_graph_launches += more->opaque_graph_launches;
}

static int compare_geometries(const void *left, const void *right) {
    const struct geometry_total *a = left, *b = right;
    return COMPARE(b->launches, a->launches);
}

static int compare_launchers(const void *left, const void *right) {
    const struct launcher_total *a = left, *b = right;
    return COMPARE(b->launches, a->launches);
}

void kernels_sort(struct kernels *kernels) {
    size_t kept = 0;
    for (size_t i = 0; i < kernels->all.count; i++) {
        const struct kernel *kernel = kernels->all.items[i];
        if ((int64_t)kernel->launches > 0 || kernel->captured || kernel->time.count)
            kernels->all.items[kept++] = kernels->all.items[i];
    }
    kernels->all.count = kept;
    VECTOR_SORT(kernels->all, compare_kernels);
    for (size_t i = 0; i < kernels->all.count; i++) {
        site_totals_sort(&kernels->all.items[i]->sites);
        VECTOR_SORT(kernels->all.items[i]->geometries, compare_geometries);
        VECTOR_SORT(kernels->all.items[i]->launchers, compare_launchers);
    }
}

static void kernel_free(void *value) {
    struct kernel *kernel = value;
    distribution_free(&kernel->time);
    free(kernel->geometries.items);
    free(kernel->launchers.items);
    free(kernel->sites.items);
    free(kernel->symbol);
    free(kernel);
}

void kernels_free(struct kernels *kernels) {
    map_free(&kernels->by_symbol, kernel_free);
    map_free(&kernels->function_names, free);
    free(kernels->all.items);
    *kernels = (struct kernels){0};
}
