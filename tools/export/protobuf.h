/* Writes the protobuf wire format. */
#pragma once

#include "tools/base/text.h"

void proto_number(struct text *bytes, unsigned field, uint64_t value);
void proto_fixed64(struct text *bytes, unsigned field, uint64_t value);

/* Escapes the text, since a string must be valid UTF-8. */
void proto_string(struct text *bytes, unsigned field, struct span text);

/* A nested message is what is written between these two. */
size_t proto_open(struct text *bytes, unsigned field);
void proto_close(struct text *bytes, size_t opened);
