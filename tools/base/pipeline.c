#include "tools/base/pipeline.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>

enum {
    MOST_THREADS = 64,
    AHEAD = 2, /* items for each thread, so that a long one does not hold up the others at once */
};

struct queue {
    const struct pipeline *pipeline;
    size_t size, taken;
    sem_t prepared;
    struct slot {
        void *item;
        sem_t is_done;
    } slots[AHEAD * MOST_THREADS];
};

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static bool work_on_next(struct queue *queue) {
    wait_for(&queue->prepared);
    size_t index = __atomic_fetch_add(&queue->taken, 1, __ATOMIC_ACQ_REL);
    if (index >= queue->pipeline->count)
        return false;
    struct slot *slot = &queue->slots[index % queue->size];
    queue->pipeline->work(slot->item);
    sem_post(&slot->is_done);
    return true;
}

static void *work_on_all(void *queue) {
    while (work_on_next(queue)) {
    }
    return NULL;
}

void pipeline_run(const struct pipeline *pipeline) {
    struct queue queue = {.pipeline = pipeline};
    pthread_t threads[MOST_THREADS];
    cpu_set_t cores;
    size_t started = 0, most = sched_getaffinity(0, sizeof cores, &cores) ? MOST_THREADS : (size_t)CPU_COUNT(&cores);
    sem_init(&queue.prepared, 0, 0);
    while (started < most && started < MOST_THREADS && started < pipeline->count &&
           pthread_create(&threads[started], NULL, work_on_all, &queue) == 0)
        started++;
    queue.size = started ? AHEAD * started : 1;
    for (size_t i = 0; i < queue.size; i++)
        sem_init(&queue.slots[i].is_done, 0, 0);
    for (size_t prepared = 0, finished = 0; finished < pipeline->count; finished++) {
        for (; prepared < pipeline->count && prepared < finished + queue.size; prepared++) {
            queue.slots[prepared % queue.size].item = pipeline->prepare(pipeline->context, prepared);
            sem_post(&queue.prepared);
        }
        if (!started) /* a limit on processes allows no thread */
            work_on_next(&queue);
        wait_for(&queue.slots[finished % queue.size].is_done);
        pipeline->finish(pipeline->context, queue.slots[finished % queue.size].item);
    }
    for (size_t i = 0; i < started; i++)
        sem_post(&queue.prepared);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
}
