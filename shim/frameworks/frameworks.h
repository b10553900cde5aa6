/*
 * Looks inside the frameworks that a program loads. Their interfaces are private, so a hook checks itself before it is
 * trusted, and changes nothing of the framework's.
 */
#pragma once

/* Does nothing under GPUTRACE_FRAMEWORKS=0. */
void frameworks_start(void);
void frameworks_after_fork(void);
