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

/* In any thread. A capture cannot begin while captures_lock is held. */
bool captures_are_open(void);
extern struct lock captures_lock;
