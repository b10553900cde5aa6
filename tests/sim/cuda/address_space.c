/* Which addresses are allocated, what they hold, and how much of each device is in use. */
#include "cuda/driver.h"

#include <search.h>
#include <sys/mman.h>

static void *allocations;
static struct usage pinned;

/* Ranges that overlap compare equal, so one byte finds its allocation. */
static int by_range(const void *left, const void *right) {
    const struct allocation *a = left, *b = right;
    return a->address + a->size <= b->address ? -1 : a->address >= b->address + b->size;
}

struct allocation *memory_find(const void *address) {
    const struct allocation key = {.address = (char *)address, .size = 1};
    struct allocation **found = tfind(&key, &allocations, by_range);
    return found ? *found : NULL;
}

static bool is_on_host(enum memory_kind kind) {
    return kind == MEMORY_PINNED || kind == MEMORY_REGISTERED;
}

static bool is_hidden_from_host(const struct allocation *allocation) {
    return allocation && (allocation->kind == MEMORY_DEVICE || allocation->kind == MEMORY_RESERVED);
}

int memory_device_of(const void *address) {
    const struct allocation *allocation = memory_find(address);
    return allocation && !is_on_host(allocation->kind) ? allocation->context->shared.device : -1;
}

static void *map(size_t size, int protection) {
    void *address = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return address == MAP_FAILED ? NULL : address;
}

static void charge(struct usage *usage, size_t size) {
    usage->allocations++;
    usage->live += size;
    usage->peak = MAX(usage->peak, usage->live);
}

CUresult memory_charge(struct device *device, size_t size) {
    if (size > device->memory - device->held_by_others - device->usage.live) {
        device->usage.failed++;
        return fail(CUDA_ERROR_OUT_OF_MEMORY, NULL);
    }
    charge(&device->usage, size);
    return CUDA_SUCCESS;
}

CUresult memory_allocate(enum memory_kind kind, size_t size, void **address) {
    REQUIRE(address && size);
    if (kind == MEMORY_REGISTERED && memory_find(*address))
        return fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, NULL);
    if (kind == MEMORY_DEVICE || kind == MEMORY_MANAGED)
        TRY(memory_charge(&devices[sim_thread.context->shared.device], size));
    struct allocation allocation = {.size = size, .kind = kind, .context = sim_thread.context};
    const int protection = is_hidden_from_host(&allocation) ? PROT_NONE : PROT_READ | PROT_WRITE;
    allocation.address = kind == MEMORY_REGISTERED ? *address : map(size, protection);
    if (!allocation.address)
        return fail(CUDA_ERROR_OUT_OF_MEMORY, NULL);
    if (is_on_host(kind))
        charge(&pinned, size);
    tsearch(memcpy(sim_allocate(sizeof allocation), &allocation, sizeof allocation), &allocations, by_range);
    *address = allocation.address;
    return CUDA_SUCCESS;
}

static void release(struct allocation *allocation) {
    tdelete(allocation, &allocations, by_range);
    if (is_on_host(allocation->kind))
        pinned.live -= allocation->size;
    else if (allocation->kind != MEMORY_RESERVED)
        devices[allocation->context->shared.device].usage.live -= allocation->size;
    if (allocation->contents)
        munmap(allocation->contents, allocation->size);
    if (allocation->kind != MEMORY_REGISTERED)
        munmap(allocation->address, allocation->size);
    free(allocation);
}

CUresult memory_free(const void *address, enum memory_kind kind) {
    if (!address)
        return CUDA_SUCCESS;
    struct allocation *allocation = memory_find(address);
    if (!allocation || allocation->address != address ||
        (allocation->kind == MEMORY_MANAGED ? MEMORY_DEVICE : allocation->kind) != kind)
        return fail(CUDA_ERROR_INVALID_VALUE, "No allocation of this kind starts at the address");
    release(allocation);
    return CUDA_SUCCESS;
}

struct owner_search {
    CUcontext context;
    struct allocation *found;
};

static void match_owner(const void *node, VISIT visit, void *closure) {
    struct allocation *allocation = *(struct allocation *const *)node;
    struct owner_search *search = closure;
    if (allocation->context == search->context && allocation->kind != MEMORY_RESERVED)
        search->found = allocation;
}

void memory_free_context(CUcontext context) {
    for (;;) {
        struct owner_search search = {context, NULL};
        twalk_r(allocations, match_owner, &search);
        if (!search.found)
            return;
        release(search.found);
    }
}

/* Where the host can reach `bytes` at `address`. NULL stands for zeros, in device memory that was never written. */
static CUresult host_view(const void *address, size_t bytes, bool for_writing, char **view) {
    struct allocation *allocation = memory_find(address);
    *view = (char *)address;
    if (!is_hidden_from_host(allocation))
        return address || !bytes ? CUDA_SUCCESS : fail(CUDA_ERROR_INVALID_VALUE, "The address is NULL");
    const size_t offset = *view - allocation->address;
    REQUIRE(bytes <= allocation->size - offset);
    if (for_writing && !allocation->contents)
        allocation->contents = map(allocation->size, PROT_READ | PROT_WRITE);
    *view = allocation->contents ? allocation->contents + offset : NULL;
    return CUDA_SUCCESS;
}

CUresult memory_fill(void *target, unsigned value, unsigned element_size, size_t bytes) {
    char *view;
    TRY(host_view(target, bytes, value != 0, &view));
    if (view && (element_size == 1 || !value))
        memset(view, (int)value, bytes);
    else if (view)
        for (size_t offset = 0; offset < bytes; offset += element_size)
            memcpy(view + offset, &value, element_size);
    return CUDA_SUCCESS;
}

CUresult memory_copy(void *target, const void *source, size_t bytes) {
    char *from, *to;
    TRY(host_view(source, bytes, false, &from));
    if (!from)
        return memory_fill(target, 0, 1, bytes);
    TRY(host_view(target, bytes, true, &to));
    if (to)
        memmove(to, from, bytes);
    return CUDA_SUCCESS;
}

static void report_usage(FILE *file, const struct usage *usage) {
    fprintf(file, "{\"peak_bytes\": %lu, \"live_bytes\": %lu, \"allocations\": %lu, \"failed\": %lu}", usage->peak,
            usage->live, usage->allocations, usage->failed);
}

void memory_report(FILE *file) {
    fputs("\"devices\": [", file);
    for (int device = 0; device < device_count; device++) {
        fputs(device ? ", " : "", file);
        report_usage(file, &devices[device].usage);
    }
    fputs("],\n\"pinned\": ", file);
    report_usage(file, &pinned);
    fputs(",\n", file);
}
