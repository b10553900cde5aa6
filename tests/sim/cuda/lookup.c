/* cuGetProcAddress. */
#include "cuda/driver.h"
#include "cuda/entry_points.h"

#undef cuGetProcAddress

static CUresult look_up(const char *name, void **address, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult *result) {
    REQUIRE(name && address);
    if (version > driver_version())
        return fail(CUDA_ERROR_INVALID_VALUE, "cudaVersion argument exceeds the driver version");
    void *newest[2] = {0};
    bool known = false;
    for (const struct entry_point *entry = entry_points; entry->name; entry++) {
        if (strcmp(entry->name, name) != 0)
            continue;
        known = true;
        if (entry->version <= version)
            newest[entry->per_thread] = entry->address;
    }
    *address = newest[newest[1] && (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)];
    SET_OPTIONAL(result, *address ? CU_GET_PROC_ADDRESS_SUCCESS
                         : known  ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                                  : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *result) {
    API_CALL();
    return look_up(name, address, version, flags, result);
}

CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags) {
    API_CALL();
    return look_up(name, address, version, flags, NULL);
}
