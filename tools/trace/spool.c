#include "tools/trace/spool.h"

#include "tools/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK = 64 << 10
};

static int spool = -1;
static uint64_t spool_end;

const char *spool_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int spool_descriptor(void) {
    if (spool < 0) {
        char *path = string_format("%s/gputrace-XXXXXX", spool_folder());
        if ((spool = mkostemp(path, O_CLOEXEC)) >= 0)
            unlink(path);
        free(path);
    }
    return spool;
}

/* Zeros stay a hole, as most of them were in the trace. */
static bool append(const char *bytes, size_t size) {
    bool is_blank = !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
    errno = ENOSPC;
    if (is_blank ? ftruncate(spool, (off_t)(spool_end + size)) != 0
                 : pwrite(spool, bytes, size, (off_t)spool_end) != (ssize_t)size)
        return false;
    spool_end += size;
    return true;
}

struct spooled spool_unpack(int packed, uint64_t limit) {
    struct spooled spooled = {.start = spool_end};
    gzFile stream = spool_descriptor() >= 0 && lseek(packed, 0, SEEK_SET) == 0 ? gzdopen(dup(packed), "rb") : NULL;
    if (!stream)
        return (struct spooled){.error = errno};
    char *chunk = allocate(CHUNK);
    sighandler_t on_limit = signal(SIGXFSZ, SIG_IGN);
    for (int size; !spooled.has_more && !spooled.error && (size = gzread(stream, chunk, CHUNK)) > 0;) {
        if (spool_end - spooled.start >= limit)
            spooled.has_more = true;
        else if (!append(chunk, (size_t)size))
            spooled.error = errno;
    }
    signal(SIGXFSZ, on_limit);
    free(chunk);
    gzclose(stream);
    spooled.size = spool_end - spooled.start;
    /* What a failed write left must not show through the next trace's holes. */
    if (spooled.error && ftruncate(spool, (off_t)spool_end) != 0)
        spool_end += CHUNK;
    return spooled;
}

struct spooled spool_fill(struct spooled (*fill)(void *context, int descriptor, uint64_t start), void *context) {
    if (spool_descriptor() < 0)
        return (struct spooled){.error = errno};
    sighandler_t on_limit = signal(SIGXFSZ, SIG_IGN);
    struct spooled spooled = fill(context, spool, spool_end);
    signal(SIGXFSZ, on_limit);
    spool_end += spooled.size;
    return spooled;
}

void spool_release(const struct spooled *spooled) {
    if (spooled->size)
        fallocate(spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)spooled->start, (off_t)spooled->size);
}
