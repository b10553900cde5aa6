/*
 * The latest call of each function and attribute that an object was given, as the bytes of their arguments. Programs
 * may set one object from several threads at once, which can leave a body garbled but never makes it unsafe to read.
 */
#pragma once

#include "shim/record/lane.h"

struct setting {
    uint64_t hash;
    uint64_t which; /* see setting_which */
    uint16_t offset, arguments_size, size;
};

struct body {
    struct body *next_spare;
    uint16_t count, used; /* the second is an offset from the start of the body, as a setting's is */
    uint16_t most_settings, size;
    uint8_t class;
    struct setting settings[]; /* the oldest first */
};

enum {
    BODY_FOR_A_CREATION,
    BODY_FOR_A_DESCRIPTOR,
    BODY_UNIT = 16, /* bytes are copied in these, so that many more must be readable */
};

/* `detail` is the attribute of a setting, or the place of a filled object in its getter's answer. */
static inline uint64_t setting_which(unsigned function, enum object_part part, uint32_t detail) {
    return (uint64_t)detail << 32 | (uint64_t)part << 16 | function;
}

struct body *body_take_slowly(struct lane *lane, unsigned class);
void bodies_share(struct spare_bodies *spare, unsigned class);
/* Gives a body with room for one more setting of this size, or NULL. The old one is given back either way. */
struct body *body_enlarge(struct lane *lane, struct body *body, size_t size);

static inline uint16_t body_first_offset(const struct body *body) {
    return (uint16_t)(sizeof *body + body->most_settings * sizeof *body->settings);
}

MAY_RACE static inline struct body *body_take(struct lane *lane, unsigned class) {
    struct spare_bodies *spare = &lane->spare_bodies[class];
    struct body *body = spare->first;
    if (LIKELY(body)) {
        spare->first = body->next_spare;
        spare->count--;
    } else if (!(body = body_take_slowly(lane, class))) {
        return NULL;
    }
    body->count = 0;
    body->used = body_first_offset(body);
    return body;
}

/* Accepts NULL. */
MAY_RACE static inline void body_give_back(struct lane *lane, struct body *body) {
    enum {
        MOST_SPARE = 256
    };
    if (!body)
        return;
    struct spare_bodies *spare = &lane->spare_bodies[body->class];
    body->next_spare = spare->first;
    spare->first = body;
    if (UNLIKELY(++spare->count == MOST_SPARE))
        bodies_share(spare, body->class);
}

static inline unsigned body_count(const struct body *body) {
    unsigned count = __atomic_load_n(&body->count, __ATOMIC_RELAXED);
    return count < body->most_settings ? count : body->most_settings;
}

/* Makes it the latest, in place of an earlier one of its sort. Fails without room, and has then removed that one. */
MAY_RACE static ALWAYS_INLINE bool body_put(struct body *body, struct setting setting, const uint8_t *bytes) {
    unsigned count = body_count(body), at = 0, offset = body->used;
    unsigned room = (setting.size + BODY_UNIT - 1U) & -(unsigned)BODY_UNIT;
    while (at < count && body->settings[at].which != setting.which)
        at++;
    if (at < count) {
        offset = body->settings[at].size == setting.size ? body->settings[at].offset : offset;
        for (count--; at < count; at++)
            body->settings[at] = body->settings[at + 1];
    }
    if (UNLIKELY(count == body->most_settings || offset + room > body->size)) {
        body->count = (uint16_t)count;
        return false;
    }
    for (unsigned done = 0; done < room; done += BODY_UNIT)
        memcpy((uint8_t *)body + offset + done, bytes + done, BODY_UNIT);
    if (offset == body->used)
        body->used = (uint16_t)(offset + room);
    setting.offset = (uint16_t)offset;
    body->settings[count] = setting;
    body->count = (uint16_t)(count + 1);
    return true;
}

/* NULL if a race has garbled it. */
static inline const uint8_t *body_bytes(const struct body *body, struct setting setting) {
    bool is_sound = setting.arguments_size <= setting.size && setting.offset + setting.size <= body->size;
    return is_sound ? (const uint8_t *)body + setting.offset : NULL;
}
