/* What /proc says of this process's threads and of its descendants. Only for a thread with its own descriptors. */
#pragma once

#include "common/waits.h"

#include <stdbool.h>
#include <stdint.h>

/* A thread, or a whole process with the wait of its first thread. */
struct task {
    uint32_t id, parent;
    enum task_wait wait;
    uint64_t cpu_ms, resident_bytes;
    uintptr_t stack_pointer, program_counter; /* 0 unless it is blocked */
    char name[16];
};

bool task_read_thread(uint32_t tid, struct task *task);

/* These return how many they found. The threads come oldest first, without the shim's own. */
unsigned tasks_list_threads(struct task *tasks, unsigned capacity);
unsigned tasks_list_descendants(struct task *tasks, unsigned capacity);

/* The bytes that this process and these others have read and written, apart from the calling thread's. */
uint64_t tasks_bytes_moved(const struct task *descendants, unsigned count);
