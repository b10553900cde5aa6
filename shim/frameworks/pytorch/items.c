#include "shim/frameworks/pytorch/items.h"

#include "shim/bind/slots.h"
#include "shim/device/readings.h"

/* A c10::Scalar, which is returned through memory. The hook hands that place on, and never looks into it. */
struct scalar {
    _Alignas(16) char bytes[32];
};

/* It reads the tensor's type, and does not go through the dispatcher. */
static bool (*is_floating_point)(const void *tensor);
static void *real_scalar, *real_double, *real_long;

static int begin_read(const void *tensor) {
    bool (*is_float)(const void *) = LOAD(is_floating_point);
    readings_expect(!is_float ? READ_OF_UNKNOWN_TYPE : is_float(tensor) ? READ_OF_FLOAT : READ_OF_INTEGER);
    return 0;
}

static void end_read(const int *begun) {
    (void)begun;
    readings_expect(READ_OF_UNKNOWN_TYPE);
}

#define HOOK(name, type)                                                   \
    static type on_##name(const void *tensor) {                            \
        __attribute__((cleanup(end_read))) int begun = begin_read(tensor); \
        return ((type(*)(const void *))real_##name)(tensor);               \
    }

HOOK(scalar, struct scalar)
HOOK(double, double)
HOOK(long, long)

void items_find_functions(const struct module *module) {
    if (!is_floating_point)
        STORE(is_floating_point,
              dynamic_address(&module->dynamic, span_of("_ZN2at6native17is_floating_pointERKNS_6TensorE")));
}

/* Without these slots, its reads are judged like any program's. */
void items_hook(struct module *module) {
    slots_redirect(module, "_ZN2at4_ops4item4callERKNS_6TensorE", on_scalar, &real_scalar);
    slots_redirect(module, "_ZNK2at6Tensor4itemIdEET_v", on_double, &real_double);
    slots_redirect(module, "_ZNK2at6Tensor4itemIlEET_v", on_long, &real_long);
}
