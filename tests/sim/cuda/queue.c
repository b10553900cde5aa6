/* A stream takes only so many unfinished submissions. The next one blocks until the oldest is done. */
#include "cuda/driver.h"

struct queue {
    size_t oldest;
    size_t behind_peers; /* Submissions since a collective began to wait for another rank. */
    uint64_t ends[];     /* A ring of when the latest submissions finish. */
};

uint64_t queue_time_until_room(CUstream stream, uint64_t now) {
    struct queue *queue = stream->queue;
    if (!queue)
        return 0;
    if (peers_arrived())
        queue->behind_peers = 0;
    if (queue->behind_peers >= hardware.queue_depth)
        return POLL_PERIOD;
    const uint64_t end = context_real_end(stream->owner.context, queue->ends[queue->oldest]);
    return end > now ? end - now : 0;
}

/* Before the work gets its time, so that the call returns soon after that, as a real one does. */
void queue_prepare(CUstream stream) {
    if (hardware.queue_depth && !stream->queue)
        stream->queue = sim_allocate(sizeof(struct queue) + hardware.queue_depth * sizeof(uint64_t));
}

void queue_add(CUstream stream) {
    struct queue *queue = stream->queue;
    if (!queue)
        return;
    queue->ends[queue->oldest++] = stream->tail.wall;
    if (queue->oldest == hardware.queue_depth)
        queue->oldest = 0;
    queue->behind_peers++;
}
