/*
 * JAX reaches XLA's GPU plugin through PJRT, a table of C functions that only grows within a major version. JAX is
 * given a copy of that table, so the plugin's own stays as it is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Words of the table. */
enum pjrt_function {
    PJRT_DESTROY_ERROR = 5,
    PJRT_COMPILE = 25,
    PJRT_DEVICE_NUMBER = 36,
    PJRT_MEMORY_STATS = 39,
    PJRT_DESTROY_PROGRAM = 45,
    PJRT_PROGRAM_NAME = 46,
    PJRT_DESTROY_EXECUTABLE = 55,
    PJRT_PROGRAM_OF = 56,
    PJRT_DEVICES_OF = 57,
    PJRT_EXECUTE = 60,
    PJRT_DIMENSIONS = 65,
    PJRT_PROGRAM_MEMORY = 101,
};

/* Each takes one structure that starts so, and returns an error or NULL. */
struct pjrt_head {
    size_t size;
    void *extension;
};
typedef void *pjrt_call(void *arguments);

struct pjrt_compile {
    struct pjrt_head head;
    void *client, *program, *options;
    size_t options_size;
    void *executable;
};

struct pjrt_execute {
    struct pjrt_head head;
    void *executable, *options;
    void *const *const *arguments; /* by device */
    size_t device_count, argument_count;
    void *outputs, *events, *device;
};

/* Of a function that takes one object. A later release may fill more than is known here. */
struct pjrt_question {
    struct pjrt_head head;
    void *object;
    union {
        int number;
        void *handle;
        struct {
            const void *items;
            size_t count;
        } list;
        struct {
            int64_t in_use;
            struct pjrt_figure {
                int64_t value;
                bool is_set;
            } peak, allocations, largest, limit, reserved, peak_reserved, reservable, largest_free, pool;
        } stats;
        struct {
            int64_t code, arguments, outputs, aliased, temporary;
        } program;
        char room[1024];
    };
};

/* Makes a copy of the plugin's table, for the caller to put hooks in. NULL unless it is of a version that is known. */
pjrt_call **pjrt_copy_table(const void *table);

/* Calls the plugin's own. */
void *pjrt_forward(enum pjrt_function function, void *arguments);
bool pjrt_ask(enum pjrt_function function, void *object, struct pjrt_question *answer);
