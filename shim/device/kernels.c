#include "shim/device/kernels.h"

#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/bind/module.h"
#include "shim/device/driver.h"
#include "shim/device/kernel_names.h"

enum {
    MOST_REGISTRATIONS = 1 << 20,
    MOST_ORIGINS = 1 << 16,
    LATEST_ORIGINS = 1024,
    NAMELESS = UINT32_MAX
};

/* PyTorch registers tens of thousands and launches a few, so this is only a list, searched at a first launch. */
static struct registration {
    uint64_t stub;
    const char *name;
} *registrations;
static unsigned registration_count;

/* A handle that the program got by name, or for another handle. */
struct origin {
    const char *name;
    uint64_t handle, source;       /* the other handle, or 0 */
    uint64_t owner, owner_unloads; /* the module or library, and how often that handle had been unloaded */
    bool is_function;              /* a CUfunction, and not a CUkernel */
};

static struct map origins, unloads, ids_by_handle;
static uint64_t unload_count;

/* A program that gets a new handle for each launch would fill any table. Past a limit, only the latest are kept. */
static struct origin latest_origins[LATEST_ORIGINS];
static unsigned origin_count;

static struct lock registration_lock;

static struct text read_name(struct thread *thread, const char *name) {
    struct text copy = text_open(LONGEST_KERNEL_NAME);
    long length = copy.capacity ? peek_string(&thread->readable, copy.bytes, name, copy.capacity - 1) : 0;
    copy.length = length > 0 ? (size_t)length : 0;
    return copy;
}

static const char *keep_name(struct thread *thread, const char *name) {
    char start[256];
    long length = peek_string(&thread->readable, start, name, sizeof start);
    if (length < (long)sizeof start)
        return length > 0 ? arena_intern((struct span){start, (size_t)length}) : NULL;
    struct text copy = read_name(thread, name);
    const char *kept = arena_intern((struct span){copy.bytes, copy.length});
    text_close(&copy);
    return kept;
}

static void register_function(const struct call *call) {
    enum {
        STUB = 1,
        NAME = 3
    };
    static const struct module *last_module;
    if (!LOAD(registrations)) {
        lock_take(&registration_lock);
        if (!registrations)
            STORE(registrations, pages_map(MOST_REGISTRATIONS * sizeof *registrations));
        lock_release(&registration_lock);
    }
    if (!registrations || LOAD(registration_count) >= MOST_REGISTRATIONS - 1024)
        return;
    /* A name in the object's own image lasts as long as its stub does. */
    const char *name = call_pointer(call, NAME);
    const struct module *module = LOAD(last_module);
    if (!module || !module_contains(module, name))
        STORE(last_module, module = module_at(name));
    uint64_t stub = call_argument(call, STUB);
    registrations[FETCH_ADD(registration_count, 1)] =
        (struct registration){stub, module ? name : keep_name(call->thread, name)};
    map_put(&ids_by_handle, stub, 0);
}

static struct origin *latest_place_of(uint64_t handle) {
    return &latest_origins[hash_mix(0, handle) % LATEST_ORIGINS];
}

static struct origin *find_origin(uint64_t handle) {
    struct origin *origin = (struct origin *)map_get(&origins, handle);
    return origin || !handle || latest_place_of(handle)->handle != handle ? origin : latest_place_of(handle);
}

static const struct origin *origin_of(uint64_t handle) {
    const struct origin *origin = find_origin(handle);
    return origin && origin->owner_unloads == map_get(&unloads, origin->owner) ? origin : NULL;
}

static const char *name_of(uint64_t handle) {
    if (origin_of(handle))
        return origin_of(handle)->name;
    for (unsigned i = LOAD(registration_count); i--;)
        if (registrations[i].stub == handle)
            return registrations[i].name;
    return NULL;
}

static void set_origin(const struct call *call, const char *name, uint64_t source, uint64_t owner) {
    uint64_t handle = call_number_at(call, 0);
    bool is_function = glob_matches(span_of("*unction*"), call->function->signature->parameters[0].c_type);
    struct origin *origin = find_origin(handle);
    bool lasts = !origin && name && LOAD(origin_count) < MOST_ORIGINS;
    if (lasts)
        FETCH_ADD(origin_count, 1);
    if (!origin && name)
        origin = lasts ? arena_allocate(sizeof *origin) : latest_place_of(handle);
    if (!origin || (origin->name == name && origin == origin_of(handle)))
        return;
    *origin = (struct origin){name, handle, source, owner, map_get(&unloads, owner), is_function};
    if (lasts)
        map_put(&origins, handle, (uintptr_t)origin);
    map_put(&ids_by_handle, handle, 0);
}

static void learn_name(const struct call *call) {
    const struct signature *signature = call->function->signature;
    if (!call->function->returns_status) {
        register_function(call);
    } else if (call->result) {
        return;
    } else if (signature->parameter_count == 3) {
        set_origin(call, keep_name(call->thread, call_pointer(call, 2)), 0, call_argument(call, 1));
    } else if (signature->parameter_count == 2) {
        uint64_t source = call_argument(call, 1);
        set_origin(call, name_of(source), source, origin_of(source) ? origin_of(source)->owner : 0);
    } else {
        uint64_t owner = signature->parameter_count ? call_argument(call, 0) : 0;
        map_put(&unloads, owner, map_get(&unloads, owner) + 1);
        FETCH_ADD(unload_count, 1);
        map_clear(&ids_by_handle);
    }
}

/* By their parameters: (handle *, owner, name), (handle *, other handle), and (what goes away). */
const struct observer kernel_name_observer = {
    .names = "__cudaRegisterFunction",
    .traits = TRAIT_NAMES_KERNEL | TRAIT_UNLOADS_CODE | TRAITS_END_OF_CONTEXT,
    .essential = true,
    .after = learn_name,
};

/* A short name needs no mapping, which is dear in a sandbox. */
static struct kernel_number number_of_text(struct thread *thread, const char *name) {
    char start[256];
    long length = peek_string(&thread->readable, start, name, sizeof start);
    if (length < (long)sizeof start)
        return kernel_number_of((struct span){start, length > 0 ? (size_t)length : 0});
    struct text copy = read_name(thread, name);
    struct kernel_number number = kernel_number_of((struct span){copy.bytes, copy.length});
    text_close(&copy);
    return number;
}

static uint64_t remember(uint64_t handle, struct kernel_number number) {
    if (!number.is_shared)
        map_remember(&ids_by_handle, handle, number.plus_one);
    return number.plus_one;
}

uint64_t kernel_unnamed_as(const struct function *launch, const struct frame *frame) {
    return hash_mix(function_argument(launch, frame, launch->kernel_parameter), LOAD(unload_count)) | KERNEL_UNNAMED;
}

uint64_t kernel_known_as(const struct function *launch, const struct frame *frame) {
    uint64_t id = map_get(&ids_by_handle, function_argument(launch, frame, launch->kernel_parameter));
    return UNLIKELY(id == NAMELESS) ? kernel_unnamed_as(launch, frame) : id;
}

static uint64_t handle_of(const struct call *call) {
    return call_argument(call, call->function->kernel_parameter);
}

const void *kernel_stub_of(const struct call *launch) {
    const struct origin *origin = origin_of(handle_of(launch));
    return (const void *)(origin && origin->source ? origin->source : handle_of(launch));
}

static struct open_call *launch_around(const struct call *call) {
    struct open_call *around = call->frame->depth ? call_in_lane(call) - 1 : NULL;
    return around && around->function->traits & TRAIT_LAUNCH ? around : NULL;
}

static void name_launch(const struct call *call, uint64_t id) {
    call_in_lane(call)->kernel_plus_one = (uint32_t)id;
    lane_detail(call->lane, EVENT_KERNEL, id - 1);
    if (launch_around(call))
        launch_around(call)->kernel_plus_one = (uint32_t)id;
}

static void before_launch(const struct call *call) {
    uint64_t handle = handle_of(call), id = map_get(&ids_by_handle, handle);
    /* The runtime gets its handles from the driver by ways that the shim does not see. */
    if (launch_around(call) && launch_around(call)->kernel_plus_one)
        id = launch_around(call)->kernel_plus_one;
    const char *name = id ? NULL : name_of(handle);
    if (name && origin_of(handle) == latest_place_of(handle))
        id = kernel_number_of(span_of(name)).plus_one;
    else if (name)
        id = remember(handle, number_of_text(call->thread, name));
    if (id && id != NAMELESS)
        name_launch(call, id);
}

/* Nothing tells a function's handle from a kernel's, but a program mostly has one sort, so the last guess leads. */
static struct launched_kernel ask_name(void *handle) {
    static bool was_kernel;
    const char *name = NULL;
    bool is_kernel = LOAD(was_kernel);
    for (int tries = 0; tries < 2; tries++, is_kernel = !is_kernel)
        if ((is_kernel ? DRIVER(cuKernelGetName, &name, handle) : DRIVER(cuFuncGetName, &name, handle)) == 0) {
            STORE(was_kernel, is_kernel);
            return (struct launched_kernel){name, handle, !is_kernel};
        }
    return (struct launched_kernel){0};
}

struct launched_kernel kernel_of_launch(const struct call *launch) {
    const struct origin *origin = origin_of(handle_of(launch));
    const struct open_call *around = launch_around(launch);
    void *handle = launch->result ? NULL : (void *)handle_of(launch);
    if (origin)
        return (struct launched_kernel){origin->name, handle, origin->is_function};
    struct launched_kernel kernel = handle ? ask_name(handle) : (struct launched_kernel){0};
    if (!kernel.name && around)
        kernel.name = name_of(function_argument(around->function, around->frame, around->function->kernel_parameter));
    return kernel;
}

/* Only a handle that the driver has just accepted is safe to ask about. */
static void after_launch(const struct call *call) {
    const struct open_call *open = call_in_lane(call);
    uint64_t handle = handle_of(call), named = open->kernel_plus_one;
    if (call->result || (named && launch_around(call)) || map_get(&ids_by_handle, handle) ||
        (named && origin_of(handle)))
        return;
    /* By the driver call inside. Otherwise every launch would search the registrations again. */
    if (named) {
        map_remember(&ids_by_handle, handle, named);
        return;
    }
    const char *name = call->function->signature->family == FAMILY_DRIVER ? ask_name((void *)handle).name : NULL;
    struct kernel_number number = name ? number_of_text(call->thread, name) : (struct kernel_number){0};
    if (!number.plus_one) {
        map_remember(&ids_by_handle, handle, NAMELESS);
        return;
    }
    name_launch(call, remember(handle, number));
    /* Its kind was made for this handle alone. */
    if (open->kind && open->kind->call_size)
        STORE(open->kind->kernel_plus_one, number.plus_one);
}

const struct observer launch_observer = {
    .traits = TRAIT_LAUNCH, .skips_repeats = true, .before = before_launch, .after = after_launch};

void kernels_after_fork(void) {
    map_clear(&ids_by_handle);
    kernel_names_after_fork();
}
