#pragma once

/* Records the calls that the thread is in and that were only being counted, and the innermost call's descriptors. */
void call_record_crash(const void *stack_pointer);
