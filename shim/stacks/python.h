/* Reads a Python thread's frames without the GIL. Any of this can fault, so it belongs in an attempt. */
#pragma once

#include "shim/base/text.h"
#include "shim/stacks/interpreter.h"

enum {
    MOST_PYTHON_FRAMES = 128,
    LONGEST_PYTHON_NAME = 1024
};

struct python_frame {
    const char *code;
    int64_t offset; /* of the instruction in progress, in bytes */
};

/* The innermost first. Returns how many. */
unsigned python_walk(const struct interpreter *python, const char *state, struct python_frame *frames);

/* For a copy of the start of another process's frame. Fails if it has no code. It follows no pointer. */
bool python_read_copied_frame(const struct interpreter *python, const char *copy, struct python_frame *frame);

/* For an object that nothing in this process need refer to any more. */
bool python_is_alive(const struct interpreter *python, const char *object);

/* The first local of each frame that python_walk gives, which in a method is `self`. It may be anything. */
unsigned python_first_locals(const struct interpreter *python, const char *state, const char **locals);

/*
 * The `self` of the next frame outwards that runs one of two methods, or NULL. `*frame` keeps the place, and is NULL at
 * the start.
 */
const char *python_next_self(const struct interpreter *python, const char *state, const char **frame,
                             const char *const methods[2]);

/* The frames of a traceback object, in the order of python_walk. */
unsigned python_walk_traceback(const struct interpreter *python, const char *traceback, struct python_frame *frames);

/* Of where each frame stands. It does not tell code from other code that has come to lie at its address. */
uint64_t python_hash_stack(const struct interpreter *python, const char *state);

/* 0 for a frame that Python itself would not show. */
int python_line(const struct interpreter *python, struct python_frame frame);

int python_first_line(const struct interpreter *python, const char *code);
void python_add_name(const struct interpreter *python, const char *code, struct text *text);
void python_add_file(const struct interpreter *python, const char *code, struct text *text);

/* These two take an object that is a str. */
void python_add_string(const struct interpreter *python, const char *string, struct text *text);
bool python_string_is(const struct interpreter *python, const char *string, struct span text);

/* Tells code from other code that has come to lie at its address. */
uint64_t python_fingerprint(const struct interpreter *python, const char *code);
