/* Names the addresses of a traced process from this machine's files, where those are provably the same. */
#pragma once

#include "tools/base/map.h"
#include "tools/symbols/source.h"

enum module_state {
    MODULE_FOUND,
    MODULE_MISSING,
    MODULE_CHANGED, /* another file has its path now */
};

/* Keeps the files open and the answers, so that many ranks cost little more than one. All zeros is an empty one. */
struct symbols {
    struct map modules;
};

struct module;

/* `build_id` may be NULL. The file then counts as the same only if it is untouched since `seen_realtime_ns`. */
struct module *symbols_module(struct symbols *symbols, const char *path, const char *build_id,
                              uint64_t seen_realtime_ns);
void symbols_free(struct symbols *symbols);

enum module_state module_state(const struct module *module);

/* At least one place, with demangled names. It holds until symbols_free. */
const struct source_places *module_find(struct module *module, uint64_t address);
