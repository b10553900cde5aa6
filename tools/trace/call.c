#include "tools/trace/call.h"

#include "common/varint.h"

size_t call_payload_size(const struct call *call) {
    return call->arguments.size + call->outputs.size + call->plan.size + VARINT_MAX;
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
    memset(storage, 0, VARINT_MAX);
}
