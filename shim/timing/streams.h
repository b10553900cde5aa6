/* Which stream a call works on, and whether that is being captured. */
#pragma once

#include "shim/record/observer.h"

#define STREAM_LEGACY ((void *)1)
#define STREAM_PER_THREAD ((void *)2)

extern const struct observer capture_observer;

/* Never the ambiguous stream 0. NULL if it is not known. */
void *stream_of(const struct call *call);

enum capture_state {
    CAPTURE_UNKNOWN,
    CAPTURE_NONE,
    CAPTURE_ACTIVE
};
enum capture_state stream_capture_state(void *stream);

/* In any thread. */
bool captures_are_open(void);

/* Fails if one is open. Otherwise a new one waits, though not for long, until they are let in again. */
bool captures_hold_off(void);
void captures_let_in(void);
