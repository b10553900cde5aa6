#include "shim/device/facts.h"

#include "shim/base/map.h"
#include "shim/base/settings.h"
#include "shim/bind/library.h"
#include "shim/crash/unwind.h"
#include "shim/device/driver.h"
#include "shim/device/environment.h"
#include "shim/record/process.h"
#include "shim/record/trace.h"

enum {
    MOST_DEVICES = 256,
    ATTRIBUTE_MULTIPROCESSORS = 16,
    ATTRIBUTE_MAJOR = 75,
    ATTRIBUTE_MINOR = 76,
    CUDNN_PARTS_MISMATCH = 1002,
    CUDNN_PART_MISSING = 1008,
};

static struct map outcomes, versioned_libraries;
static bool runtime_answered;

static void add_attribute(struct note *note, const char *key, int attribute, int device) {
    int value = -1;
    if (DRIVER(cuDeviceGetAttribute, &value, attribute, device) == 0 && value >= 0)
        note_field(note, "%s=%d", key, value);
}

static void note_device(int index) {
    int device = index;
    char text[256] = "";
    size_t memory = 0;
    if (DRIVER(cuDeviceGet, &device, index) > 0)
        return;
    struct note note = note_begin("device");
    note_field(&note, "index=%d", index);
    if (DRIVER(cuDeviceGetName, text, sizeof text - 1, device) == 0 && *text)
        note_field(&note, "name=%s", text);
    text[0] = '\0';
    if (DRIVER(cuDeviceGetPCIBusId, text, sizeof text - 1, device) == 0 && *text)
        note_field(&note, "pci=%s", text);
    if (DRIVER(cuDeviceTotalMem_v2, &memory, device) == 0 && memory)
        note_field(&note, "memory=%zu", memory);
    add_attribute(&note, "major", ATTRIBUTE_MAJOR, device);
    add_attribute(&note, "minor", ATTRIBUTE_MINOR, device);
    add_attribute(&note, "multiprocessors", ATTRIBUTE_MULTIPROCESSORS, device);
    if (DRIVER(cuDeviceGetUuid, text, device) == 0) {
        text_add(&note.body, span_of("uuid="));
        text_add_hex(&note.body, text, 16);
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
    struct note note = note_begin("driver");
    if (status)
        note_field(&note, "status=%d", status);
    else if (version)
        note_field(&note, "version=%d", version);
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
    if (call->function->signature->family != FAMILY_DRIVER || map_get(&outcomes, call->result + 1))
        return;
    map_put(&outcomes, call->result + 1, 1);
    driver_choose(call->function->library);
    struct note note = note_begin("initialisation");
    note_field(&note, "status=%lu", call->result);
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
}

const struct observer initialisation_observer = {
    .names = "cuInit cudaGetDeviceCount", .essential = true, .after = after_initialisation};

bool facts_library_is_logging(enum family family) {
    static const char switches[][24] = {"CUDNN_LOGLEVEL_DBG", "CUDNN_LOGINFO_DBG", "CUBLAS_LOGINFO_DBG",
                                        "CUBLASLT_LOG_LEVEL", "CUBLASLT_LOG_MASK"};
    static unsigned known, logging;
    if (!(LOAD(known) >> family & 1)) {
        for (size_t i = 0; i < COUNT_OF(switches); i++) {
            const char *value = environment_get(switches[i]);
            if (value && span_number(span_of(value)) > 0 && (family == FAMILY_CUDNN) == (switches[i][2] == 'D'))
                __atomic_fetch_or(&logging, 1U << family, __ATOMIC_RELAXED);
        }
        __atomic_fetch_or(&known, 1U << family, __ATOMIC_RELEASE);
    }
    return LOAD(logging) >> family & 1;
}

/* cuDNN and NCCL both gave their numbers another digit at 10000. */
static void add_packed_version(struct note *note, size_t version) {
    size_t major_unit = version >= 10000 ? 10000 : 1000;
    if (version)
        note_field(note, "version=%zu.%zu.%zu", version / major_unit, version % major_unit / 100, version % 100);
}

static void add_cudnn_version(struct note *note, const struct library *library) {
    size_t (*get_version)(void) = library_function(library, "cudnnGetVersion");
    size_t (*get_cuda)(void) = library_function(library, "cudnnGetCudartVersion");
    size_t version = get_version ? get_version() : 0, cuda = get_cuda ? get_cuda() : 0;
    add_packed_version(note, version);
    if (cuda)
        note_field(note, "cuda=%zu", cuda);
}

static void add_version_by_property(struct note *note, const struct library *library, const char *getter) {
    int (*get_property)(int, int *) = library_function(library, getter);
    int parts[3] = {0};
    for (int i = 0; i < 3; i++)
        if (!get_property || get_property(i, &parts[i]) != 0)
            return;
    if (parts[0])
        note_field(note, "version=%d.%d.%d", parts[0], parts[1], parts[2]);
}

static void add_nccl_version(struct note *note, const struct library *library) {
    int (*get_version)(int *) = library_function(library, "ncclGetVersion");
    int version = 0;
    if (get_version && get_version(&version) == 0)
        add_packed_version(note, (size_t)version);
}

/* Even this can make cuDNN load its parts, so it waits until the program has made it do that. */
static void note_version(const struct call *call) {
    const struct library *library = call->function->library;
    if (map_get(&versioned_libraries, (uintptr_t)library) || facts_library_is_logging(library->family) ||
        (library->family == FAMILY_CUDNN &&
         (call->result == CUDNN_PARTS_MISMATCH || call->result == CUDNN_PART_MISSING)))
        return;
    map_put(&versioned_libraries, (uintptr_t)library, 1);
    struct note note = note_begin("library_version");
    note_field(&note, "library=%u", library->id);
    if (library->family == FAMILY_CUDNN)
        add_cudnn_version(&note, library);
    else if (library->family == FAMILY_NCCL)
        add_nccl_version(&note, library);
    else
        add_version_by_property(&note, library,
                                library->family == FAMILY_CUBLAS ? "cublasGetProperty" : "cublasLtGetProperty");
    trace_standing_note(&note);
}

const struct observer version_observer = {.names = "cudnnCreate cublasCreate_v2 cublasLtCreate ncclCommInit*",
                                          .after = note_version};

static void note_current_device(const struct call *call) {
    int device = -1;
    bool is_set = call->function->signature->family == FAMILY_RUNTIME && call_is(call, "cudaSetDevice");
    if (is_set || call->function->signature->role == ROLE_CREATE)
        take_runtime_answer(call);
    if (is_set && !call->result)
        device = (int)call_argument(call, 0);
    else if (is_set || !driver_is_usable() || DRIVER(cuCtxGetDevice, &device) != 0)
        return;
    if (device >= 0 && thread_make_room(call->thread, VARINT_MAX))
        lane_set_device(call->thread->lane, device);
}

const struct observer current_device_observer = {
    .names =
        "cudaSetDevice cuCtxSetCurrent cuCtxPushCurrent* cuCtxPopCurrent* cuCtxCreate* cudnnCreate cublasCreate_v2",
    .traits = TRAIT_MEMORY,
    .essential = true,
    .after = note_current_device,
};

void facts_after_fork(void) {
    process_facts.parent_initialised |= runtime_answered;
    map_clear(&outcomes);
}
