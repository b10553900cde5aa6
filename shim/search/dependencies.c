#include "shim/search/dependencies.h"

#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/search/elf_file.h"

enum {
    MOST_FILES = 256,
    DEEPEST = 8,
    NAMES_CAPACITY = 64 << 10
};

struct walk {
    const char *wanted;                  /* or NULL for whatever is not found */
    bool (*is_loaded)(const char *name); /* or NULL */
    struct folders *result;
    struct text *missing, *needed_by;
    struct text seen;
    unsigned files;
};

static bool is_new(struct walk *walk, const char *name) {
    for (struct span rest = {walk->seen.bytes, walk->seen.length}; rest.length;)
        if (span_is(span_cut(&rest, '\0'), name))
            return false;
    text_format(&walk->seen, "%s%c", name, '\0');
    return true;
}

static void replace(struct folders *folders, struct folders *by) {
    struct folders old = *folders;
    *folders = *by;
    *by = old;
}

static bool add_location(struct text *paths, const struct folders *folders, const char *name) {
    if (!folders_find(folders, name, paths))
        return false;
    text_add(paths, (struct span){"", 1});
    return true;
}

static bool walk_file(struct walk *walk, const char *path, const struct folders *inherited, int depth) {
    if (depth > DEEPEST || ++walk->files > MOST_FILES)
        return false;
    struct folders folders = folders_for_file(path, inherited);
    struct text names = text_open(NAMES_CAPACITY), children = text_open(NAMES_CAPACITY);
    elf_file_strings(path, DT_NEEDED, &names);
    bool found = false;
    /* Breadth first, as the loader goes: a name that one file has found is not looked for again. */
    for (struct span rest = {names.bytes, names.length}; rest.length && !found;) {
        const char *name = span_cut(&rest, '\0').text;
        bool located = !is_new(walk, name) || (walk->is_loaded && walk->is_loaded(name)) ||
                       add_location(&children, &folders, name);
        found = walk->wanted ? strcmp(name, walk->wanted) == 0 : !located;
        if (found) {
            text_add(walk->missing, span_of(name));
            path_resolve(path, walk->needed_by);
            replace(walk->result, &folders);
        }
    }
    for (struct span rest = {children.bytes, children.length}; rest.length && !found;)
        found = walk_file(walk, span_cut(&rest, '\0').text, &folders, depth + 1);
    text_close(&children);
    text_close(&names);
    folders_close(&folders);
    return found;
}

static bool find(const char *file, struct walk walk) {
    struct text path = text_open(PATH_CAPACITY);
    walk.seen = text_open(NAMES_CAPACITY);
    bool found = folders_find(walk.result, file, &path) && walk_file(&walk, path.bytes, walk.result, 0);
    text_close(&path);
    text_close(&walk.seen);
    return found;
}

bool dependencies_find_user(const char *file, const char *missing, struct folders *folders, struct text *needed_by) {
    return find(file, (struct walk){
                          .wanted = missing, .result = folders, .missing = &(struct text){0}, .needed_by = needed_by});
}

bool dependencies_find_missing(const char *file, bool (*is_loaded)(const char *name), struct folders *folders,
                               struct text *missing, struct text *needed_by) {
    return find(file,
                (struct walk){.is_loaded = is_loaded, .result = folders, .missing = missing, .needed_by = needed_by});
}

void dependencies_list_gpu(const char *file, struct folders *folders, struct text *names) {
    struct folders own = folders_for_file(file, folders);
    replace(folders, &own);
    folders_close(&own);
    struct text all = text_open(NAMES_CAPACITY);
    elf_file_strings(file, DT_NEEDED, &all);
    for (struct span rest = {all.bytes, all.length}; rest.length;) {
        const char *name = span_cut(&rest, '\0').text;
        if (gpu_library_is_known(name))
            text_format(names, "%s%c", name, '\0');
    }
    text_close(&all);
}
