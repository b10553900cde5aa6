/* What all the stand-in libraries share. */
#pragma once

#include "core/calls.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* Returns from the function unless `call` gives 0, which means success in every library. */
#define TRY(call)                 \
    do {                          \
        const int tried = (call); \
        if (tried)                \
            return tried;         \
    } while (0)

/* Writes an output that the caller may have left out. */
#define SET_OPTIONAL(pointer, value) \
    do {                             \
        if (pointer)                 \
            *(pointer) = (value);    \
    } while (0)

static inline void sim_unlock(pthread_mutex_t *const *mutex) {
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the end of the block. */
#define LOCKED(mutex)                                                                 \
    __attribute__((cleanup(sim_unlock))) pthread_mutex_t *const held_mutex = (mutex); \
    pthread_mutex_lock(held_mutex)

/* Zeroed memory. Aborts when there is none. */
void *sim_allocate(size_t size);
/* Makes room for one more element in an array that only this function has allocated. */
void *sim_grow(void *array, size_t count, size_t element_size);
uint64_t sim_now(void);
struct timespec sim_timespec(uint64_t nanoseconds);
/* Keeps the processor busy, as a call that works does. */
void sim_spin(uint64_t nanoseconds);
void sim_sleep(uint64_t nanoseconds);
_Noreturn void sim_hang(void);

/* Settings are read where they take effect, so a program may set its own. */
long long sim_setting(const char *variable, long long fallback);
/* A number with an optional K, M or G, or with ns, us, ms or s. */
uint64_t sim_quantity(const char *text);

/* One comma-separated item of a variable, split at colons. Missing fields are empty. */
struct sim_item {
    char text[256];
    const char *fields[6];
};

bool sim_next_item(const char **list, struct sim_item *item);
bool sim_has_item(const char *variable, const char *name);

/* Records that the caller broke a rule of the real stack. */
void sim_violation(const char *rule);
/* `section` writes members of the report, each followed by a comma. */
void sim_add_report_section(void (*section)(FILE *));
void sim_write_report(void);
void sim_write_string(FILE *file, const char *text);
