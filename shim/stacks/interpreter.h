/* Finds the CPython of this process, and where it keeps what a stack is read from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Byte offsets, of which 0 can mean that there is no such field. */
struct python_layout {
    uint16_t c_frame, current_frame;                                   /* in a thread's state */
    uint16_t previous, code, position, owner, copy_index;              /* in a frame */
    uint16_t file, name, first_line, line_table, instructions, copies; /* in a code object */
    uint16_t type, bytes_size, bytes_content;
    uint16_t string_state, string_length, ascii_content, other_content;
    uint16_t kind_shift; /* of the width in a string's state, which "compact" and "ASCII" follow */
    uint16_t locals;     /* in a frame, from 3.8 on */
};

struct interpreter {
    unsigned minor; /* 0 for one that is not known */
    struct python_layout layout;
    const void *code_type, *cell_type, *truth;
    const char *runtime;
    uint32_t collecting; /* the offset of the garbage collector's flag in an interpreter's state, if that is listed */
    int (*is_initialised)(void);
    const char *(*own_state)(void);
    const struct module *module;
};

/* NULL unless a Python is loaded. */
const struct interpreter *interpreter_find(void);

/* One that is known and can never be unloaded, if it has been found already. It searches nothing. */
const struct interpreter *interpreter_found_at_startup(void);

/* Python ends on the main thread. */
bool interpreter_is_ending_here(void);

/* The calling thread's, or NULL. It needs no GIL. The thread that ends the interpreter frees the others' states. */
static inline const char *interpreter_own_state(const struct interpreter *python) {
    const char *state = python->minor ? python->own_state() : 0;
    return state && (python->is_initialised() || interpreter_is_ending_here()) ? state : 0;
}

/* These follow lists that other threads may change. The first gives the newest thread's for NULL. */
const char *interpreter_next_state(const struct interpreter *python, const char *state);
const char *interpreter_main_state(const struct interpreter *python);
