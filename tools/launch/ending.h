/* Records in a trace how its process ended, where the process could not do so itself. */
#pragma once

#include "tools/launch/child.h"
#include "tools/trace/run.h"

void ending_stamp(const struct run *run, const struct child_result *child);
