#include "tools/base/alloc.h"

#include "tools/base/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory) {
    if (!memory)
        fail("out of memory");
    return memory;
}

void *allocate(size_t size) {
    return checked(calloc(1, size ? size : 1));
}

void *reallocate(void *old, size_t size) {
    return checked(realloc(old, size ? size : 1));
}

char *string_copy(const char *text) {
    return checked(strdup(text));
}

char *string_format(const char *format, ...) {
    va_list arguments;
    char *result;
    va_start(arguments, format);
    int length = vasprintf(&result, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : result);
}

/* The capacity is implied: the count rounded up to a power of two. */
void *vector_grow(void *items, size_t count, size_t item_size) {
    if ((count & (count - 1)) == 0)
        items = reallocate(items, (count ? 2 * count : 1) * item_size);
    memset((char *)items + count * item_size, 0, item_size);
    return items;
}
