/* A program that puts a file on descriptor 2 by name means it to be standard error. One that lands there does not. */
#include "shim/base/guest.h"
#include "shim/base/say.h"
#include "shim/bind/next.h"
#include "shim/process/trace.h"

#include <unistd.h>

static int follow(int descriptor) {
    if (descriptor == STDERR_FILENO && trace_is_ours())
        say_start();
    return descriptor;
}

EXPORTED int dup2(int from, int to) {
    return follow(NEXT(dup2)(from, to));
}

EXPORTED int dup3(int from, int to, int flags) {
    return follow(NEXT(dup3)(from, to, flags));
}
