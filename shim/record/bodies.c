#include "shim/record/bodies.h"

#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/store/table.h"

#include <errno.h>

enum {
    MOST_BYTES = 96 << 20,
    MADE_AT_ONCE = 8 << 10,
};

static const struct {
    uint16_t most_settings, size;
} classes[BODY_CLASSES] = {{1, 112}, {10, 880}, {64, 15 << 10}};

static struct lock lock;
static struct body *shared[BODY_CLASSES];
static size_t bytes_made;

static void make_some(unsigned class) {
    size_t each = classes[class].size + BODY_UNIT, count = MADE_AT_ONCE / each + 1;
    char *memory = bytes_made < MOST_BYTES ? arena_allocate(count * each) : NULL;
    bytes_made += memory ? count * each : 0;
    for (size_t i = 0; memory && i < count; i++) {
        struct body *body = (struct body *)(memory + i * each);
        *body = (struct body){shared[class], .most_settings = classes[class].most_settings, .size = classes[class].size,
                              .class = (uint8_t) class};
        shared[class] = body;
    }
}

MAY_RACE struct body *body_take_slowly(struct lane *lane, unsigned class) {
    enum {
        TAKEN_AT_ONCE = 8
    };
    struct spare_bodies *spare = &lane->spare_bodies[class];
    int saved_errno = errno;
    lock_take(&lock);
    if (!shared[class])
        make_some(class);
    struct body *taken = shared[class];
    shared[class] = taken ? taken->next_spare : NULL;
    for (spare->count = 0; spare->count < TAKEN_AT_ONCE && shared[class]; spare->count++) {
        struct body *body = shared[class];
        shared[class] = body->next_spare;
        body->next_spare = spare->first;
        spare->first = body;
    }
    lock_release(&lock);
    errno = saved_errno;
    if (!taken)
        table_note_bound(BOUND_DESCRIPTORS);
    return taken;
}

/* One thread may destroy what another makes. */
MAY_RACE RARELY_CALLED void bodies_share(struct spare_bodies *spare, unsigned class) {
    lock_take(&lock);
    for (struct body *body; spare->count && (body = spare->first); spare->count--) {
        spare->first = body->next_spare;
        body->next_spare = shared[class];
        shared[class] = body;
    }
    lock_release(&lock);
    *spare = (struct spare_bodies){0};
}

MAY_RACE RARELY_CALLED struct body *body_enlarge(struct lane *lane, struct body *body, size_t size) {
    unsigned count = body_count(body), class = body->class;
    size += BODY_UNIT;
    for (unsigned i = 0; i < count; i++)
        size += body->settings[i].size + BODY_UNIT;
    while (class < BODY_CLASSES &&
           (count >= classes[class].most_settings ||
            sizeof *body + classes[class].most_settings * sizeof *body->settings + size > classes[class].size))
        class ++;
    struct body *larger = class < BODY_CLASSES ? body_take(lane, class) : NULL;
    for (unsigned i = 0; larger && i < count; i++) {
        struct setting setting = body->settings[i];
        if (body_bytes(body, setting))
            body_put(larger, setting, body_bytes(body, setting));
    }
    body_give_back(lane, body);
    return larger;
}
