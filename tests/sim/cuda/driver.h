/*
 * The driver's objects. One lock guards them all. Nothing waits while holding it, and only the log calls back.
 * These files are compiled once, with the headers of CUDA 12, and serve both sets of libraries.
 */
#pragma once

#include "core/hooks.h"
#include "core/sim.h"

enum {
    MAX_DEVICES = 16,
    POLL_PERIOD = 100000
};

/*
 * A point in a stream. `wall` is when the host will see it reached.
 * `host_function` is when the last host function before it is due, or 0: nobody knows how long that will run.
 */
struct moment {
    uint64_t wall, host_function;
};

static inline struct moment later_of(struct moment a, struct moment b) {
    return (struct moment){MAX(a.wall, b.wall), MAX(a.host_function, b.host_function)};
}

struct node_list {
    CUgraphNode *nodes;
    size_t count;
};

/* Streams and events are never freed, so that a late use can be recognised. */
struct owned {
    CUcontext context;
    uint32_t context_id;
    bool destroyed;
};

struct CUstream_st {
    struct owned owner;
    uint32_t id;
    unsigned flags;
    int priority;
    struct moment tail;
    struct queue *queue;
    struct capture *capture;
    struct node_list last_nodes; /* What the next captured node will depend on. */
};

struct CUevent_st {
    struct owned owner;
    unsigned flags;
    bool recorded;
    struct moment moment;
    struct capture *capture;
    struct node_list last_nodes;
};

struct CUctx_st {
    struct sim_context shared;
    struct CUstream_st legacy_stream;
    struct moment blocking_tail, tail; /* When the blocking streams, and all streams, fall idle. */
    unsigned holders;                  /* Frees that are waiting for the device. */
    CUresult pending_fault, fault;
    uint64_t work_until_fault, fault_time;
};

struct CUfunc_st {
    char *name;
    uint64_t duration, spread_percent;
    uint64_t changes_at, later_duration; /* From that launch on, unless it is 0. */
    unsigned seed;
    bool may_fault;
    bool has_parameters, has_planted_parameters; /* The others come from the name, when they are first asked for. */
    size_t parameter_count;
    struct {
        size_t offset, size;
    } *parameters;
    struct {
        uint64_t launches, duration;
    } totals[MAX_DEVICES];
    struct CUfunc_st *next;
};

struct capture {
    bool open, invalidated;
    bool has_blocking_stream;
    uint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    CUstream origin;
    CUgraph graph;
    struct capture *next_open;
};

struct usage {
    uint64_t live, peak, allocations, failed;
};

struct device {
    char name[128];
    int major, minor, pci_bus;
    uint64_t memory, held_by_others;
    struct usage usage;
    struct CUctx_st primary;
    unsigned primary_retains;
};

struct costs {
    uint64_t launch, record; /* The host's time in those calls. */
    uint64_t latency;        /* From the start of a launch to the start of its work, on an idle stream. */
    uint64_t gap;            /* Between queued pieces of work. */
};

extern struct hardware {
    size_t queue_depth;
    struct costs costs;
    uint64_t delivery; /* The part of the latency that comes after the call. */
} hardware;

/* Generated from the headers of the set that is being built. */
extern const int header_version, attribute_limit;
const char *status_name(int status);

extern pthread_mutex_t driver_lock;
extern struct device devices[MAX_DEVICES];
extern int device_count;

void log_failure(CUresult status, const char *reason);

/* Every status but success starts here, so that the log has it. `reason` may be NULL. */
static inline CUresult fail(CUresult status, const char *reason) {
    if (status)
        log_failure(status, reason);
    return status;
}

#define REQUIRE(condition)                                                     \
    do {                                                                       \
        if (!(condition))                                                      \
            return fail(CUDA_ERROR_INVALID_VALUE, "An argument is not valid"); \
    } while (0)

int driver_version(void);
CUresult driver_check(void);
/* Sleeps without the lock, which the caller holds before and after. */
void driver_pause(uint64_t nanoseconds);
void hardware_configure(void);
CUresult device_check(CUdevice device);
void devices_discover(void);

/* Whether the thread has a live context that has not faulted. */
CUresult context_check(void);
CUresult owned_check(const struct owned *owned);
struct owned owned_by_current_context(void);
/* Makes a pending device fault visible, and returns it. */
CUresult context_observe_fault(CUcontext context);
CUresult context_hold_until_idle(CUcontext context);
void context_wait_while_held(CUcontext context);

/* A fault ends all work, so nothing waits for what was queued behind it. */
static inline uint64_t context_real_end(CUcontext context, uint64_t end) {
    return context->pending_fault ? MIN(end, context->fault_time) : end;
}

static inline bool peers_arrived(void) {
    bool (*const ask)(void) = sim_hooks.peers_arrived;
    return !ask || ask();
}

uint32_t stream_new_id(void);
/* Turns a default stream's handle into its object, and checks any other. */
CUresult stream_resolve(CUstream *stream);
/* Resolves a stream that is about to be given work. */
CUresult stream_use(CUstream *stream);
/* When everything that precedes new work on `stream` is done. */
struct moment stream_ready_moment(CUstream stream);
/* Leaves the stream's own `busy` as it is. */
void stream_advance(CUstream stream, struct moment moment);
CUresult stream_synchronize(CUstream stream);
uint64_t queue_time_until_room(CUstream stream, uint64_t now);
/* Counts the stream's latest submission. */
void queue_prepare(CUstream stream);
void queue_add(CUstream stream);

CUresult kernel_work(CUfunction function, const CUlaunchConfig *config, void **arguments, struct sim_work *work);
struct sim_work copy_work(void *target, const void *source, size_t bytes);
CUresult memset_work(CUdeviceptr target, unsigned value, unsigned element_size, size_t count, struct sim_work *work);
CUresult host_work(CUhostFn function, void *data, struct sim_work *work);

static inline bool work_moves_bytes(const struct sim_work *work) {
    return work->kind == SIM_COPY || work->kind == SIM_MEMSET;
}

/* Whether all its bytes lie in device or pinned memory. */
bool work_has_driver_memory(const struct sim_work *work);
CUresult work_move_bytes(const struct sim_work *work);
CUresult work_query(CUcontext context, struct moment end);
CUresult work_wait(CUcontext context, struct moment end);
/* Call without the lock. `parameters` are the call's, for a profiler. */
CUresult work_submit(CUstream stream, struct sim_work *work, size_t count, const void *parameters);

/* One block that holds the pointers and the values, or NULL if there are none. */
void **kernel_copy_arguments(CUfunction kernel, void *const *arguments);
void host_function_schedule(CUcontext context, const struct sim_work *work);
bool host_functions_are_done(CUcontext context, uint64_t last_due);

struct capture *capture_of(CUstream stream);
/* Into a new graph if `graph` is NULL. */
CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode, CUgraph graph, const CUgraphNode *dependencies,
                       size_t count);
void capture_add(CUstream stream, const struct sim_work *work);
/* Makes the stream's next captured node depend on these too. */
void capture_follow(CUstream stream, const CUgraphNode *nodes, size_t count);
CUresult capture_end(CUstream stream, CUgraph *graph);
CUresult capture_invalidate(struct capture *capture, const char *rule, CUresult status);
/* The capture that a use of `stream` would join by implicit synchronisation, if any. */
struct capture *capture_implied_by(CUstream stream);
CUresult capture_check_unsafe_call(void);
CUresult capture_check_context_wait(CUcontext context);

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_RESERVED,
    MEMORY_PINNED,
    MEMORY_REGISTERED
};

struct allocation {
    char *address;
    size_t size;
    char *contents; /* A device address faults on the host, so its bytes live here, from the first write. */
    enum memory_kind kind;
    bool is_stream_ordered;
    CUcontext context;
};

CUresult memory_charge(struct device *device, size_t size);
CUresult memory_allocate(enum memory_kind kind, size_t size, void **address);
CUresult memory_free(const void *address, enum memory_kind kind);
void memory_free_context(CUcontext context);
/* The result is valid while the lock is held. */
struct allocation *memory_find(const void *address);
int memory_device_of(const void *address);
CUresult memory_copy(void *target, const void *source, size_t bytes);
CUresult memory_fill(void *target, unsigned value, unsigned element_size, size_t bytes);

void memory_report(FILE *file);
void kernels_report(FILE *file);

static inline void *as_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

/* Opens any function of the driver. */
#define API_CALL() \
    SIM_COUNT();   \
    TRY(fail(sim_frame.injected_status, NULL))

/* Opens a function that needs cuInit, and takes the lock. */
#define DRIVER_CALL()    \
    API_CALL();          \
    TRY(driver_check()); \
    LOCKED(&driver_lock)

/* Opens a function that also needs a healthy context. */
#define CONTEXT_CALL() \
    DRIVER_CALL();     \
    TRY(context_check())

/* The files in per_thread/ are compiled twice. The second time, cuda.h renames their functions to _ptsz or _ptds. */
static inline CUstream explicit_stream(CUstream stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream ? stream : CU_STREAM_PER_THREAD;
#else
    return stream ? stream : CU_STREAM_LEGACY;
#endif
}
