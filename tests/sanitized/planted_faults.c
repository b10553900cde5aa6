/* Built as the sanitized shim is: planted_faults PLACE WAY COUNT writes COUNT bytes to a buffer of SIZE. */
#include "shim/base/pages.h"

#include <limits.h>

enum {
    SIZE = 21
};

static char global[SIZE];

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    char local[SIZE];
    struct span place = span_of(argv[1]), way = span_of(argv[2]);
    char *volatile buffer = span_is(place, "stack")    ? local
                            : span_is(place, "global") ? global
                            : span_is(place, "arena")  ? arena_allocate(SIZE)
                                                       : pages_map(SIZE);
    int count = (int)span_number(span_of(argv[3]));
    if (span_is(way, "store"))
        buffer[count - 1] = 1;
    else if (span_is(way, "copy"))
        memcpy(buffer, (char[2 * SIZE]){0}, (size_t)count);
    else
        buffer[0] = (char)((INT_MAX - SIZE + count) / 3);
    return 0;
}
