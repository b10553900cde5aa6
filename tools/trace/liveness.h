/* Asks this machine whether a traced process still lives. */
#pragma once

#include "tools/trace/process.h"

/* PROCESS_RUNNING, PROCESS_VANISHED, or PROCESS_UNKNOWN if that cannot be told from here. */
enum process_state liveness_ask(const struct process *process);
