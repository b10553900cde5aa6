#include "shim/device/windows.h"

#include "shim/store/file.h"

static bool is_open;

static void before(const struct call *call) {
    if (call_does(call, TRAIT_OPENS_WINDOW) && EXCHANGE(trace_header->paused, 0))
        STORE(is_open, true);
}

static void after(const struct call *call) {
    if (call_does(call, TRAIT_CLOSES_WINDOW) && EXCHANGE(is_open, false))
        STORE(trace_header->paused, 1);
}

const struct observer window_observer = {
    .traits = TRAIT_OPENS_WINDOW | TRAIT_CLOSES_WINDOW, .essential = true, .before = before, .after = after};
