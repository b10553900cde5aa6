#include "shim/device/kernel_names.h"

#include "common/block.h"
#include "shim/base/frequent.h"
#include "shim/base/map.h"
#include "shim/process/trace.h"
#include "shim/store/log.h"
#include "shim/store/table.h"

enum {
    LONGEST_FAMILY = 128,
    LAUNCHES_FOR_A_NAME = 8,
};

/* How many names there may be, and how full the notes, for one more of a sort. */
struct allowance {
    uint32_t names, percent;
};

static const struct allowance for_any = {1 << 16, 88}, for_a_family = {(1 << 16) + 4096, 94},
                              for_a_frequent_one = {1 << 17, 98}, for_the_rest = {UINT32_MAX, UINT32_MAX};

static struct lock lock;
static struct map numbers;
static uint32_t name_count;
static struct frequent shared;

static uint32_t find_or_add(struct span name, uint64_t key, struct allowance allowance) {
    uint32_t plus_one = (uint32_t)map_get(&numbers, key);
    if (plus_one || LOAD(name_count) >= allowance.names || log_notes_percent() >= allowance.percent)
        return plus_one;
    lock_take(&lock);
    if (!(plus_one = (uint32_t)map_get(&numbers, key))) {
        struct note note = note_begin(NOTE(kernel));
        note_number(&note, FIELD(kernel, id), name_count);
        note_format(&note, FIELD(kernel, name), "%.*s", SPAN_ARGUMENTS(name));
        trace_note(&note);
        STORE(name_count, name_count + 1);
        map_put(&numbers, key, plus_one = name_count);
    }
    lock_release(&lock);
    return plus_one;
}

/* Each word with a digit becomes a star. */
static void add_family(struct text *family, struct span name) {
    while (name.length) {
        struct span word = span_cut(&name, '_');
        text_add(family, glob_matches(span_of("*[0-9]*"), word) ? span_of("*") : word);
        text_add(family, span_of(name.length ? "_" : ""));
    }
}

static uint32_t shared_number_of(struct span name) {
    char buffer[LONGEST_FAMILY];
    struct text text = text_in(buffer, sizeof buffer);
    add_family(&text, name);
    struct span family = span_of(buffer), rest = span_of("*");
    uint32_t plus_one = find_or_add(family, checksum(family.text, family.length), for_a_family);
    return plus_one ? plus_one : find_or_add(rest, checksum(rest.text, rest.length), for_the_rest);
}

struct kernel_number kernel_number_of(struct span name) {
    name.length = name.length < LONGEST_KERNEL_NAME ? name.length : LONGEST_KERNEL_NAME - 1;
    uint64_t key = checksum(name.text, name.length);
    uint32_t plus_one = name.length ? find_or_add(name, key, for_any) : 0;
    if (plus_one || !name.length)
        return (struct kernel_number){plus_one, false};
    table_note_bound(BOUND_NAMES);
    plus_one = frequent_add(&shared, key) >= LAUNCHES_FOR_A_NAME ? find_or_add(name, key, for_a_frequent_one) : 0;
    return (struct kernel_number){plus_one ? plus_one : shared_number_of(name), !plus_one};
}

void kernel_names_after_fork(void) {
    map_clear(&numbers);
    name_count = 0;
}
