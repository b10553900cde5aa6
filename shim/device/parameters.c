/*
 * The driver gives each parameter's size from CUDA 12.4 on, but their number only from 13.2. Before that, the end of
 * the list shows as a failure, and from 12.9 the driver logs each failure where the program can see it. So those
 * releases are asked only for as many as the kernel's name declares. The name also tells pointers from numbers, and is
 * all that there is on an older driver.
 */
#include "shim/device/parameters.h"

#include "common/block.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/device/declared.h"
#include "shim/device/driver.h"
#include "shim/device/kernels.h"

enum {
    MOST_PARAMETERS = 64,
    LONGEST_READ_NAME = 1024,
    NOTHING_KNOWN = 1,
};

struct layout {
    unsigned count;
    struct kernel_parameter items[MOST_PARAMETERS + 1];
};

/* A program may get a new handle for each launch, so equal lists are kept once. */
static struct map lists_by_handle, lists_by_content;

static size_t count_to_ask_for(const struct launched_kernel *kernel, size_t declared_count) {
    size_t count = 0;
    if ((kernel->is_function ? DRIVER(cuFuncGetParamCount, kernel->handle, &count)
                             : DRIVER(cuKernelGetParamCount, kernel->handle, &count)) == 0)
        return count;
    return !driver.cuLogsCurrent || settings.sync ? MOST_PARAMETERS : declared_count;
}

static bool ask_driver(const struct launched_kernel *kernel, size_t index, size_t *offset, size_t *size) {
    return (kernel->is_function ? DRIVER(cuFuncGetParamInfo, kernel->handle, index, offset, size)
                                : DRIVER(cuKernelGetParamInfo, kernel->handle, index, offset, size)) == 0;
}

/* `declared` may be NULL. */
static void add(struct layout *layout, size_t index, size_t offset, size_t size, const struct declared *declared) {
    if (!size || size % sizeof(void *) || size > LARGEST_SEARCHED_PARAMETER ||
        (declared && declared->sort == DECLARED_NUMBER))
        return;
    enum parameter_sort sort = declared && declared->sort == DECLARED_POINTER ? PARAMETER_POINTER
                               : !declared && size == sizeof(void *)          ? PARAMETER_WORD
                                                                              : PARAMETER_STRUCT;
    layout->items[layout->count++] = (struct kernel_parameter){
        (uint16_t)size, (uint16_t)(offset < UNKNOWN_OFFSET ? offset : UNKNOWN_OFFSET), (uint8_t)index, (uint8_t)sort};
}

/* After a parameter of unknown size, no offset is known. */
static void add_declared(struct layout *layout, const struct declared *declared, size_t count) {
    for (size_t i = 0, offset = 0; i < count; offset += declared[i++].size) {
        size_t size = declared[i].size;
        offset = size ? (offset + size - 1) / size * size : UNKNOWN_OFFSET;
        add(layout, i, offset, size, &declared[i]);
    }
}

static uint64_t keep(const struct layout *layout) {
    size_t size = (layout->count + 1) * sizeof *layout->items;
    uint64_t key = checksum(layout->items, size);
    void *kept = (void *)map_get(&lists_by_content, key);
    if (!kept && (kept = arena_allocate(size)))
        map_put(&lists_by_content, key, (uintptr_t)memcpy(kept, layout->items, size));
    return kept ? (uintptr_t)kept : NOTHING_KNOWN;
}

RARELY_CALLED static uint64_t find_out(const struct call *launch) {
    struct launched_kernel kernel = kernel_of_launch(launch);
    char name[LONGEST_READ_NAME] = "";
    struct declared declared[MOST_PARAMETERS];
    struct layout layout = {0};
    if (kernel.name)
        peek_string(&launch->thread->readable, name, kernel.name, sizeof name - 1);
    size_t declared_count = declared_parameters(name, declared, MOST_PARAMETERS), answers = 0, offset, size;
    size_t count = kernel.handle ? count_to_ask_for(&kernel, declared_count) : 0;
    for (; answers < count && answers < MOST_PARAMETERS && ask_driver(&kernel, answers, &offset, &size); answers++)
        add(&layout, answers, offset, size, answers < declared_count ? &declared[answers] : NULL);
    if (!answers)
        add_declared(&layout, declared, declared_count);
    return answers || declared_count ? keep(&layout) : NOTHING_KNOWN;
}

const struct kernel_parameter *parameters_of_launch(const struct call *launch) {
    uint64_t key = kernel_unnamed_as(launch->function, launch->frame), list = map_get(&lists_by_handle, key);
    if (UNLIKELY(!list))
        map_remember(&lists_by_handle, key, list = find_out(launch));
    return list == NOTHING_KNOWN ? NULL : (const struct kernel_parameter *)list;
}
