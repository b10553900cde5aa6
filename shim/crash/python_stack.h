#pragma once

#include "shim/store/note.h"

/* Adds the calling thread's Python stack, or the main thread's if it has none. It may fault: the caller recovers. */
void python_describe_stack(struct note *note);
