/* Turns a trace of an earlier format into one of today's. No other folder knows those formats: see README.md. */
#pragma once

#include "tools/trace/converter.h"

extern const struct converter old_formats;
