#include "shim/frameworks/pytorch/allocator.h"

#include "shim/bind/slots.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/tensors.h"

enum {
    DEVICE_TYPE_CUDA = 1
};

/* The mangled names fix the parameters. A c10::Device is its type in the low byte, and its index in the next. */
typedef void usage_report(void *address, int64_t change, size_t allocated, size_t reserved, uint16_t device);
typedef void refusal_report(int64_t request, size_t allocated, size_t reserved, uint16_t device);

static void *real_usage, *real_refusal;
static bool is_off;

/* If the numbers mean something else in this release, they will not go together. */
static bool is_trusted(const struct tensor_event *event, uint16_t device, bool is_made) {
    if (UNLIKELY(event->live_bytes > event->pool_bytes || (is_made && event->bytes > event->live_bytes)))
        framework_note_off(&is_off, "PyTorch", "tensors", "its allocator's figures do not add up");
    return (device & 0xff) == DEVICE_TYPE_CUDA && !LOAD(is_off);
}

static void on_usage(void *address, int64_t change, size_t allocated, size_t reserved, uint16_t device) {
    struct tensor_event event = {device >> 8, (uintptr_t)address, change < 0 ? 0 - (uint64_t)change : (uint64_t)change,
                                 allocated, reserved};
    if (LIKELY(change && is_trusted(&event, device, change > 0))) {
        if (change < 0)
            tensors_note_freed(&event);
        else
            tensors_note_made(&event);
    }
    ((usage_report *)real_usage)(address, change, allocated, reserved, device);
}

static void on_refusal(int64_t request, size_t allocated, size_t reserved, uint16_t device) {
    struct tensor_event event = {device >> 8, 0, (uint64_t)request, allocated, reserved};
    if (is_trusted(&event, device, false))
        tensors_note_refused(&event);
    ((refusal_report *)real_refusal)(request, allocated, reserved, device);
}

void allocator_hook(struct module *module) {
    if (slots_redirect(module, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", on_usage, &real_usage))
        slots_redirect(module, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", on_refusal, &real_refusal);
    else
        framework_note_off(&is_off, "PyTorch", "tensors", "its allocator does not report them in a known way");
}
