/* The error lines of NVRTC, nvJitLink and the driver's PTX compiler. The source lines that they quote are left out. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer linker_observer;

/* Adds nothing for a call that compiles nothing. */
void compiler_log_take(const struct call *call, struct text *reason);
