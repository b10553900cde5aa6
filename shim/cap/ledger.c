#include "shim/cap/ledger.h"

#include "common/block.h"
#include "shim/base/pages.h"

#include <string.h>

enum {
    MOST_ROWS = 1 << 15,
    FIRST_PLACES = 1 << 10,
    LAST_RESORT_ROWS = 16
};

static struct ledger {
    size_t count, limit, place_count;
    uint16_t places[2 * MOST_ROWS]; /* of rows, plus 1 */
    struct dropped_work rows[MOST_ROWS + LAST_RESORT_ROWS];
} *ledger;

bool ledger_start(size_t most_rows) {
    if (!ledger && (ledger = pages_map(sizeof *ledger)))
        ledger->place_count = FIRST_PLACES;
    if (ledger)
        ledger->limit = most_rows < MOST_ROWS ? most_rows : MOST_ROWS;
    return ledger != NULL;
}

static uint16_t *place_of(const struct work_key *key) {
    for (uint64_t i = checksum(key, sizeof *key);; i++) {
        uint16_t *place = &ledger->places[i & (ledger->place_count - 1)];
        if (!*place || memcmp(&ledger->rows[*place - 1].key, key, sizeof *key) == 0)
            return place;
    }
}

/* So that a small ledger touches few pages. */
static void grow(void) {
    ledger->place_count *= 2;
    memset(ledger->places, 0, ledger->place_count * sizeof *ledger->places);
    for (size_t i = 0; i < ledger->count; i++)
        *place_of(&ledger->rows[i].key) = (uint16_t)(i + 1);
}

static struct work_sums *sums_within(struct work_key key, size_t limit) {
    if (2 * ledger->count >= ledger->place_count && ledger->place_count < 2 * MOST_ROWS)
        grow();
    uint16_t *place = place_of(&key);
    if (!*place && ledger->count < limit) {
        ledger->rows[ledger->count].key = key;
        *place = (uint16_t)++ledger->count;
    }
    return *place ? &ledger->rows[*place - 1].sums : NULL;
}

/* Decided once for a shape's calls and its device time, whichever comes first, so that the two agree. */
static bool has_room_for_shape(struct work_key key) {
    key.kind = WORK_CALLS;
    key.kernel_plus_one = 0;
    return key.shape <= SHAPE_OF_A_TRIAL || sums_within(key, ledger->limit * 5 / 16);
}

struct work_sums *ledger_sums(struct work_key key) {
    struct work_sums *sums = has_room_for_shape(key) ? sums_within(key, ledger->limit * 6 / 8) : NULL;
    key.shape = 0;
    sums = sums ? sums : sums_within(key, ledger->limit * 7 / 8);
    key.site = 0;
    sums = sums ? sums : sums_within(key, ledger->limit);
    return sums ? sums : sums_within((struct work_key){.kind = key.kind}, SIZE_MAX);
}

const struct dropped_work *ledger_rows(size_t *count) {
    *count = ledger->count;
    return ledger->rows;
}

void ledger_after_fork(void) {
    pages_unmap(ledger, sizeof *ledger);
    ledger = NULL;
}
