#include "tools/symbols/symbols.h"

#include "tools/symbols/demangle.h"

#include <inttypes.h>

struct module {
    enum module_state state;
    struct elf_file binary, debug;
    struct source source;
    struct map answers;
};

static enum module_state open_binary(struct elf_file *file, const char *path, const char *build_id, uint64_t seen) {
    if (!elf_file_open(file, path))
        return MODULE_MISSING;
    if (build_id ? file->build_id && strcmp(file->build_id, build_id) == 0
                 : !file->build_id && file->changed_realtime_ns <= seen)
        return MODULE_FOUND;
    elf_file_close(file);
    return MODULE_CHANGED;
}

struct module *symbols_module(struct symbols *symbols, const char *path, const char *build_id,
                              uint64_t seen_realtime_ns) {
    char *identity =
        build_id ? string_format("%s %s", build_id, path) : string_format("-%" PRIu64 " %s", seen_realtime_ns, path);
    uint64_t key = map_key(span_of(identity));
    free(identity);
    struct module *module = map_get(&symbols->modules, key);
    if (module)
        return module;
    map_put(&symbols->modules, key, module = allocate(sizeof *module));
    module->state = open_binary(&module->binary, path, build_id, seen_realtime_ns);
    if (!source_open(&module->source, &module->binary) && build_id &&
        elf_file_open_debug(&module->debug, build_id, &module->binary, path)) {
        source_open(&module->source, &module->debug);
        module->state = MODULE_FOUND;
    }
    return module;
}

enum module_state module_state(const struct module *module) {
    return module->state;
}

/* Debug information gives a C++ function of internal linkage only its bare name, and the symbol table gives more. */
static void name_outermost(const struct module *module, uint64_t address, struct source_place *place) {
    if (place->function && span_starts(span_of(place->function), "_Z"))
        return;
    const char *symbol = elf_file_function(&module->debug, address);
    if (!symbol)
        symbol = elf_file_function(&module->binary, address);
    if (symbol && (!place->function || span_starts(span_of(symbol), "_Z"))) {
        free(place->function);
        place->function = string_format("%.*s", (int)strcspn(symbol, "@"), symbol);
    }
}

const struct source_places *module_find(struct module *module, uint64_t address) {
    struct source_places *places = map_get(&module->answers, address);
    if (places)
        return places;
    map_put(&module->answers, address, places = allocate(sizeof *places));
    source_find(&module->source, address, places);
    if (!places->count)
        *VECTOR_PUSH(*places) = (struct source_place){0};
    name_outermost(module, address, &places->items[places->count - 1]);
    for (size_t i = 0; i < places->count; i++) {
        char *mangled = places->items[i].function;
        places->items[i].function = mangled ? name_demangle(mangled) : NULL;
        free(mangled);
    }
    return places;
}

static void free_places(void *answer) {
    struct source_places *places = answer;
    for (size_t i = 0; i < places->count; i++) {
        free(places->items[i].function);
        free(places->items[i].file);
    }
    free(places->items);
    free(places);
}

static void free_module(void *value) {
    struct module *module = value;
    map_free(&module->answers, free_places);
    source_close(&module->source);
    elf_file_close(&module->debug);
    elf_file_close(&module->binary);
    free(module);
}

void symbols_free(struct symbols *symbols) {
    map_free(&symbols->modules, free_module);
}
