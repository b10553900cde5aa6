/* The site of a Python stack. It is hashed at each call, and its lines are read only when the hash is new. */
#pragma once

#include "shim/stacks/python.h"

/* 0 if the thread has no frames. One that may be running is read twice, and gives only the frames that have not moved.
 */
uint32_t python_site_of(const struct interpreter *python, const char *state, bool may_move);

/* For the calling thread. It goes by one word of each frame, and asks the above only once in each period. */
uint32_t python_site_quickly(const struct interpreter *python, const char *state, uint64_t period);

/* A hash of the instructions that a thread's frames are at, or 0. */
uint64_t python_position(const struct interpreter *python, const char *state);

/* Of the frames that a traceback object lists. */
uint32_t python_site_of_traceback(const struct interpreter *python, const char *traceback);

/* Of frames as python_walk gives them. */
uint32_t python_site_of_frames(const struct interpreter *python, const struct python_frame *frames, unsigned count);

void python_sites_after_fork(void);
