#include "shim/search/loader_cache.h"

enum {
    LARGEST_CACHE = 8 << 20,
    HEADER_SIZE = 48,
    COUNT_OFFSET = 20,
    DEEPEST_INCLUDE = 4
};

static const char magic[] = "glibc-ld.so.cache1.1";

struct entry {
    uint32_t flags, name, path, unused;
    uint64_t hardware;
};

bool loader_cache_matching(const char *glob, path_visitor *visit, void *context) {
    struct text file = text_open(LARGEST_CACHE);
    file_read(LOADER_CACHE, &file);
    /* Older files have the entries twice, first in a format that is no longer needed. */
    const char *cache = memmem(file.bytes, file.length, magic, strlen(magic));
    size_t size = cache ? file.length - (size_t)(cache - file.bytes) : 0;
    uint32_t count = 0;
    if (size >= HEADER_SIZE)
        memcpy(&count, cache + COUNT_OFFSET, sizeof count);
    bool go_on = true;
    for (size_t i = 0; go_on && i < count && HEADER_SIZE + (i + 1) * sizeof(struct entry) <= size; i++) {
        struct entry entry;
        memcpy(&entry, cache + HEADER_SIZE + i * sizeof entry, sizeof entry);
        if (entry.name < size && entry.path < size && glob_matches(span_of(glob), span_of(cache + entry.name)))
            go_on = visit(cache + entry.path, context);
    }
    text_close(&file);
    return go_on;
}

struct configuration {
    path_visitor *visit;
    void *context;
    int depth;
};

static bool read_configuration(const char *path, void *context) {
    struct configuration *configuration = context;
    struct text file = text_open(PATH_CAPACITY), word = text_open(PATH_CAPACITY);
    file_read(path, &file);
    configuration->depth++;
    for (struct span rest = span_of(file.bytes); rest.length;) {
        struct span line = span_cut(&rest, '\n'), first = span_cut(&line, ' ');
        text_truncate(&word, 0);
        if (span_starts(first, "/")) {
            text_add(&word, span_cut(&first, '#'));
            configuration->visit(word.bytes, configuration->context);
        } else if (span_is(first, "include") && configuration->depth < DEEPEST_INCLUDE) {
            text_format(&word, "%s%.*s", span_starts(line, "/") ? "" : "/etc/", SPAN_ARGUMENTS(line));
            paths_matching(word.bytes, read_configuration, configuration);
        }
    }
    configuration->depth--;
    text_close(&word);
    text_close(&file);
    return true;
}

void loader_cache_configured_folders(path_visitor *visit, void *context) {
    read_configuration("/etc/ld.so.conf", &(struct configuration){visit, context, 0});
}
