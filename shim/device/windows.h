/* In a paused job, the calls by which a program starts and stops a profiler resume and pause the recording. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer window_observer;
