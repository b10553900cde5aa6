/* A block of events or a note, while it is put together. All zeros is ready for draft_start. */
#pragma once

#include "common/notes.h"
#include "common/span.h"
#include "tools/convert/writer/bytes.h"
#include "tools/convert/writer/writer.h"

struct draft {
    struct block_header header;
    struct bytes body, times; /* the times run forwards until the draft is written */
    uint64_t ticks;           /* of the last event */
};

void draft_start(struct draft *draft, struct block_origin origin);

/* Its payload is the numbers and then the rest. Fails if that is too long for an event. */
bool draft_add_event(struct draft *draft, unsigned tag, uint64_t ticks, const uint64_t *numbers, size_t count,
                     struct span rest);

static inline void draft_add_number(struct draft *draft, unsigned tag, uint64_t ticks, uint64_t number) {
    draft_add_event(draft, tag, ticks, &number, 1, (struct span){0});
}

void draft_start_note(struct draft *draft, const struct note_kind *kind, uint64_t ticks);
void draft_add_number_field(struct draft *draft, const struct number_field *field, int64_t number);
void draft_add_text_field(struct draft *draft, const struct text_field *field, const char *text);

/* Fails as writer_add_block does. The draft must then be started again. */
bool draft_write(struct draft *draft, struct writer *writer, enum slot_kind stream);
void draft_free(struct draft *draft);
