/* Device timing: by CUPTI where it is to be had, otherwise by events. Whatever fails, tracing goes on. */
#pragma once

void timing_add_observers(void);
void timing_after_fork(void);
