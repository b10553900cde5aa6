#include "shim/bind/binding.h"

#include "common/api_rows.h"
#include "shim/base/guest.h"
#include "shim/base/map.h"
#include "shim/base/settings.h"
#include "shim/process/trace.h"
#include "shim/record/observer.h"

struct binding bindings[THUNK_COUNT];
CALLED_FROM_ASSEMBLY uint8_t thunk_routes[THUNK_COUNT];
static unsigned binding_count;
static struct map by_row_and_library;
static struct lock wrap_lock, prepare_lock;

void *binding_thunk(const struct binding *binding) {
    return (void *)(arch_thunks + (binding - bindings) * THUNK_SIZE);
}

struct binding *binding_at(const void *address) {
    uintptr_t index = ((uintptr_t)address - (uintptr_t)arch_thunks) / THUNK_SIZE;
    return index < THUNK_COUNT ? &bindings[index] : NULL;
}

void *binding_unwrap(const void *address) {
    const struct binding *binding = binding_at(address);
    return binding && binding->real ? binding->real : (void *)address;
}

struct binding *binding_take(void) {
    unsigned index = FETCH_ADD(binding_count, 1);
    if (index == THUNK_COUNT)
        trace_warning("too many functions are bound: calls of further ones are not recorded");
    return index < THUNK_COUNT ? &bindings[index] : NULL;
}

static bool is_intercepted(struct span row) {
    struct span name = api_field(row, 0);
    uint64_t traits = signature_traits(row);
    return row.length && !(traits & TRAIT_UNTOUCHED) && (settings_include(name) || observers_need(name, traits));
}

bool binding_is_wanted(struct span name) {
    return is_intercepted(api_function(name, 0));
}

void *binding_wrap(struct span name, void *real) {
    const struct module *module = module_at(real);
    const struct library *library = module ? module->library : NULL;
    struct span row = library ? api_function(name, library->version) : (struct span){0};
    if (!row.length || signature_family(row) != library->family || !is_intercepted(row))
        return real;

    uint64_t key = (uint64_t)library->id << 48 ^ (uintptr_t)row.text;
    struct binding *binding = (struct binding *)map_get(&by_row_and_library, key);
    if (binding && binding->real == real)
        return binding_thunk(binding);

    /* A library that is loaded again keeps its thunks. A second address in the same one gets its own. */
    lock_take(&wrap_lock);
    binding = (struct binding *)map_get(&by_row_and_library, key);
    if (binding && binding->real != real && binding->offset != (uintptr_t)real - module->start)
        binding =
            (struct binding *)map_get(&by_row_and_library, key ^= ((uintptr_t)real - module->start) << 20 | 1ULL << 63);
    if (!binding && (binding = binding_take()))
        *binding = (struct binding){.row = row, .library = library, .offset = (uintptr_t)real - module->start};
    if (binding) {
        STORE(binding->real, real);
        map_put(&by_row_and_library, key, (uintptr_t)binding);
    }
    lock_release(&wrap_lock);
    return binding ? binding_thunk(binding) : real;
}

void binding_prepare(struct binding *binding) {
    lock_take(&prepare_lock);
    if (!binding->function) {
        struct span name = api_field(binding->row, 0);
        bool recorded = settings_include(name);
        struct watchers watchers = observers_of(name, signature_traits(binding->row), recorded);
        struct function *function = function_create(binding->row, binding->library, recorded, watchers);
        STORE(binding->function, function);
        if (function && function->way == WAY_IDLE) {
            binding->counter_offset =
                (function->counter - 1U) * sizeof(struct counter) + offsetof(struct counter, calls);
            STORE(thunk_routes[binding - bindings], ROUTE_IDLE);
        }
    }
    lock_release(&prepare_lock);
}
