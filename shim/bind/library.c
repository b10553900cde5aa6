#include "shim/bind/library.h"

#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/process/trace.h"
#include "shim/search/elf_file.h"
#include "shim/search/folders.h"

enum {
    UNKNOWN_VERSION_COUNTS_AS = 99999,
    MOST_UNLOAD_NOTES = 256
};

static struct library *libraries;
static unsigned library_count, unload_count;

static const char *version_in_name(const char *path) {
    const char *suffix = strstr(path_base(path), ".so.");
    return suffix ? suffix + 4 : "";
}

static unsigned version_of_soname(const char *soname) {
    struct span version = span_of(version_in_name(soname));
    unsigned major = (unsigned)span_number(span_cut(&version, '.')), minor = (unsigned)span_number(version);
    return major ? 100 * major + (minor < 100 ? minor : 99) : UNKNOWN_VERSION_COUNTS_AS;
}

/* cuDNN's parts publish their version as data, a byte for each number, to check each other. */
static bool add_version_from_data(struct note *note, const struct module *module) {
    struct span stem = gpu_library_stem(module->soname);
    if (!span_starts(stem, "libcudnn_"))
        return false;
    for (int infer = 0; infer < 2; infer++) {
        char buffer[96];
        struct text name = text_in(buffer, sizeof buffer);
        text_format(&name, "%.*s%s_version", (int)stem.length - 3, stem.text + 3, infer ? "_infer" : "");
        const ElfW(Sym) *symbol = dynamic_definition(&module->dynamic, span_of(buffer));
        if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_size < sizeof(uint32_t))
            continue;
        uint32_t version = *(const uint32_t *)(module->dynamic.base + symbol->st_value);
        if (version >> 16 != module->library->version / 100)
            continue;
        note_format(note, FIELD(library, version), "%u.%u.%u", version >> 16, version >> 8 & 0xff, version & 0xff);
        return true;
    }
    return false;
}

/* "nvidia_cudnn_cu12-9.10.2.21.dist-info" gives "nvidia_cudnn_cu12-9.10.2.21". */
static bool take_package(const char *path, void *package) {
    const char *name = path_base(path);
    text_add(package, (struct span){name, strlen(name) - strlen(".dist-info")});
    return false;
}

/* The files of NVIDIA's wheels have no full version in their names, but the wheel's record lies near them. */
static void find_package(const char *path, struct text *package) {
    static const struct {
        char library[16], wheel[16];
    } renamed[] = {{"libcudart", "cuda_runtime"},  {"libcublasLt", "cublas"},   {"libcudnn*", "cudnn"},
                   {"libcupti", "cuda_cupti"},     {"libnvrtc*", "cuda_nvrtc"}, {"libnvJitLink", "nvjitlink"},
                   {"libcusparseLt", "cusparselt"}};
    const char *root = NULL;
    for (const char *at = path; (at = strstr(at, "/nvidia/")); at++)
        root = at;
    struct span stem = gpu_library_stem(path), wheel = {stem.text + 3, stem.length - 3};
    if (!root || stem.length <= 3)
        return;
    for (size_t i = 0; i < COUNT_OF(renamed); i++)
        if (glob_matches(span_of(renamed[i].library), stem))
            wheel = span_of(renamed[i].wheel);
    /* From CUDA 13 on, wheels share a folder that is named after the release, and most lose their suffix. */
    bool shared = glob_matches(span_of("/nvidia/cu[0-9][0-9]/*"), span_of(root));
    struct text pattern = text_open(PATH_CAPACITY);
    for (int suffixed = !shared, tries = 0; tries < 2 && !package->length; suffixed = !suffixed, tries++) {
        text_truncate(&pattern, 0);
        text_format(&pattern, "%.*s/nvidia_%.*s%s-*.dist-info", (int)(root - path), path, SPAN_ARGUMENTS(wheel),
                    suffixed ? "_cu[0-9][0-9]" : "");
        paths_matching(pattern.bytes, take_package, package);
    }
    text_close(&pattern);
}

static void add_version(struct note *note, const struct module *module) {
    const char *in_file_name = version_in_name(module->library->path), *in_soname = version_in_name(module->soname);
    char buffer[128];
    struct text package = text_in(buffer, sizeof buffer);
    find_package(module->library->path, &package);
    if (package.length)
        note_text(note, FIELD(library, package), buffer);
    if (add_version_from_data(note, module))
        return;
    const char *version = strlen(in_file_name) > strlen(in_soname) ? in_file_name
                          : package.length                         ? strchr(buffer, '-') + 1
                                                                   : in_soname;
    /* The 1 of libcuda.so.1 says nothing. */
    if (*version && !(version == in_soname && module->library->family == FAMILY_DRIVER))
        note_text(note, FIELD(library, version), version);
}

static enum family product_of(const struct library *library) {
    return family_descriptions[library->family].product;
}

static void add_sibling(struct note *note, const struct library *neighbour, const char *name) {
    struct text path = text_open(PATH_CAPACITY);
    text_format(&path, "%.*s/%s", SPAN_ARGUMENTS(path_folder(neighbour->path)), name);
    if (elf_file_state(path.bytes) == ELF_USABLE)
        note_text(note, FIELD(library, sibling), path.bytes);
    text_close(&path);
}

/* For a part of a product whose other parts lie elsewhere: what each folder has, and what let this one in. */
static void add_mixture(struct note *note, const struct module *module, const char *requested_by) {
    const struct library *library = module->library;
    bool is_mixed = false;
    for (const struct library *other = library->next; other && library->family != FAMILY_NONE; other = other->next) {
        if (product_of(other) != product_of(library) ||
            span_equals(path_folder(other->path), path_folder(library->path)))
            continue;
        is_mixed = true;
        add_sibling(note, other, library->name);
        add_sibling(note, library, other->name);
    }
    if (!is_mixed)
        return;
    struct folders searched = folders_for_file(requested_by, NULL);
    struct span source = folders_source_of(&searched, module->path);
    if (source.length)
        note_format(note, FIELD(library, source), "%.*s", SPAN_ARGUMENTS(source));
    folders_close(&searched);
}

static void note_library(const struct module *module, const char *requested_by) {
    const struct library *library = module->library;
    struct note note = note_begin(NOTE(library));
    note_number(&note, FIELD(library, id), library->id);
    note_text(&note, FIELD(library, name), library->name);
    note_text(&note, FIELD(library, path), library->path);
    note_text(&note, FIELD(library, opened), module->path);
    if (*library->build_id)
        note_text(&note, FIELD(library, build_id), library->build_id);
    if (requested_by)
        note_text(&note, FIELD(library, requested_by), requested_by);
    add_version(&note, module);
    add_mixture(&note, module, requested_by);
    trace_standing_note(&note);
}

void library_loaded(struct module *module, const char *requested_by) {
    struct text resolved = text_open(PATH_CAPACITY);
    path_resolve(module->path, &resolved);
    const char *path = arena_intern(span_of(resolved.bytes));
    text_close(&resolved);

    struct library *library = libraries;
    while (library && (library->path != path || library->build_id != module->build_id))
        library = library->next;
    if (library) {
        module->library = library;
    } else if ((library = arena_allocate(sizeof *library))) {
        *library = (struct library){library_count++,
                                    gpu_library_family(module->soname),
                                    version_of_soname(module->soname),
                                    module->soname,
                                    path,
                                    module->build_id,
                                    libraries};
        module->library = libraries = library;
        note_library(module, requested_by);
    }
}

void library_unloaded(const struct module *module) {
    if (!module->library || unload_count++ >= MOST_UNLOAD_NOTES)
        return;
    struct note note = note_begin(NOTE(unload));
    note_number(&note, FIELD(unload, library), module->library->id);
    trace_note(&note);
}

void *library_function(const struct library *library, const char *name) {
    const struct module *module = module_of_library(library);
    return module ? dynamic_address(&module->dynamic, span_of(name)) : NULL;
}
