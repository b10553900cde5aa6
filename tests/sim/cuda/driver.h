/* The driver's objects. One lock guards them all, and nothing waits or calls back while holding it. */
#pragma once

#include "core/hooks.h"
#include "core/sim.h"

enum {
    MAX_DEVICES = 16
};

/*
 * A point in a stream. `wall` is when the host will see it reached. `busy` counts only the stream's
 * work, without the host's pauses between launches, so events measure planted durations exactly.
 */
struct moment {
    uint64_t wall, busy;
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
    struct capture *capture;
};

struct CUevent_st {
    struct owned owner;
    unsigned flags;
    bool recorded;
    struct moment moment;
    struct capture *capture;
};

struct CUctx_st {
    struct sim_context shared;
    struct CUstream_st legacy_stream;
    uint64_t blocking_tail, tail; /* When the blocking streams, and all streams, fall idle. */
    CUresult pending_fault, fault;
    uint64_t work_until_fault, fault_time;
};

struct CUfunc_st {
    char *name;
    uint64_t duration, spread_percent;
    unsigned seed;
    bool may_fault;
    struct {
        uint64_t launches, duration;
    } totals[MAX_DEVICES];
    struct CUfunc_st *next;
};

struct CUgraph_st {
    struct sim_work *nodes;
    size_t node_count;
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

extern pthread_mutex_t driver_lock;
extern struct device devices[MAX_DEVICES];
extern int device_count;

CUresult driver_check(void);
CUresult device_check(CUdevice device);
void devices_discover(void);

/* Whether the thread has a live context that has not faulted. */
CUresult context_check(void);
CUresult owned_check(const struct owned *owned);
struct owned owned_by_current_context(void);
/* Makes a pending device fault visible, and returns it. */
CUresult context_observe_fault(CUcontext context);

uint32_t stream_new_id(void);
/* Turns a default stream's handle into its object, and checks any other. */
CUresult stream_resolve(CUstream *stream);
/* Resolves a stream that is about to be given work. */
CUresult stream_use(CUstream *stream);
/* The wall time at which everything that precedes new work on `stream` is done. */
uint64_t stream_ready_time(CUstream stream);
void stream_advance(CUstream stream, uint64_t wall);
CUresult stream_synchronize(CUstream stream);
CUresult work_query(CUcontext context, uint64_t end);
/* Call without the lock. */
CUresult work_wait(CUcontext context, uint64_t end);
CUresult work_submit(CUstream stream, struct sim_work *work, size_t count);

struct capture *capture_of(CUstream stream);
CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode);
CUresult capture_end(CUstream stream, CUgraph *graph);
CUresult capture_invalidate(struct capture *capture, const char *rule, CUresult status);
/* The capture that a use of `stream` would join by implicit synchronisation, if any. */
struct capture *capture_implied_by(CUstream stream);
CUresult capture_check_unsafe_call(void);
CUresult capture_check_context_wait(CUcontext context);
void graph_append(CUgraph graph, const struct sim_work *work);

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
CUresult memory_fill(void *target, int value, size_t bytes);

void memory_report(FILE *file);
void kernels_report(FILE *file);

static inline void *as_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

/* Opens a function that needs cuInit, and takes the lock. */
#define DRIVER_CALL()    \
    SIM_CALL();          \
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
