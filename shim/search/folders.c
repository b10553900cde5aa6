#include "shim/search/folders.h"

#include "common/gpu_library.h"
#include "shim/arch/arch.h"
#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/search/elf_file.h"
#include "shim/search/loader_cache.h"

#include <dlfcn.h>

enum {
    ENTRIES_CAPACITY = 64 << 10,
    MOST_DEFAULT_FOLDERS = 4
};

static const char default_folders[] =
    "/lib/" ARCH_NAME "-linux-gnu:/usr/lib/" ARCH_NAME "-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib";

static void add(struct folders *folders, const char *source, struct span folder) {
    text_format(&folders->entries, "%s %.*s%c", source, SPAN_ARGUMENTS(folder), '\0');
}

static bool list_has(const char *list, const char *folder) {
    for (struct span rest = span_of(list ? list : ""); rest.length;) {
        struct span entry = span_cut(&rest, ':');
        while (entry.length > 1 && entry.text[entry.length - 1] == '/')
            entry.length--;
        if (span_is(entry.length ? entry : span_of("."), folder))
            return true;
    }
    return false;
}

/* The loader gives the folders but not where each comes from, and leaves out its cache. */
static void add_listed(struct folders *folders, const Dl_serinfo *list, bool has_runpath) {
    unsigned defaults_from = list->dls_cnt;
    const Dl_serpath *paths = list->dls_serpath;
    while (defaults_from && list->dls_cnt - defaults_from < MOST_DEFAULT_FOLDERS &&
           list_has(default_folders, paths[defaults_from - 1].dls_name))
        defaults_from--;
    for (unsigned i = 0; i <= list->dls_cnt; i++) {
        if (i == defaults_from)
            add(folders, "cache", span_of(LOADER_CACHE));
        if (i == list->dls_cnt)
            break;
        const char *source = has_runpath ? "runpath" : "rpath";
        if (i >= defaults_from)
            source = "default";
        else if (list_has(settings.library_path, paths[i].dls_name))
            source = "LD_LIBRARY_PATH";
        add(folders, source, span_of(paths[i].dls_name));
    }
}

struct folders folders_from_loader(int (*ask)(void *, int, void *), struct link_map *object, bool has_runpath) {
    struct folders folders = {text_open(ENTRIES_CAPACITY)};
    Dl_serinfo sizes = {0}, *list = ask(object, RTLD_DI_SERINFOSIZE, &sizes) == 0 ? pages_map(sizes.dls_size) : NULL;
    if (list) {
        *list = sizes;
        if (ask(object, RTLD_DI_SERINFO, list) == 0)
            add_listed(&folders, list, has_runpath);
    }
    pages_unmap(list, sizes.dls_size);
    return folders;
}

static void add_list(struct folders *folders, const char *source, const char *list, const char *origin) {
    for (struct span rest = span_of(list); rest.length;) {
        struct span folder = span_cut(&rest, ':');
        size_t token = span_starts(folder, "$ORIGIN") ? 7 : span_starts(folder, "${ORIGIN}") ? 9 : 0;
        if (token && origin)
            text_format(&folders->entries, "%s %.*s%.*s%c", source, SPAN_ARGUMENTS(path_folder(origin)),
                        (int)(folder.length - token), folder.text + token, '\0');
        else
            add(folders, source, folder.length ? folder : span_of("."));
    }
}

const char *folders_next(struct span *rest, struct span *source) {
    struct span entry = span_cut(rest, '\0');
    *source = span_cut(&entry, ' ');
    return entry.text;
}

static void inherit(struct folders *folders, const struct folders *inherited, const char *wanted) {
    for (struct span rest = {inherited->entries.bytes, inherited->entries.length}, source; rest.length;) {
        const char *folder = folders_next(&rest, &source);
        if (span_is(source, wanted))
            add(folders, wanted, span_of(folder));
    }
}

struct folders folders_for_file(const char *path, const struct folders *inherited) {
    struct folders folders = {text_open(ENTRIES_CAPACITY)};
    struct text runpath = text_open(PATH_CAPACITY), rpath = text_open(PATH_CAPACITY);
    if (path) {
        elf_file_strings(path, DT_RUNPATH, &runpath);
        elf_file_strings(path, DT_RPATH, &rpath);
    }
    if (!runpath.length) {
        add_list(&folders, "rpath", rpath.bytes, path);
        if (inherited)
            inherit(&folders, inherited, "rpath");
    }
    add_list(&folders, "LD_LIBRARY_PATH", settings.library_path ? settings.library_path : "", NULL);
    add_list(&folders, "runpath", runpath.bytes, path);
    add(&folders, "cache", span_of(LOADER_CACHE));
    if (inherited)
        inherit(&folders, inherited, "default");
    else
        add_list(&folders, "default", default_folders, NULL);
    text_close(&rpath);
    text_close(&runpath);
    return folders;
}

void folders_close(struct folders *folders) {
    text_close(&folders->entries);
}

static bool stop_if_usable(const char *path, void *found) {
    bool usable = elf_file_state(path) == ELF_USABLE;
    if (usable && found)
        text_add(found, span_of(path));
    return !usable;
}

bool folders_find(const struct folders *folders, const char *name, struct text *path) {
    if (strchr(name, '/'))
        return !stop_if_usable(name, path);
    struct text candidate = text_open(PATH_CAPACITY);
    bool found = false;
    for (struct span rest = {folders->entries.bytes, folders->entries.length}, source; rest.length && !found;) {
        text_truncate(&candidate, 0);
        text_format(&candidate, "%s/%s", folders_next(&rest, &source), name);
        found = span_is(source, "cache") ? !loader_cache_matching(name, stop_if_usable, path)
                                         : !stop_if_usable(candidate.bytes, path);
    }
    text_close(&candidate);
    return found;
}

static bool stop_if_same(const char *path, void *wanted) {
    return strcmp(path, wanted) != 0;
}

struct span folders_source_of(const struct folders *folders, const char *path) {
    for (struct span rest = {folders->entries.bytes, folders->entries.length}, source; rest.length;) {
        struct span folder = span_of(folders_next(&rest, &source));
        while (folder.length > 1 && folder.text[folder.length - 1] == '/')
            folder.length--;
        if (span_is(source, "cache") ? !loader_cache_matching(path_base(path), stop_if_same, (void *)path)
                                     : span_equals(folder, path_folder(path)))
            return source;
    }
    return span_of("");
}

void folders_describe(const struct folders *folders, struct note *note) {
    for (struct span rest = {folders->entries.bytes, folders->entries.length}; rest.length;) {
        struct span entry = span_cut(&rest, '\0');
        note_format(note, FIELD(evidence, search), "%.*s", SPAN_ARGUMENTS(entry));
    }
}
