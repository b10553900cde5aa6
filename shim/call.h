#pragma once

/* For a crash: records the calls that the thread is in and that were only being counted. */
void call_record_counted(const void *stack_pointer);
