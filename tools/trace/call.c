#include "tools/trace/call.h"

const uint8_t no_bytes[2 * VARINT_MAX];

struct payload payload_take_bytes(struct payload *payload) {
    uint64_t size = payload_take(payload) - 1;
    struct payload bytes = {payload->bytes, size <= payload->size ? size : 0};
    payload->bytes += bytes.size;
    payload->size -= bytes.size;
    return bytes;
}

size_t call_payload_size(const struct call *call) {
    return call->arguments.size + call->outputs.size + call->plan.size + call->objects.size + VARINT_MAX;
}

static uint8_t *move_payload(struct payload *payload, uint8_t *storage) {
    if (payload->size)
        memcpy(storage, payload->bytes, payload->size);
    payload->bytes = storage;
    return storage + payload->size;
}

void call_move_payloads(struct call *call, uint8_t *storage) {
    storage = move_payload(&call->arguments, storage);
    storage = move_payload(&call->outputs, storage);
    storage = move_payload(&call->plan, storage);
    storage = move_payload(&call->objects, storage);
    memset(storage, 0, VARINT_MAX);
}
