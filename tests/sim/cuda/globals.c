/* The variables of modules. No image is read, so each has the same size, and takes none of the device's memory. */
#include "cuda/driver.h"

enum {
    GLOBAL_SIZE = 1 << 20
};

static struct global {
    char *name;
    int device;
    void *address;
    struct global *next;
} *globals;

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    CONTEXT_CALL();
    REQUIRE(module && name && (address || size));
    const int device = sim_thread.context->shared.device;
    struct global *global = globals;
    while (global && (global->device != device || strcmp(global->name, name) != 0))
        global = global->next;
    if (!global) {
        void *memory = NULL;
        TRY(memory_allocate(MEMORY_RESERVED, GLOBAL_SIZE, &memory));
        global = sim_allocate(sizeof *global);
        *global = (struct global){strdup(name), device, memory, globals};
        globals = global;
    }
    SET_OPTIONAL(address, (uintptr_t)global->address);
    SET_OPTIONAL(size, GLOBAL_SIZE);
    return CUDA_SUCCESS;
}
