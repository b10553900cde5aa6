/* The C program that is being written. */
#pragma once

#include "tools/analysis/memory.h"
#include "tools/libraries/operands.h"
#include "tools/repro/c_text.h"

#define SPAN(span) (int)(span).length, (span).text

enum helper {
    HELPER_CHECK = 1,
    HELPER_DEVICE_MEMORY = 2,
    HELPER_PINNED_MEMORY = 4,
    HELPER_HOST_MEMORY = 8,
    HELPER_ANY_MEMORY = 16,
    HELPER_CLOCK = 32,
};

struct program {
    const struct objects *objects; /* as the chosen call found them */
    const struct memory *memory;
    bool had_device_memory, has_all_memory; /* the second is memory_is_complete */
    struct text prototypes, body;
    unsigned families; /* a bit for each enum family that it calls */
    unsigned helpers;
    const char *more_header;
    bool has_per_thread_stream;
    VECTOR(char *) notes; /* where it differs from the traced run */
    char *refusal;        /* the first reason why no faithful program can be made */

    VECTOR(char *) strings;
    struct map name_uses, variables;
    VECTOR(struct buffer *) buffers;
    const char *plan;    /* the variable of the latest execution plan, or NULL */
    const char *changed; /* the variable of the object that is being set after its first use, or NULL */
    struct map answers;  /* the variables that earlier stages wrote to, by the parameter's name */
};

void program_free(struct program *program);

/* A string that lives as long as the program. */
const char *program_string(struct program *program, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A variable name like `wish` that nothing else has. */
const char *program_name(struct program *program, struct span wish);

/* Adds a line to main. What it says must be C already. */
void program_line(struct program *program, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds a call that must succeed. */
void program_check(struct program *program, const char *format, ...) __attribute__((format(printf, 2, 3)));
void program_paragraph(struct program *program);

/* These take any text. After a refusal the writing goes on, and its result is thrown away. */
void program_note(struct program *program, const char *format, ...) __attribute__((format(printf, 2, 3)));
void program_refuse(struct program *program, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A type from the trace, as C. It refuses one that is not plainly a type. */
const char *program_type(struct program *program, struct span type);
