/* The kernels of a run, by name. kernel_tracker.h fills them in. */
#pragma once

#include "tools/analysis/geometry.h"
#include "tools/analysis/ops.h"

enum {
    COSTLY_KERNELS = 1024 /* of a process, which find room when others do not */
};

/* What the program called to launch a kernel. */
struct launcher {
    const char *function;      /* the outermost call's; NULL if no call is known */
    const struct op *op;       /* or NULL */
    const struct stack *stack; /* or NULL */
    uint32_t site;             /* the trace's number for it */
};

struct launcher_total {
    struct launcher launcher;
    uint64_t launches;
};

struct geometry_total {
    struct geometry geometry;
    uint64_t launches;
};

struct kernel {
    char *symbol;             /* mangled: see symbols/demangle.h. NULL for all those whose name is unknown */
    const char *range;        /* NULL unless the run is read by range, and it was launched in one */
    size_t order;             /* of its first appearance */
    uint64_t launches;        /* that ran, each counted once */
    uint64_t captured;        /* launches that went into a graph instead */
    struct distribution time; /* of the launches that were timed */
    enum activity_source source;
    bool is_collective;
    uint64_t devices;                         /* a bit for each of the first 64 */
    VECTOR(struct geometry_total) geometries; /* the first few; the commonest first, after kernels_sort */
    VECTOR(struct launcher_total) launchers;  /* the same */
    struct site_totals sites;
};

struct activity_total {
    uint64_t count, device_ns;
    uint64_t unattributed; /* those with no known call */
};

struct kernels {
    VECTOR(struct kernel *) all;
    struct map by_symbol, function_names;
    struct lines *lines; /* which get the launches too */
    size_t symbol_bytes;
    uint64_t launches;
    struct activity_total timed[ACTIVITY_SPAN + 1]; /* by kind. A span's time belongs to no single kernel */
    uint64_t opaque_graph_launches;                 /* whose kernels were not seen, and are in no row */
    struct kernel *further;                         /* the row of all those that found no room, or NULL */
};

/* NCCL's kernels also come from graphs, and from copies of it that are linked statically. Accepts NULL. */
static inline bool kernel_name_is_collective(const char *symbol) {
    return symbol && strstr(symbol, "nccl");
}

/* Adds the kernel if it is new. NULL if there is no room. */
struct kernel *kernels_get(struct kernels *kernels, const char *symbol, const char *range, bool is_costly);

struct kernel *kernels_get_further(struct kernels *kernels);

/* A copy that lasts as long as the kernels do, or NULL if there is no room. */
const char *kernels_keep_function(struct kernels *kernels, const char *function);

/* A count that is negative as a signed number takes launches back. */
void kernels_add_launches(struct kernels *kernels, struct kernel *kernel, uint64_t count, struct launcher launcher,
                          const struct geometry *geometry, int device);

/* Both give -1 unless a launch was timed. */
static inline int64_t kernel_device_ns(const struct kernel *kernel) {
    return kernel->time.count ? (int64_t)(kernel->time.total & INT64_MAX) : -1;
}

static inline int64_t kernel_mean_ns(const struct kernel *kernel) {
    return kernel->time.count ? (int64_t)(kernel->time.total / kernel->time.count) : -1;
}

/* `op_rows` are those of ops_merge. */
void kernels_merge(struct kernels *kernels, struct kernels *more, const struct map *op_rows);

/* Costliest first. */
void kernels_sort(struct kernels *kernels);
void kernels_free(struct kernels *kernels);
