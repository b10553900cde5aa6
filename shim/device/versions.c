#include "shim/device/versions.h"

#include "common/gpu_library.h"
#include "shim/base/map.h"
#include "shim/base/settings.h"
#include "shim/bind/library.h"
#include "shim/process/trace.h"

enum {
    CUDNN_PARTS_MISMATCH = 1002,
    CUDNN_PART_MISSING = 1008,
};

static struct map versioned_libraries;

bool library_is_logging(enum family family) {
    static unsigned known, logging;
    if (!(LOAD(known) >> family & 1)) {
        for (struct span rest = span_of(family_descriptions[family].log_switches); rest.length;) {
            char buffer[32];
            struct text name = text_in(buffer, sizeof buffer);
            text_add(&name, span_cut(&rest, ' '));
            if (environment_get(buffer) && span_number(span_of(environment_get(buffer))) > 0)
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
        note_format(note, FIELD(library_version, version), "%zu.%zu.%zu", version / major_unit,
                    version % major_unit / 100, version % 100);
}

static void add_version(struct note *note, enum version_form form, void *getter) {
    int parts[3] = {0};
    if (form == VERSION_RETURNED)
        add_packed_version(note, ((size_t(*)(void))getter)());
    if (form == VERSION_PACKED && ((int (*)(int *))getter)(parts) == 0)
        add_packed_version(note, (size_t)parts[0]);
    if (form != VERSION_PROPERTY)
        return;
    for (int i = 0; i < 3; i++)
        if (((int (*)(int, int *))getter)(i, &parts[i]) != 0)
            return;
    if (parts[0])
        note_format(note, FIELD(library_version, version), "%d.%d.%d", parts[0], parts[1], parts[2]);
}

/* Even this can make cuDNN load its parts, so it waits until the program has made it do that. */
static void note_version(const struct call *call) {
    const struct library *library = call->function->library;
    const struct family_description *description = &family_descriptions[library->family];
    bool is_cudnn = library->family == FAMILY_CUDNN;
    if (map_get(&versioned_libraries, (uintptr_t)library) || library_is_logging(library->family) ||
        (is_cudnn && (call->result == CUDNN_PARTS_MISMATCH || call->result == CUDNN_PART_MISSING)))
        return;
    map_put(&versioned_libraries, (uintptr_t)library, 1);
    struct note note = note_begin(NOTE(library_version));
    note_number(&note, FIELD(library_version, library), library->id);
    void *getter = library_function(library, description->version_function);
    if (getter)
        add_version(&note, description->version_form, getter);
    size_t (*get_cuda)(void) = is_cudnn ? library_function(library, "cudnnGetCudartVersion") : NULL;
    size_t cuda = get_cuda ? get_cuda() : 0;
    if (cuda)
        note_number(&note, FIELD(library_version, cuda), cuda);
    trace_standing_note(&note);
}

const struct observer version_observer = {.traits = TRAIT_STARTS_LIBRARY, .after = note_version};
