/* The current figures of a run, in Prometheus's text format. Only the end of each trace is read. */
#pragma once

#include "tools/trace/run.h"

#include <stdio.h>

void prometheus_export(FILE *file, const struct runs *runs);
