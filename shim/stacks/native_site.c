#include "shim/stacks/native_site.h"

#include "common/count.h"
#include "shim/base/files.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/bind/module.h"
#include "shim/stacks/tree.h"
#include "shim/stacks/unwind.h"

#include <errno.h>

enum {
    DEPTH = 10, /* nvcc's stubs take three, and a library such as Thrust more */
    MOST_UNWINDS = 20000,
    LARGEST_SEARCH = 64 << 10,
    IS_SITE = 1ULL << 32,
};

/*
 * A frame has the same size whenever it makes the same call. So the return addresses so far lead to how far up the
 * stack the next one lies, or to the site, and the unwinder runs once for each stack.
 */
static struct map next_steps;
static unsigned unwind_count;

static uint64_t first_key(const struct frame *frame) {
    return hash_mix(LOAD(modules_unloaded), (uintptr_t)arch_return_address(frame));
}

/* It lies just under the caller's stack pointer, or on some processors further down. 0 if it is not found. */
static uint64_t distance_to_return(struct thread *thread, const struct frame *frame, const struct backtrace *backtrace,
                                   unsigned i) {
    uintptr_t top = backtrace->stack_pointers[i], word;
    for (uintptr_t at = top - sizeof word; top && at > (uintptr_t)frame && top - at < LARGEST_SEARCH; at -= sizeof word)
        if (peek(&thread->readable, &word, (const void *)at, sizeof word) &&
            arch_plain_address(word) == backtrace->addresses[i])
            return at - (uintptr_t)frame < IS_SITE ? at - (uintptr_t)frame : 0;
    return 0;
}

static uint32_t write_stack(const uintptr_t *addresses, unsigned count) {
    struct text place = text_open(PATH_CAPACITY);
    struct branch branch = branch_begin();
    while (count--) {
        const struct module *module = module_at((const char *)addresses[count] - 1);
        if (!module || module->library || module_contains(module, &next_steps))
            continue;
        text_truncate(&place, 0);
        text_format(&place, "%s\t%s", *module->build_id ? module->build_id : "-", module->path);
        branch_add(&branch, FIELD(stack, binary), span_of(place.bytes), addresses[count] - module->dynamic.base, 0);
    }
    text_close(&place);
    return branch_end(&branch);
}

RARELY_CALLED static uint32_t unwind(struct thread *thread, const struct frame *frame) {
    int saved_errno = errno;
    bool may_unwind = FETCH_ADD(unwind_count, 1) < MOST_UNWINDS && tree_room(false) != ROOM_FOR_LINES;
    struct backtrace *backtrace = may_unwind ? pages_map(sizeof *backtrace) : NULL;
    uintptr_t caller = (uintptr_t)arch_return_address(frame);
    uint64_t registers[ARCH_REGISTER_COUNT] = {0}, key = first_key(frame), keys[DEPTH], distances[DEPTH];
    unsigned first = 0, count = 1;
    if (backtrace) {
        arch_current_registers(registers);
        unwind_from(registers, backtrace);
        while (first < backtrace->count &&
               (backtrace->addresses[first] != caller || backtrace->stack_pointers[first] < (uintptr_t)frame))
            first++;
    }
    for (; backtrace && count < DEPTH && first + count < backtrace->count; count++) {
        uint64_t known = map_get(&next_steps, key);
        distances[count] = distance_to_return(thread, frame, backtrace, first + count);
        /* A frame that changes its size, as with alloca, ends the stack. */
        if (!distances[count] || (known && known != distances[count]))
            break;
        keys[count] = key;
        key = hash_mix(key, backtrace->addresses[first + count]);
    }
    uint32_t site = write_stack(count > 1 ? backtrace->addresses + first : &caller, count);
    map_put(&next_steps, key, IS_SITE | site);
    while (--count)
        map_put(&next_steps, keys[count], distances[count]);
    pages_unmap(backtrace, sizeof *backtrace);
    errno = saved_errno;
    return site;
}

uint32_t native_site_of(struct thread *thread, const struct frame *frame) {
    uint64_t key = first_key(frame), step, word;
    while ((step = map_get(&next_steps, key)) && step < IS_SITE &&
           peek(&thread->readable, &word, (const char *)frame + step, sizeof word))
        key = hash_mix(key, arch_plain_address(word));
    return step >= IS_SITE ? (uint32_t)step : unwind(thread, frame);
}

static uint32_t site_from(const uint64_t *registers) {
    struct backtrace *backtrace = tree_room(true) == ROOM_FOR_STACKS ? pages_map(sizeof *backtrace) : NULL;
    if (!backtrace)
        return 0;
    unwind_from(registers, backtrace);
    uint32_t site = write_stack(backtrace->addresses, backtrace->count < 2 * DEPTH ? backtrace->count : 2 * DEPTH);
    pages_unmap(backtrace, sizeof *backtrace);
    return site;
}

uint32_t native_site_here(void) {
    uint64_t registers[ARCH_REGISTER_COUNT] = {0};
    arch_current_registers(registers);
    return site_from(registers);
}

uint32_t native_site_at(uintptr_t stack_pointer, uintptr_t program_counter) {
    /* A frame that is found by the unknown frame pointer then has no caller. */
    static const uint64_t no_frame[64];
    uint64_t registers[ARCH_REGISTER_COUNT] = {[ARCH_STACK_POINTER] = stack_pointer,
                                               [ARCH_PROGRAM_COUNTER] = program_counter,
                                               [ARCH_FRAME_POINTER] = (uintptr_t)&no_frame[COUNT_OF(no_frame) / 2]};
    return site_from(registers);
}

void native_sites_after_fork(void) {
    map_clear(&next_steps);
    unwind_count = 0;
}
