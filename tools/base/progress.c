#include "tools/base/progress.h"

#include "tools/base/clock.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FIRST_DELAY_MS = 1000,
    INTERVAL_MS = 200
};

static struct {
    uint64_t total, done, due_ms;
    bool shown;
} progress;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t now_ms(void) {
    return (uint64_t)clock_now_ns() / 1000000;
}

void progress_start(uint64_t total) {
    progress_clear();
    progress.total = isatty(STDERR_FILENO) ? total : 0;
    progress.done = 0;
    progress.due_ms = now_ms() + FIRST_DELAY_MS;
}

void progress_add(uint64_t done) {
    if (!progress.total)
        return;
    pthread_mutex_lock(&lock);
    progress.done += done;
    if (now_ms() >= progress.due_ms) {
        double share = (double)progress.done / (double)progress.total;
        fprintf(stderr, "\rReading the trace: %.0f%%", share < 0.99 ? 100 * share : 99);
        progress.shown = true;
        progress.due_ms = now_ms() + INTERVAL_MS;
    }
    pthread_mutex_unlock(&lock);
}

void progress_clear(void) {
    pthread_mutex_lock(&lock);
    if (progress.shown)
        progress_erase();
    progress.shown = false;
    pthread_mutex_unlock(&lock);
}

void progress_erase(void) {
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}
