#include "tools/export/protobuf.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    LONGEST_VARINT = 10,
};

static size_t encode(char *to, uint64_t value) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        to[length++] = (char)(value | 0x80);
    to[length++] = (char)value;
    return length;
}

static void add_varint(struct text *bytes, uint64_t value) {
    char encoded[LONGEST_VARINT];
    text_add_span(bytes, (struct span){encoded, encode(encoded, value)});
}

void proto_number(struct text *bytes, unsigned field, uint64_t value) {
    add_varint(bytes, field << 3 | WIRE_VARINT);
    add_varint(bytes, value);
}

void proto_fixed64(struct text *bytes, unsigned field, uint64_t value) {
    add_varint(bytes, field << 3 | WIRE_FIXED64);
    text_add_span(bytes, (struct span){(const char *)&value, sizeof value});
}

void proto_string(struct text *bytes, unsigned field, struct span text) {
    size_t opened = proto_open(bytes, field);
    text_add_escaped(bytes, text);
    proto_close(bytes, opened);
}

size_t proto_open(struct text *bytes, unsigned field) {
    add_varint(bytes, field << 3 | WIRE_SIZED);
    text_add_char(bytes, 0); /* most sizes fit in one byte */
    return bytes->length;
}

void proto_close(struct text *bytes, size_t opened) {
    char encoded[LONGEST_VARINT];
    size_t size = bytes->length - opened, length = encode(encoded, size);
    if (length > 1) {
        text_add_span(bytes, (struct span){encoded, length - 1});
        memmove(bytes->bytes + opened + length - 1, bytes->bytes + opened, size);
    }
    memcpy(bytes->bytes + opened - 1, encoded, length);
}
