#include "tools/trace/file.h"

#include "common/block.h"
#include "tools/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *open_path; /* identifies the file by the address of its name */
static int open_descriptor = -1;

static void forget_descriptor(void) {
    if (open_descriptor >= 0)
        close(open_descriptor);
    open_descriptor = -1;
    open_path = NULL;
}

static int descriptor_of(const struct trace_file *file) {
    if (open_path != file->path) {
        forget_descriptor();
        /* O_NONBLOCK, or a named pipe would hang us. */
        open_descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        open_path = file->path;
    }
    return open_descriptor;
}

size_t trace_file_read(const struct trace_file *file, uint64_t offset, void *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(descriptor_of(file), (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    return done;
}

static char *check_header(struct trace_file *file) {
    struct stat status;
    if (descriptor_of(file) < 0 || fstat(descriptor_of(file), &status) != 0)
        return string_format("cannot be read: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return string_copy("is not a regular file");
    file->size = (uint64_t)status.st_size;
    size_t size = trace_file_read(file, 0, &file->header, sizeof file->header);
    if (!size)
        return string_copy("is empty");
    if (memcmp(file->header.magic, TRACE_MAGIC, size < sizeof file->header.magic ? size : sizeof file->header.magic) !=
        0)
        return string_copy("is not a gputrace trace");
    if (size >= offsetof(struct file_header, pid) && file->header.format > TRACE_FORMAT)
        return string_format("has the newer format %u, and this gputrace reads up to %d: upgrade it",
                             file->header.format, TRACE_FORMAT);
    if (size < sizeof file->header)
        return string_copy("is truncated within its header");
    file->damage.header = file->header.checksum != file_header_checksum(&file->header);
    return NULL;
}

char *trace_file_open(struct trace_file *file, const char *path) {
    *file = (struct trace_file){.path = string_copy(path)};
    char *problem = check_header(file);
    if (problem)
        trace_file_close(file);
    return problem;
}

void trace_file_close(struct trace_file *file) {
    if (open_path == file->path)
        forget_descriptor();
    free(file->path);
    file->path = NULL;
}

void trace_file_refresh(struct trace_file *file) {
    struct file_header header;
    struct stat status;
    if (trace_file_read(file, 0, &header, sizeof header) == sizeof header)
        file->header = header;
    if (fstat(descriptor_of(file), &status) == 0)
        file->size = (uint64_t)status.st_size;
}

bool trace_file_patch(struct trace_file *file, size_t offset, const void *bytes, size_t size) {
    int descriptor = open(file->path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool written = pwrite(descriptor, bytes, size, (off_t)offset) == (ssize_t)size;
    int error = errno;
    close(descriptor);
    if (written)
        memcpy((char *)&file->header + offset, bytes, size);
    errno = error;
    return written;
}
