#include "shim/frameworks/tensorflow/pool.h"

#include "shim/bind/slots.h"
#include "shim/device/driver.h"
#include "shim/device/sides.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/owners.h"
#include "shim/frameworks/tensors.h"
#include "shim/process/trace.h"
#include "shim/store/file.h"

#include <errno.h>

enum {
    MOST_ALLOCATORS = 64,
    ATTRIBUTE_DEVICE_ORDINAL = 9,
    GRAIN = 256, /* that it rounds each request up to */
};

/* The mangled names fix the parameters. */
typedef void *allocation(void *self, size_t alignment, size_t bytes, const void *attributes);
typedef void deallocation(void *self, void *address);

static void *real_allocate, *real_deallocate;

/* The same class also serves the host's memory. */
static struct allocator {
    void *self;
    int device_plus_one; /* 0 until it has given out some of a device's memory */
    bool is_locked;      /* for as long as its own lock is, as a rule */
    uint64_t live_bytes;
    struct owners sizes;
} allocators[MOST_ALLOCATORS];

static struct allocator *allocator_of(void *self) {
    for (struct allocator *each = allocators; each < allocators + MOST_ALLOCATORS; each++) {
        void *found = LOAD(each->self);
        if (!found)
            __atomic_compare_exchange_n(&each->self, &found, self, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
        if (!found || found == self)
            return each;
    }
    return NULL;
}

static void find_device(struct allocator *allocator, void *address) {
    struct thread *thread = thread_current;
    int device = -1;
    if (!thread || thread->busy || side_of_address((uintptr_t)address) != SIDE_DEVICE || !driver_is_usable())
        return;
    struct query query = thread_begin_query(thread);
    if (DRIVER(cuPointerGetAttribute, &device, ATTRIBUTE_DEVICE_ORDINAL, (uintptr_t)address) == 0 &&
        device < MEMORY_POOLS - 1)
        STORE(allocator->device_plus_one, device + 1);
    thread_end_query(thread, query);
}

/* Locked, or NULL. */
static struct allocator *take(void *self, void *given) {
    struct allocator *allocator = trace_is_live() && file_exists() ? allocator_of(self) : NULL;
    if (allocator && given && !LOAD(allocator->device_plus_one))
        find_device(allocator, given);
    return allocator && LOAD(allocator->device_plus_one) > 0 && tensors_lock(&allocator->is_locked) ? allocator : NULL;
}

/* The pool is nearly all that the process holds of the device. */
static struct tensor_event event_of(const struct allocator *allocator, void *address, uint64_t bytes) {
    uint64_t held = LOAD(trace_header->memory[allocator->device_plus_one].live_bytes);
    return (struct tensor_event){(unsigned)allocator->device_plus_one - 1, (uintptr_t)address, bytes,
                                 allocator->live_bytes, held > allocator->live_bytes ? held : allocator->live_bytes};
}

static void *on_allocate(void *self, size_t alignment, size_t bytes, const void *attributes) {
    void *address = ((allocation *)real_allocate)(self, alignment, bytes, attributes);
    int saved_errno = errno;
    struct allocator *allocator = bytes ? take(self, address) : NULL;
    uint64_t rounded = (bytes + GRAIN - 1) / GRAIN * GRAIN;
    if (allocator) {
        bool is_made = address && owners_put(&allocator->sizes, (uintptr_t)address, (void *)rounded);
        allocator->live_bytes += is_made ? rounded : 0;
        struct tensor_event event = event_of(allocator, address, rounded);
        if (is_made)
            tensors_note_made(&event);
        else if (!address)
            tensors_note_refused(&event);
        STORE(allocator->is_locked, false);
    }
    errno = saved_errno;
    return address;
}

static void on_deallocate(void *self, void *address) {
    int saved_errno = errno;
    struct allocator *allocator = address ? take(self, NULL) : NULL;
    if (allocator) {
        uint64_t bytes = (uintptr_t)owners_take(&allocator->sizes, (uintptr_t)address);
        allocator->live_bytes -= bytes;
        struct tensor_event event = event_of(allocator, address, bytes);
        if (bytes)
            tensors_note_freed(&event);
        STORE(allocator->is_locked, false);
    }
    errno = saved_errno;
    ((deallocation *)real_deallocate)(self, address);
}

void pool_hook(struct module *module) {
    static bool told;
    if (!slots_redirect_method(module, "_ZN3tsl12BFCAllocator13DeallocateRawEPv", on_deallocate, &real_deallocate) ||
        !slots_redirect_method(module, "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE", on_allocate,
                               &real_allocate))
        framework_note_off(&told, "TensorFlow", "tensors", "its allocator is not called in a known way");
}

void pool_after_fork(void) {
    memset(allocators, 0, sizeof allocators);
}
