#include "shim/bind/proc_address.h"

#include "common/api_rows.h"
#include "shim/bind/binding.h"

enum {
    SYMBOL = 0,
    POINTER = 1,
    LONGEST_NAME = 127,
    PER_THREAD_FLAG = 2,
    NEWEST_KNOWN_CUDA = 13050
};

/* The pointer tells which form of the function it is, if it equals an export. */
static struct span export_at(const struct module *driver, struct span name, const void *pointer) {
    for (struct span row = api_function_from(name); row.length; row = api_function_after(row)) {
        struct span candidate = api_field(row, 0);
        if (candidate.length < name.length || memcmp(candidate.text, name.text, name.length) != 0)
            break;
        bool is_form = candidate.length == name.length || candidate.text[name.length] == '_';
        if (is_form && dynamic_address(&driver->dynamic, candidate) == pointer)
            return candidate;
    }
    return (struct span){0};
}

static struct span export_by_version(const struct call *call, struct span name) {
    const struct signature *signature = call->function->signature;
    int version_at = signature_find(signature, "cudaVersion"), flags_at = signature_find(signature, "flags");
    if (version_at == NO_PARAMETER || flags_at == NO_PARAMETER || call_argument(call, version_at) > NEWEST_KNOWN_CUDA)
        return (struct span){0};
    uint64_t flags = call_argument(call, flags_at);
    bool per_thread = flags == PER_THREAD_FLAG || (!flags && (signature->traits & TRAIT_PER_THREAD));
    return api_lookup(name, (unsigned)call_argument(call, version_at), per_thread);
}

static void swap_result(const struct call *call) {
    void *pointer = call->result ? NULL : (void *)call_number_at(call, POINTER);
    const struct module *driver = pointer ? module_at(pointer) : NULL;
    char buffer[LONGEST_NAME];
    long length = peek_string(&call->thread->readable, buffer, call_pointer(call, SYMBOL), sizeof buffer);
    if (!driver || !driver->library || length <= 0)
        return;
    struct span name = {buffer, (size_t)length}, export = export_at(driver, name, pointer);
    if (!export.length)
        export = export_by_version(call, name);
    if (export.length)
        *(void **)call_pointer(call, POINTER) = binding_wrap(export, pointer);
}

const struct observer proc_address_observer = {
    .traits = TRAIT_LOOKS_UP,
    .essential = true,
    .after = swap_result,
};
