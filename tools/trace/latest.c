#include "tools/trace/latest.h"

enum {
    WHOLE_BYTES = LATEST_SIZE - 2 * LARGEST_LATEST
};

void latest_calls_read(struct latest_calls *calls, const struct lane_slot *slot, uint64_t position_after) {
    latest_calls_free(calls);
    if (!slot->newest_position)
        return;
    calls->ring =
        memcpy(allocate(sizeof slot->latest_calls + sizeof no_bytes), slot->latest_calls, sizeof slot->latest_calls);
    for (uint64_t position = slot->newest_position;
         position >= LATEST_SIZE && position_after - position <= WHOLE_BYTES;) {
        const uint8_t *at = calls->ring + position % LATEST_SIZE;
        struct latest_call head;
        memcpy(&head, at, sizeof head);
        if (sizeof head + head.arguments_size + head.outputs_size > LARGEST_LATEST)
            break;
        at += sizeof head;
        if (head.state < LATEST_VOID)
            *VECTOR_PUSH(calls->all) =
                (struct latest){head, {at, head.arguments_size}, {at + head.arguments_size, head.outputs_size}};
        if (head.back < sizeof head)
            break;
        position -= head.back;
    }
    for (size_t i = 0, count = calls->all.count; i < count / 2; i++) {
        struct latest newer = calls->all.items[i];
        calls->all.items[i] = calls->all.items[count - 1 - i];
        calls->all.items[count - 1 - i] = newer;
    }
}

void latest_calls_free(struct latest_calls *calls) {
    free(calls->all.items);
    free(calls->ring);
    *calls = (struct latest_calls){0};
}

const struct latest *latest_calls_find(const struct latest_calls *calls, uint64_t serial) {
    for (size_t i = calls->all.count; i-- > 0;)
        if (calls->all.items[i].head.serial == serial && calls->all.items[i].head.state == LATEST_REPEAT)
            return &calls->all.items[i];
    return NULL;
}
