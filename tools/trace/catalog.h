/* All that a process's notes say: its functions, types, libraries and kernels by id, and the notes themselves. */
#pragma once

#include "tools/base/map.h"
#include "tools/trace/note.h"
#include "tools/trace/row.h"

struct function {
    const char *name;
    unsigned id;     /* in the trace */
    unsigned index;  /* dense, for arrays of catalog->functions.count items */
    uint64_t traits; /* as in the signature, but one load nearer */
    enum role role;
    const struct signature *signature;
    const struct note *library; /* NULL if unknown */
    const struct catalog *catalog;
    unsigned version;  /* of the library's soname: 100 * major + minor */
    int64_t not_ready; /* a status that is no failure, or 0 */
    int counter;       /* in each lane, or -1 */
    struct row *row;
    int64_t library_id;
};

struct stack_index {
    struct map frames, codes, binaries, layers, variants; /* the rest of each field, by its number */
    struct map resolved, resolved_layers, resolved_variants;
    bool has_resolved_layers;
    struct recent_stack {
        uint32_t site; /* 0 if it is free */
        const struct stack *stack;
    } recent[512];
};

struct catalog {
    VECTOR(struct note *) notes;         /* in order, the crash included, but no functions or types */
    const struct note *crash;            /* NULL unless the process crashed */
    VECTOR(struct function *) functions; /* the first stands in for any whose note is lost */
    VECTOR(struct function *) by_id;
    struct map libraries, kernels, types, lt_algorithms, reasons, failures;
    const struct process *process;
    struct stack_index *stacks; /* symbols/sites.c fills it in as it is asked */
};

void catalog_read(struct catalog *catalog, const struct stream *notes);
void catalog_free(struct catalog *catalog);

/* The block of the crash note. Fails if there is none, or if it is damaged. */
bool crash_block_load(struct block *block, struct trace_file *file);

static inline const struct function *catalog_function(const struct catalog *catalog, uint64_t id) {
    return id < catalog->by_id.count ? catalog->by_id.items[id] : catalog->functions.items[0];
}

/* These give NULL for what the trace does not have. */
const struct note *catalog_library(const struct catalog *catalog, int64_t id);
const char *catalog_kernel(const struct catalog *catalog, int64_t id); /* mangled */
const struct type *catalog_type(const struct catalog *catalog, struct span name, unsigned version);
const struct note *catalog_lt_algorithm(const struct catalog *catalog, struct span bytes);
const char *catalog_reason(const struct catalog *catalog, uint32_t lane, uint64_t serial); /* of a failed call */
const struct note *catalog_failure(const struct catalog *catalog, uint32_t lane, uint64_t serial);
const struct note *catalog_last(const struct catalog *catalog, const struct note_kind *kind);

/* Walks the notes of one kind: for (size_t at = 0; (note = catalog_next(catalog, NOTE(load), &at));) */
const struct note *catalog_next(const struct catalog *catalog, const struct note_kind *kind, size_t *position);
