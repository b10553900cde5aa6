/*
 * What -fsanitize=kernel-address needs, for a build of the shim under test. libasan would not do: it stands in for
 * dlopen, sigaction and pthread_create, whose behaviour the tests compare, and it starts later than the shim's hooks.
 */
#include "shim/base/text.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    GRANULE = 8,
    POISON = 0xf9,
    REDZONE = 32,
    GUARD_SIZE = 4096,
    FINDING_STATUS = 99
};

/* The linker's --wrap routes calls of these names through this file. */
void *__real_memset(void *to, int byte, size_t size);
void *__real_arena_allocate(size_t size);
void *__real_pages_map(size_t size);
void __real_pages_unmap(void *pages, size_t size);

/* One byte for each granule of the address space: 0 if all of it may be used, otherwise how many of its bytes. */
static uint8_t *shadow_of(uintptr_t address) {
    return (uint8_t *)(SHADOW_OFFSET + address / GRANULE);
}

/* An indirect function is resolved at relocation, before any hook can run. libc cannot be called yet. */
static void (*map_shadow(void))(void) {
    long result = SYS_mmap;
    register long flags __asm__("r10") = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    register long file __asm__("r8") = -1, offset __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(shadow_of(0)), "S"((1UL << 47) / GRANULE), "d"(PROT_READ | PROT_WRITE), "r"(flags),
                       "r"(file), "r"(offset)
                     : "rcx", "r11", "memory");
    return NULL;
}

static void shadow_is_mapped(void) __attribute__((ifunc("map_shadow")));
__attribute__((used, retain)) static void (*const resolve_early)(void) = shadow_is_mapped;

__attribute__((constructor)) static void keep_shadow_out_of_cores(void) {
    madvise(shadow_of(0), (1UL << 47) / GRANULE, MADV_DONTDUMP);
}

static void mark(uintptr_t start, size_t usable, size_t size) {
    __real_memset(shadow_of(start), 0, usable / GRANULE);
    __real_memset(shadow_of(start + usable), POISON, size / GRANULE - usable / GRANULE);
    if (usable % GRANULE)
        *shadow_of(start + usable) = usable % GRANULE;
}

static void report(const void *code) {
    extern const char __ehdr_start[];
    char buffer[128];
    struct text line = text_in(buffer, sizeof buffer);
    text_format(&line, "AddressSanitizer: bad access by the code at 0x%lx in the shim\n",
                (const char *)code - __ehdr_start);
    syscall(SYS_write, STDERR_FILENO, line.bytes, line.length);
    syscall(SYS_exit_group, FINDING_STATUS);
}

#define REPORTER(access)                          \
    void __asan_report_##access##_noabort(void) { \
        report(__builtin_return_address(0));      \
    }
#define REPORTERS(size) REPORTER(load##size) REPORTER(store##size)
REPORTERS(1)
REPORTERS(2)
REPORTERS(4)
REPORTERS(8)
REPORTERS(16)
REPORTERS(_n)

struct global {
    uintptr_t start, size, size_with_redzone, more[5];
};

void __asan_register_globals(const struct global *globals, size_t count) {
    for (size_t i = 0; i < count; i++)
        mark(globals[i].start + globals[i].size / GRANULE * GRANULE, globals[i].size % GRANULE,
             globals[i].size_with_redzone - globals[i].size / GRANULE * GRANULE);
}

void __asan_unregister_globals(void) {}

/* The frames above are about to be left without clearing their marks. */
void __asan_handle_no_return(void) {
    __real_memset(shadow_of((uintptr_t)__builtin_frame_address(0)), 0, (16 << 10) / GRANULE);
}

static void check_range(const void *start, size_t size, const void *code) {
    uintptr_t end = (uintptr_t)start + size;
    for (uintptr_t at = (uintptr_t)start / GRANULE * GRANULE; size && at < end; at += GRANULE) {
        int8_t usable = (int8_t)*shadow_of(at);
        if (usable < 0 || (usable && end > at + (uintptr_t)usable))
            report(code);
    }
}

#define CHECKED_COPY(name)                                         \
    void *__real_##name(void *to, const void *from, size_t size);  \
    void *__wrap_##name(void *to, const void *from, size_t size) { \
        check_range(to, size, __builtin_return_address(0));        \
        check_range(from, size, __builtin_return_address(0));      \
        return __real_##name(to, from, size);                      \
    }
CHECKED_COPY(memcpy)
CHECKED_COPY(mempcpy)
CHECKED_COPY(memmove)

void *__wrap_memset(void *to, int byte, size_t size) {
    check_range(to, size, __builtin_return_address(0));
    return __real_memset(to, byte, size);
}

static void *with_redzone(void *memory, size_t size) {
    if (memory)
        mark((uintptr_t)memory + size / GRANULE * GRANULE, size % GRANULE, REDZONE);
    return memory;
}

void *__wrap_arena_allocate(size_t size) {
    return with_redzone(__real_arena_allocate(size + REDZONE), size);
}

void *__wrap_pages_map(size_t size) {
    return with_redzone(__real_pages_map(size + REDZONE), size);
}

/* A mapping of the trace file is given back this way too, and has no redzone. */
void __wrap_pages_unmap(void *pages, size_t size) {
    uint8_t *shadow = shadow_of((uintptr_t)pages + size);
    bool has_redzone = pages && shadow[1] == POISON;
    if (has_redzone)
        __real_memset(shadow, 0, REDZONE / GRANULE);
    __real_pages_unmap(pages, has_redzone ? size + REDZONE : size);
}
