/* What a thread is blocked in. A `standstill` note has the words. */
#pragma once

#define TASK_WAITS(X)     \
    X(UNKNOWN, "unknown") \
    X(RUNS, "runs")       \
    X(LOCK, "lock")       \
    X(TIMED, "timed")     \
    X(SLEEP, "sleep")     \
    X(PIPE, "pipe")       \
    X(SOCKET, "socket")   \
    X(FILE, "file")       \
    X(INPUT, "input")     \
    X(ACCEPT, "accept")   \
    X(POLL, "poll")       \
    X(CHILD, "child")     \
    X(STOPPED, "stopped") \
    X(ENDED, "ended")

enum task_wait {
#define X(name, word) TASK_##name,
    TASK_WAITS(X)
#undef X
    TASK_WAIT_COUNT
};

static inline const char *task_wait_word(enum task_wait wait) {
#define X(name, word) word,
    static const char words[][8] = {TASK_WAITS(X)};
#undef X
    return words[wait];
}
