#include "shim/search/copies.h"

#include "common/gpu_library.h"
#include "shim/arch/arch.h"
#include "shim/base/clock.h"
#include "shim/base/settings.h"
#include "shim/search/elf_file.h"
#include "shim/search/loader_cache.h"

enum {
    TIME_LIMIT_MS = 500,
    MOST_COPIES = 48,
    SEEN_CAPACITY = 256 << 10
};

static const char under_a_root[] =
    "/lib64:/lib::/lib/" ARCH_NAME "-linux-gnu:/targets/*/lib:/extras/CUPTI/lib64:/compat:"
    "/nvvm/lib64:/lib64/stubs:/lib/python*/*-packages/nvidia/*/lib:"
    "/lib/python*/*-packages/torch/lib";
static const char under_packages[] = "/nvidia/*/lib:/torch/lib:/tensorrt_libs";
static const char beside_or_in_a_wheel[] = ":/nvidia/*/lib:/torch/lib:/tensorrt_libs";
static const char root_variables[] =
    "CUDA_HOME CUDA_PATH CUDA_ROOT CUDNN_PATH CUDNN_HOME CUDNN_ROOT CONDA_PREFIX VIRTUAL_ENV";
static const char usual_roots[] =
    "/usr/local/cuda*:/opt/cuda*:/usr/lib/cuda:/usr/local/nvidia:/usr/lib/wsl:/usr/local:/usr";

struct hunt {
    const char *name;
    struct span symbol;
    char glob[96];
    struct note *note;
    struct text pattern, seen;
    uint64_t deadline_ns;
    unsigned count;
    bool in_configured_folder;
};

static bool is_listed(const char *list, struct span entry) {
    for (struct span rest = span_of(list); rest.length;)
        if (span_equals(span_cut(&rest, ':'), entry))
            return true;
    return false;
}

static bool add_once(struct text *list, struct span entry) {
    bool is_new = !is_listed(list->bytes, entry);
    if (is_new)
        text_format(list, "%.*s:", SPAN_ARGUMENTS(entry));
    return is_new;
}

void copies_add_hint(struct text *hints, const char *path, bool is_gpu_library) {
    const char *packages = strstr(path, "-packages/");
    if (is_gpu_library)
        add_once(hints, path_folder(path));
    const char *wheels = strstr(path, "/nvidia/");
    if (wheels && is_gpu_library)
        add_once(hints, (struct span){path, (size_t)(wheels - path)});
    if (packages)
        add_once(hints, (struct span){path, (size_t)(packages - path) + strlen("-packages")});
}

static bool stop_at_first(const char *path, void *unused) {
    (void)path, (void)unused;
    return false;
}

static const char *state_of(const struct hunt *hunt, const char *path) {
    static const char names[][16] = {"usable", "dangling", "dangling", "unreadable", "architecture", "invalid"};
    enum elf_state state = elf_file_state(path);
    bool has_the_name = strcmp(path_base(path), hunt->name) == 0;
    if (state == ELF_USABLE && strstr(path, "/stubs/"))
        return has_the_name && !hunt->symbol.length ? "stub" : NULL;
    if (hunt->symbol.length)
        return has_the_name && elf_file_names(path, hunt->symbol) ? "provides" : NULL;
    if (!has_the_name)
        return state != ELF_USABLE ? NULL : elf_file_has_soname(path, hunt->name) ? "unlinked" : "other";
    if (state == ELF_USABLE && hunt->in_configured_folder && loader_cache_matching(hunt->name, stop_at_first, NULL))
        return "uncached";
    return names[state];
}

/* One folder is often reached by several paths. */
static bool is_first_sight(struct hunt *hunt, const char *path) {
    struct text identity = text_open(PATH_CAPACITY);
    struct stat folder = {0};
    text_add(&identity, path_folder(path));
    path_status(identity.bytes, &folder, 0);
    text_truncate(&identity, 0);
    text_format(&identity, "%lx.%lx/%s", (unsigned long)folder.st_dev, (unsigned long)folder.st_ino, path_base(path));
    bool first = add_once(&hunt->seen, span_of(identity.bytes));
    text_close(&identity);
    return first;
}

static bool add_copy(const char *path, void *context) {
    struct hunt *hunt = context;
    const char *state = is_first_sight(hunt, path) ? state_of(hunt, path) : NULL;
    /* Other versions can be many, and must not crowd out the one that is asked for. */
    if (state && (hunt->count++ < MOST_COPIES || strcmp(state, "other") != 0))
        note_format(hunt->note, FIELD(evidence, copy), "%s %s", state, path);
    return clock_monotonic_ns() < hunt->deadline_ns;
}

static void look_in(struct hunt *hunt, struct span folder, struct span below) {
    text_truncate(&hunt->pattern, 0);
    text_format(&hunt->pattern, "%.*s%.*s/%s", SPAN_ARGUMENTS(folder), SPAN_ARGUMENTS(below), hunt->glob);
    if (folder.length && clock_monotonic_ns() < hunt->deadline_ns &&
        add_once(&hunt->seen, span_of(hunt->pattern.bytes)))
        paths_matching(hunt->pattern.bytes, add_copy, hunt);
}

static void look_under(struct hunt *hunt, struct span folder, const char *belows) {
    for (struct span rest = span_of(belows); rest.length;)
        look_in(hunt, folder, span_cut(&rest, ':'));
}

static void look_under_each(struct hunt *hunt, const char *folders, const char *belows) {
    for (struct span rest = span_of(folders ? folders : ""); rest.length;)
        look_under(hunt, span_cut(&rest, ':'), belows);
}

static bool look_in_configured(const char *folder, void *hunt) {
    look_in(hunt, span_of(folder), span_of(""));
    return true;
}

static void look_by_environment(struct hunt *hunt) {
    for (struct span names = span_of(root_variables); names.length;) {
        char buffer[32];
        struct text name = text_in(buffer, sizeof buffer);
        text_add(&name, span_cut(&names, ' '));
        look_under_each(hunt, environment_get(buffer), under_a_root);
    }
    /* The loader does not see a change that the program has made to its own environment. */
    look_under_each(hunt, environment_get("LD_LIBRARY_PATH"), ":/lib:/lib64");
    look_under_each(hunt, environment_get("PYTHONPATH"), under_packages);
    const char *path = environment_get("PATH");
    for (struct span rest = span_of(path ? path : ""); rest.length;) {
        struct span folder = span_cut(&rest, ':');
        while (folder.length > 1 && folder.text[folder.length - 1] == '/')
            folder.length--;
        look_in(hunt, folder, span_of(""));
        const char *slash = memrchr(folder.text, '/', folder.length);
        if (slash)
            look_under(hunt, (struct span){folder.text, (size_t)(slash - folder.text)}, under_a_root);
    }
    look_under_each(hunt, environment_get("HOME"), "/.local/lib/python*/site-packages/nvidia/*/lib");
}

void copies_describe(const char *wanted, struct span symbol, const struct folders *searched, const char *hints,
                     struct note *note) {
    const char *name = path_base(wanted);
    struct hunt hunt = {.name = name,
                        .symbol = symbol,
                        .note = note,
                        .pattern = text_open(PATH_CAPACITY),
                        .seen = text_open(SEEN_CAPACITY),
                        .deadline_ns = clock_monotonic_ns() + TIME_LIMIT_MS * NS_PER_MS};
    struct text glob = text_in(hunt.glob, sizeof hunt.glob);
    const char *suffix = strstr(name, ".so");
    text_format(&glob, "%.*s.so*", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);

    if (name != wanted)
        look_in(&hunt, path_folder(wanted), span_of(""));
    /* What lies beside the program's own libraries is a better match than what the system has. */
    if (symbol.length)
        look_under_each(&hunt, hints, beside_or_in_a_wheel);
    for (struct span rest = {searched->entries.bytes, searched->entries.length}, source; rest.length;) {
        const char *folder = folders_next(&rest, &source);
        if (span_is(source, "cache"))
            loader_cache_matching(hunt.glob, add_copy, &hunt);
        else
            look_in(&hunt, span_of(folder), span_of(""));
    }
    hunt.in_configured_folder = true;
    loader_cache_configured_folders(look_in_configured, &hunt);
    hunt.in_configured_folder = false;

    look_under_each(&hunt, hints, beside_or_in_a_wheel);
    look_by_environment(&hunt);
    look_under_each(&hunt, usual_roots, under_a_root);
    text_close(&hunt.seen);
    text_close(&hunt.pattern);
}
