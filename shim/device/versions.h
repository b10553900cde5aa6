/* Asks each library for its version, once the program has started it. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer version_observer;

/* A library that keeps a log of its own is asked nothing, so that the log stays the same. */
bool library_is_logging(enum family family);
