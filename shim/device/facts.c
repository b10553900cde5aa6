#include "shim/device/facts.h"

#include "shim/base/map.h"
#include "shim/base/settings.h"
#include "shim/device/driver.h"
#include "shim/device/environment.h"
#include "shim/process/process.h"
#include "shim/process/trace.h"
#include "shim/stacks/unwind.h"

enum {
    MOST_DEVICES = 256,
    ATTRIBUTE_THREADS = 1,
    ATTRIBUTE_BLOCK_X = 2,
    ATTRIBUTE_GRID_X = 5,
    ATTRIBUTE_SHARED = 8,
    ATTRIBUTE_REGISTERS = 12,
    ATTRIBUTE_MULTIPROCESSORS = 16,
    ATTRIBUTE_MAJOR = 75,
    ATTRIBUTE_MINOR = 76,
    ATTRIBUTE_SHARED_OPT_IN = 97,
};

static struct map outcomes;
static bool runtime_answered;

static void add_attribute(struct note *note, const struct number_field *field, int attribute, int device) {
    int value = -1;
    if (DRIVER(cuDeviceGetAttribute, &value, attribute, device) == 0 && value >= 0)
        note_number(note, field, value);
}

static void add_limits(struct note *note, int device) {
    add_attribute(note, FIELD(device, max_threads), ATTRIBUTE_THREADS, device);
    add_attribute(note, FIELD(device, max_block_x), ATTRIBUTE_BLOCK_X, device);
    add_attribute(note, FIELD(device, max_block_y), ATTRIBUTE_BLOCK_X + 1, device);
    add_attribute(note, FIELD(device, max_block_z), ATTRIBUTE_BLOCK_X + 2, device);
    add_attribute(note, FIELD(device, max_grid_x), ATTRIBUTE_GRID_X, device);
    add_attribute(note, FIELD(device, max_grid_y), ATTRIBUTE_GRID_X + 1, device);
    add_attribute(note, FIELD(device, max_grid_z), ATTRIBUTE_GRID_X + 2, device);
    add_attribute(note, FIELD(device, max_shared), ATTRIBUTE_SHARED, device);
    add_attribute(note, FIELD(device, max_shared_opt_in), ATTRIBUTE_SHARED_OPT_IN, device);
    add_attribute(note, FIELD(device, max_registers), ATTRIBUTE_REGISTERS, device);
}

static void note_device(int index) {
    int device = index;
    char text[256] = "";
    size_t memory = 0;
    if (DRIVER(cuDeviceGet, &device, index) > 0)
        return;
    struct note note = note_begin(NOTE(device));
    note_number(&note, FIELD(device, index), index);
    if (DRIVER(cuDeviceGetName, text, sizeof text - 1, device) == 0 && *text)
        note_text(&note, FIELD(device, name), text);
    text[0] = '\0';
    if (DRIVER(cuDeviceGetPCIBusId, text, sizeof text - 1, device) == 0 && *text)
        note_text(&note, FIELD(device, pci), text);
    if (DRIVER(cuDeviceTotalMem_v2, &memory, device) == 0 && memory)
        note_number(&note, FIELD(device, memory), memory);
    add_attribute(&note, FIELD(device, major), ATTRIBUTE_MAJOR, device);
    add_attribute(&note, FIELD(device, minor), ATTRIBUTE_MINOR, device);
    add_attribute(&note, FIELD(device, multiprocessors), ATTRIBUTE_MULTIPROCESSORS, device);
    add_limits(&note, device);
    /* The first form gives every MIG slice the id of its card. */
    if (DRIVER(cuDeviceGetUuid_v2, text, device) == 0 || DRIVER(cuDeviceGetUuid, text, device) == 0) {
        text_add_hex(note_begin_field(&note, FIELD(device, uuid)), text, 16);
        note_end_field(&note);
    }
    trace_standing_note(&note);
}

void facts_note_driver(void) {
    static bool noted;
    int version = 0;
    if (process_facts.parent_initialised || !driver.cuDriverGetVersion || EXCHANGE(noted, true))
        return;
    int status = driver.cuDriverGetVersion(&version);
    struct note note = note_begin(NOTE(driver));
    if (status)
        note_number(&note, FIELD(driver, status), status);
    else if (version)
        note_number(&note, FIELD(driver, version), version);
    trace_standing_note(&note);
}

/* An answer from the runtime shows that CUDA is initialised, even where its way to the driver cannot be seen. */
static void take_runtime_answer(const struct call *call) {
    if (!call->result && call->function->signature->family == FAMILY_RUNTIME && !LOAD(runtime_answered) &&
        !EXCHANGE(runtime_answered, true) && !LOAD(process_facts.initialised))
        environment_watch();
}

static void after_initialisation(const struct call *call) {
    take_runtime_answer(call);
    if (!call_does(call, TRAIT_INITIALISES) || map_get(&outcomes, call->result + 1))
        return;
    map_put(&outcomes, call->result + 1, 1);
    driver_choose(call->function->library);
    struct note note = note_begin(NOTE(initialisation));
    note_number(&note, FIELD(initialisation, status), call->result);
    process_add_environment(&note);
    backtrace_describe_caller(&note);
    trace_note(&note);
    environment_watch();
    facts_note_driver();
    if (call->result || process_facts.parent_initialised || EXCHANGE(process_facts.initialised, true))
        return;
    int count = 0;
    if (DRIVER(cuDeviceGetCount, &count) == 0)
        for (int index = 0; index < count && index < MOST_DEVICES; index++)
            note_device(index);
    driver_skip_log();
}

const struct observer initialisation_observer = {
    .traits = TRAIT_INITIALISES | TRAIT_COUNTS_DEVICES, .essential = true, .after = after_initialisation};

static void note_current_device(const struct call *call) {
    bool is_set = call_does(call, TRAIT_SELECTS_DEVICE);
    if (is_set || call->function->signature->role == ROLE_CREATE)
        take_runtime_answer(call);
    int device = call->result ? -1 : is_set ? (int)call_argument(call, 0) : driver_current_device();
    if (device >= 0 && thread_make_room(call->thread, VARINT_MAX))
        lane_set_device(call->thread->lane, device);
}

const struct observer current_device_observer = {
    .traits = TRAIT_SELECTS_DEVICE | TRAIT_SWITCHES_CONTEXT | TRAIT_MEMORY,
    .essential = true,
    .after = note_current_device,
};

void facts_after_fork(void) {
    process_facts.parent_initialised |= runtime_answered;
    map_clear(&outcomes);
}
