#include "tools/trace/file.h"

#include "common/block.h"
#include "tools/base/alloc.h"
#include "tools/base/message.h"
#include "tools/trace/converter.h"
#include "tools/trace/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef F_OFD_GETLK /* glibc before 2.20 */
#define F_OFD_GETLK 36
#endif

static _Thread_local const char *open_path; /* identifies the file by the address of its name */
static _Thread_local int open_descriptor = -1;

static const struct converter *converter;

void trace_files_convert_with(const struct converter *chosen) {
    converter = chosen;
}

void trace_files_close_descriptor(void) {
    if (open_descriptor >= 0)
        close(open_descriptor);
    open_descriptor = -1;
    open_path = NULL;
}

static int descriptor_of(const struct trace_file *file) {
    if (open_path != file->path) {
        trace_files_close_descriptor();
        /* O_NONBLOCK, or a named pipe would hang us. */
        open_descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        open_path = file->path;
    }
    return open_descriptor;
}

size_t trace_file_read(const struct trace_file *file, uint64_t offset, void *bytes, size_t size) {
    const struct spooled *spooled = file->conversion.is_done  ? &file->conversion.bytes
                                    : file->packing.is_packed ? &file->packing.bytes
                                                              : NULL;
    if (spooled) {
        size = offset > spooled->size ? 0 : size < spooled->size - offset ? size : spooled->size - offset;
        offset += spooled->start;
    }
    int descriptor = spooled ? spool_descriptor() : descriptor_of(file);
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    return done;
}

static bool is_gzipped(const struct trace_file *file) {
    uint8_t magic[2];
    return trace_file_read(file, 0, magic, sizeof magic) == sizeof magic && magic[0] == 0x1f && magic[1] == 0x8b;
}

/* Returns a problem as trace_file_open does. */
static char *unpack(struct trace_file *file, uint64_t slots) {
    spool_release(&file->packing.bytes);
    file->packing.bytes = spool_unpack(descriptor_of(file), slots * SLOT_SIZE);
    file->packing.is_packed = true;
    file->packing.is_whole = !file->packing.bytes.has_more || slots == LIMIT_SLOTS;
    file->size = file->packing.bytes.size;
    int error = file->packing.bytes.error;
    return error ? string_format("cannot be unpacked into %s (TMPDIR): %s", spool_folder(), strerror(error)) : NULL;
}

static char *check_header(struct trace_file *file) {
    struct stat status;
    if (descriptor_of(file) < 0 || fstat(descriptor_of(file), &status) != 0)
        return string_format("cannot be read: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return string_copy("is not a regular file");
    file->size = (uint64_t)status.st_size;
    char *problem = is_gzipped(file) ? unpack(file, LIMIT_IDENTITY_SLOTS) : NULL;
    if (problem)
        return problem;
    size_t size = trace_file_read(file, 0, &file->header, sizeof file->header);
    if (!size)
        return string_copy("is empty");
    if (memcmp(file->header.magic, TRACE_MAGIC, size < sizeof file->header.magic ? size : sizeof file->header.magic) !=
        0)
        return string_copy("is not a gputrace trace");
    if (size >= offsetof(struct file_header, pid) && file->header.format > TRACE_FORMAT)
        return string_format("has the newer format %u, and this gputrace reads up to %d: upgrade it",
                             file->header.format, TRACE_FORMAT);
    file->conversion.is_needed = file->header.format < TRACE_FORMAT && converter;
    if (file->conversion.is_needed ? !converter->read_header(file, &file->header) : size < sizeof file->header)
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
        trace_files_close_descriptor();
    spool_release(&file->packing.bytes);
    spool_release(&file->conversion.bytes);
    free(file->path);
    file->path = NULL;
}

static struct spooled write_converted(void *context, int descriptor, uint64_t start) {
    struct trace_file *file = context, original = trace_file_original(file);
    struct converted converted = converter->convert(&original, descriptor, start);
    file->damage.truncated |= converted.damage.truncated;
    file->damage.corrupt |= converted.damage.corrupt;
    file->damage.over_limits |= converted.damage.over_limits;
    return (struct spooled){start, converted.size, .error = converted.error};
}

static void convert(struct trace_file *file) {
    struct trace_file original = trace_file_original(file);
    uint64_t fingerprint = converter->fingerprint(&original);
    if (file->conversion.is_done && fingerprint == file->conversion.fingerprint)
        return;
    spool_release(&file->conversion.bytes);
    file->conversion.bytes = spool_fill(write_converted, file);
    file->conversion.fingerprint = fingerprint;
    file->conversion.is_done = true;
    if (file->conversion.bytes.error)
        fail("%s is of an earlier format, and cannot be converted in %s (TMPDIR): %s", file->path, spool_folder(),
             strerror(file->conversion.bytes.error));
    trace_file_refresh(file);
}

void trace_file_prepare(struct trace_file *file) {
    char *problem = file->packing.is_packed && !file->packing.is_whole ? unpack(file, LIMIT_SLOTS) : NULL;
    if (problem)
        warn("%s %s", file->path, problem);
    free(problem);
    if (file->conversion.is_needed)
        convert(file);
}

void trace_file_refresh(struct trace_file *file) {
    struct file_header header;
    struct stat status;
    if (file->conversion.is_needed && !file->conversion.is_done)
        converter->read_header(file, &file->header);
    else if (trace_file_read(file, 0, &header, sizeof header) == sizeof header)
        file->header = header;
    if (!file->packing.is_packed && fstat(descriptor_of(file), &status) == 0)
        file->size = (uint64_t)status.st_size;
}

bool trace_file_patch(struct trace_file *file, size_t offset, const void *bytes, size_t size) {
    size_t in_file = file->conversion.is_needed ? converter->header_offset(offset) : offset;
    if (file->packing.is_packed || !in_file) {
        errno = ENOTSUP;
        return false;
    }
    int descriptor = open(file->path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool written = pwrite(descriptor, bytes, size, (off_t)in_file) == (ssize_t)size;
    int error = errno;
    close(descriptor);
    if (written)
        memcpy((char *)&file->header + offset, bytes, size);
    errno = error;
    return written;
}

enum lock_state trace_file_lock(const struct trace_file *file) {
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = (off_t)TRACE_LIVE_BYTE, .l_len = 1};
    if (fcntl(descriptor_of(file), F_OFD_GETLK, &lock) != 0)
        return LOCK_UNKNOWN;
    return lock.l_type == F_UNLCK ? LOCK_FREE : LOCK_HELD;
}
