#include "shim/base/pages.h"

#include "common/block.h"
#include "shim/base/lock.h"
#include "shim/base/map.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ARENA_STEP = 256 << 10
};

static struct lock arena_lock;
static struct arena_chunk {
    size_t used, size;
    _Alignas(16) char bytes[];
} *arena;
static struct map interned;

/* Programs interpose mmap too. Only ThreadSanitizer has to see it, to know that an address has a new life. */
#ifdef __SANITIZE_THREAD__
#define MEMORY_CALL(name, ...) (long)name(__VA_ARGS__)
#else
#define MEMORY_CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)
#endif

void *pages_map(size_t size) {
    long address = MEMORY_CALL(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address == -1 ? NULL : (void *)address;
}

void pages_unmap(void *pages, size_t size) {
    if (pages)
        (void)MEMORY_CALL(munmap, pages, size);
}

size_t page_size(void) {
    return getauxval(AT_PAGESZ);
}

void *arena_allocate(size_t size) {
    size = (size + 15) & ~(size_t)15;
    void *memory = NULL;
    lock_take(&arena_lock);
    if (!arena || size > arena->size - arena->used) {
        struct arena_chunk *chunk = pages_map(sizeof *chunk + size + ARENA_STEP);
        if (chunk) {
            chunk->size = size + ARENA_STEP;
            arena = chunk;
        }
    }
    if (arena && size <= arena->size - arena->used) {
        memory = arena->bytes + arena->used;
        arena->used += size;
    }
    lock_release(&arena_lock);
    return memory;
}

const char *arena_interned(struct span text) {
    const char *known = text.length ? (const char *)map_get(&interned, checksum(text.text, text.length)) : "";
    return known && span_is(text, known) ? known : NULL;
}

const char *arena_intern(struct span text) {
    const char *known = arena_interned(text);
    if (known)
        return known;
    char *copy = arena_allocate(text.length + 1);
    if (!copy)
        return "";
    memcpy(copy, text.text, text.length);
    map_put(&interned, checksum(text.text, text.length), (uintptr_t)copy);
    return copy;
}
