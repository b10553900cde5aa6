#include "tools/state/stand_ins.h"

enum {
    SPACING_BITS = 38 /* so that no two buffers seem to overlap */
};

static uint64_t next_address(uint64_t *count) {
    return 1ULL << STAND_IN_BIT | (++*count << SPACING_BITS) % (1ULL << STAND_IN_BIT);
}

/* Which were NULL is taken from the first call. */
static void replace_elements(struct argument *raw, struct value value, uint64_t *count) {
    bool are_addresses = !value_is_known(value) && (value.count ? value.size : raw->size) == sizeof(uint64_t);
    for (size_t at = 0; are_addresses && at + sizeof(uint64_t) <= raw->size; at += sizeof(uint64_t)) {
        uint64_t address;
        memcpy(&address, raw->bytes + at, sizeof address);
        address = address ? next_address(count) : 0;
        memcpy((uint8_t *)raw->bytes + at, &address, sizeof address);
    }
}

static void replace(struct arguments *arguments, int index, uint64_t *count) {
    const struct parameter *parameter = &arguments->signature->parameters[index];
    struct argument *raw = &arguments->raw[index];
    struct value value = argument_value(arguments, index);
    if (parameter->access == ACCESS_VALUE) {
        raw->value = value_is_known(value) || !value.is_stated ? raw->value : next_address(count);
    } else if (arguments->unknown >> index & 1) {
        *raw = (struct argument){next_address(count), NULL, 0};
    } else if (parameter->access == ACCESS_OUT) {
        raw->value = next_address(count);
    } else if (raw->bytes) {
        raw->value = next_address(count);
        replace_elements(raw, value, count);
    }
}

uint8_t *stand_ins_give(struct call *call, uint64_t *count) {
    struct call copy = *call;
    struct arguments arguments;
    uint8_t *scratch = allocate(call_payload_size(call)), *own = NULL;
    call_move_payloads(&copy, scratch);
    arguments_decode(&arguments, &copy);
    if (call->is_stated && arguments.are_known) {
        for (int i = 0; i < arguments.signature->parameter_count; i++)
            replace(&arguments, i, count);
        own = allocate(call->arguments.size + (size_t)(MAX_PARAMETERS + 1) * 2 * VARINT_MAX);
        call->arguments =
            (struct payload){own, (size_t)(arguments_join(arguments.signature, arguments.raw, true, own) - own)};
        call->is_stated = false;
    }
    free(scratch);
    return own;
}
