#include "shim/base/peek.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel reads the set before it rejects the operation, and no sandbox forbids this call. */
static bool ask_kernel(struct peek_cache *cache, uintptr_t page) {
    int saved = errno;
    bool readable = syscall(SYS_rt_sigprocmask, ~0, page << PEEK_PAGE_BITS, NULL, 8) == -1 && errno == EINVAL;
    errno = saved;
    if (readable && cache)
        cache->pages[page % PEEK_CACHE_SIZE] = page;
    return readable;
}

__attribute__((noinline)) bool peek_are_readable(struct peek_cache *cache, uintptr_t first_page, uintptr_t last_page) {
    if (!first_page || last_page < first_page)
        return false;
    for (uintptr_t page = first_page; page <= last_page; page++)
        if ((!cache || cache->pages[page % PEEK_CACHE_SIZE] != page) && !ask_kernel(cache, page))
            return false;
    return true;
}

long peek_string(struct peek_cache *cache, char *to, const char *from, size_t limit) {
    size_t length = 0;
    /* One byte at a time, so that nothing past the terminator reaches the trace. */
    for (; length < limit; length++) {
        bool new_page = !length || ((uintptr_t)(from + length) & ((1 << PEEK_PAGE_BITS) - 1)) == 0;
        if ((new_page && !peek_is_readable(cache, from + length, 1)) || !arch_copy(to + length, from + length, 1))
            return -1;
        if (!to[length])
            break;
    }
    return (long)length;
}
