/* What another profiler's file holds, as plain records in any order. Times are nanoseconds on the file's own clock. */
#pragma once

#include "common/format.h"
#include "tools/base/alloc.h"
#include "tools/base/map.h"

/* The number of a text that is kept once. 0 is the empty one. */
typedef uint32_t text_id;

enum scope_sort {
    SCOPE_OPERATOR,
    SCOPE_RANGE,
    SCOPE_MARK,
    SCOPE_FUNCTION, /* of Python, named "FILE(LINE): FUNCTION" */
};

/* Something that a thread was inside of. */
struct recorded_scope {
    int64_t start_ns, end_ns;
    text_id name;
    text_id inputs;             /* an operator's, as recording_inputs joins them */
    text_id stack;              /* an operator's functions, the innermost first, with ";" between them */
    uint32_t sequence_plus_one; /* ties backward work to its forward work */
    uint32_t order;             /* in the file */
    uint16_t thread;
    uint8_t sort; /* an enum scope_sort */
    bool is_backward;
};

struct recorded_call {
    int64_t start_ns, end_ns;
    uint64_t correlation; /* 0 for none */
    text_id name;
    uint32_t status;
    uint16_t thread;

    /* Worked out later. */
    bool is_backward;
    uint32_t site;
    uint32_t scope_plus_one; /* the operator that made it */
    uint32_t work_plus_one;  /* the first that it caused */
    uint32_t serial;         /* of the call that its work is reported for */
};

/* What a device did. */
struct recorded_work {
    int64_t start_ns, end_ns;
    uint64_t correlation, bytes;
    uint32_t grid[3], block[3];
    uint32_t stream;
    text_id name;
    uint32_t call_plus_one; /* worked out later */
    uint16_t device_plus_one;
    uint8_t kind;               /* an enum activity_kind */
    uint8_t from_side, to_side; /* of a copy: an enum copy_side */
    bool is_launched;           /* worked out later: it is the kernel that its call counts as launched */
};

/* A figure is 0 when it is unknown. */
struct recorded_device {
    int64_t index, major, minor, memory, multiprocessors;
    text_id name;
};

struct recorded_process {
    uint32_t pid;
    text_id program;
    VECTOR(uint32_t) tids; /* by thread */
    struct map threads;    /* by tid, plus one */
    VECTOR(struct recorded_scope) scopes;
    VECTOR(struct recorded_call) calls;
    VECTOR(struct recorded_work) work;
};

/* All zeros is an empty one. */
struct recording {
    const char *recorder; /* such as "torch.profiler" */
    bool is_of_pytorch, has_statuses;
    bool is_cut_short;
    uint64_t skipped; /* records that were malformed */
    char *problem;    /* why it is refused, to follow its path */
    int64_t epoch_ns; /* the wall-clock time of its time 0 */
    int64_t rank_plus_one, world_size, driver_version;
    text_id host;
    VECTOR(struct recorded_device) devices;
    VECTOR(struct recorded_process *) processes;
    size_t users; /* of a GPU, which come first among the processes once the file has been read */

    VECTOR(char *) texts;
    struct map text_ids;
    size_t text_bytes, records;
};

/* What is known of an operator's arguments, each as the profiler lists them, such as "[[64,3],[]]". */
enum input {
    INPUT_SHAPES,
    INPUT_TYPES,
    INPUT_STRIDES,
    INPUT_ELEMENTS, /* the rest are a collective's */
    INPUT_ELEMENT_TYPE,
    INPUT_RANKS,
    INPUTS,
};

/* The first reason counts. */
void recording_refuse(struct recording *recording, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Past a limit, these refuse the recording, and give 0 or NULL or add nothing. */
text_id recording_keep(struct recording *recording, struct span text);
struct recorded_process *recording_process(struct recording *recording, uint32_t pid);
void recording_add_scope(struct recording *recording, struct recorded_process *process, uint32_t tid,
                         struct recorded_scope scope);
void recording_add_call(struct recording *recording, struct recorded_process *process, uint32_t tid,
                        struct recorded_call call);
void recording_add_work(struct recording *recording, struct recorded_process *process, struct recorded_work work);

text_id recording_inputs(struct recording *recording, const struct span inputs[INPUTS]);
void recording_split_inputs(const struct recording *recording, text_id joined, struct span inputs[INPUTS]);

static inline const char *recording_text(const struct recording *recording, text_id id) {
    return id ? recording->texts.items[id - 1] : "";
}

static inline bool recording_text_starts(const struct recording *recording, text_id id, const char *start) {
    return !strncmp(recording_text(recording, id), start, strlen(start));
}

/* For items that start with a time. */
static inline int compare_times(const void *a, const void *b) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* The ranges that PyTorch makes by itself. */
#define RANGE_OF_OPTIMIZER "Optimizer.step#"
#define RANGE_OF_PROFILER "ProfilerStep"
#define RANGE_OF_LOADER "enumerate(DataLoader)"
#define RANGE_OF_COLLECTIVE "nccl:"

/* For a source that does not tell PyTorch's operators from the user's ranges. */
enum scope_sort scope_sort_by_name(struct span name);

void recording_free(struct recording *recording);
