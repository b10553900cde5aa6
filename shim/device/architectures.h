/* The GPU architectures that a failed call's code was built for. */
#pragma once

#include "shim/record/observer.h"
#include "shim/store/note.h"

/* For a `failure` note. Adds nothing unless the call loads an image, or launches a kernel that nvcc built in. */
void architectures_describe(const struct call *call, struct note *note);
