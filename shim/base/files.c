#include "shim/base/files.h"

#include "shim/base/pages.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef F_OFD_GETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

enum {
    LISTING_SIZE = 32 << 10
};

int file_open(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
}

void file_close(int descriptor) {
    if (descriptor >= 0)
        syscall(SYS_close, descriptor);
}

bool file_status(int descriptor, struct stat *status) {
    return syscall(SYS_fstat, descriptor, status) == 0;
}

bool path_status(const char *path, struct stat *status, int flags) {
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, flags) == 0;
}

static struct flock lock_on(uint64_t position) {
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)position, .l_len = 1};
}

bool file_lock_byte(int descriptor, uint64_t position) {
    struct flock lock = lock_on(position);
    return syscall(SYS_fcntl, descriptor, F_OFD_SETLK, &lock) == 0;
}

bool file_byte_is_locked(int descriptor, uint64_t position) {
    struct flock lock = lock_on(position);
    return syscall(SYS_fcntl, descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool grow(struct text *text, long length) {
    if (length <= 0)
        return false;
    text->length += (size_t)length;
    text->bytes[text->length] = '\0';
    return true;
}

static size_t room_in(const struct text *text) {
    return text->capacity ? text->capacity - 1 - text->length : 0;
}

bool file_read(const char *path, struct text *text) {
    int descriptor = file_open(path, O_RDONLY);
    while (descriptor >= 0 && grow(text, syscall(SYS_read, descriptor, text->bytes + text->length, room_in(text))))
        continue;
    file_close(descriptor);
    return descriptor >= 0;
}

bool file_read_again(int descriptor, struct text *text) {
    return grow(text, syscall(SYS_pread64, descriptor, text->bytes + text->length, room_in(text), 0L));
}

bool link_read(const char *path, struct text *text) {
    return grow(text, syscall(SYS_readlinkat, AT_FDCWD, path, text->bytes + text->length, room_in(text)));
}

void path_resolve(const char *path, struct text *text) {
    int descriptor = file_open(path, O_PATH);
    char buffer[48];
    struct text link = text_in(buffer, sizeof buffer);
    text_format(&link, "/proc/self/fd/%d", descriptor);
    if (descriptor < 0 || !link_read(link.bytes, text))
        text_add(text, span_of(path));
    file_close(descriptor);
}

struct span path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (struct span){path, (size_t)(slash - path)} : span_of(".");
}

int64_t file_number(const char *path, const char *key) {
    struct text content = text_open(PATH_CAPACITY);
    int64_t number = -1;
    file_read(path, &content);
    for (struct span rest = {content.bytes, content.length}; rest.length && number < 0;) {
        struct span line = span_cut(&rest, '\n');
        if (!span_starts(line, key))
            continue;
        const char *value = line.text + strlen(key);
        value += strspn(value, " \t");
        if (*value >= '0' && *value <= '9')
            number = span_number(span_of(value));
    }
    text_close(&content);
    return number;
}

struct walk {
    struct text path;
    path_visitor *visit;
    void *context;
};

static bool walk_from(struct walk *walk, struct span pattern);

static bool walk_folder(struct walk *walk, struct span glob, struct span rest) {
    size_t length = walk->path.length;
    int folder = file_open(length ? walk->path.bytes : ".", O_RDONLY | O_DIRECTORY);
    char *listing = folder >= 0 ? pages_map(LISTING_SIZE) : NULL;
    bool go_on = true;
    long size;
    while (go_on && listing && (size = syscall(SYS_getdents64, folder, listing, LISTING_SIZE)) > 0)
        for (long at = 0; go_on && at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(listing + at);
            at += entry->d_reclen;
            if (entry->d_name[0] == '.' || !glob_matches(glob, span_of(entry->d_name)))
                continue;
            text_format(&walk->path, "%s%s", entry->d_name, rest.length ? "/" : "");
            go_on = walk_from(walk, rest);
            text_truncate(&walk->path, length);
        }
    pages_unmap(listing, LISTING_SIZE);
    file_close(folder);
    return go_on;
}

static bool walk_from(struct walk *walk, struct span pattern) {
    while (pattern.length) {
        struct span component = span_cut(&pattern, '/');
        if (memchr(component.text, '*', component.length))
            return walk_folder(walk, component, pattern);
        text_format(&walk->path, "%.*s%s", SPAN_ARGUMENTS(component), pattern.length ? "/" : "");
    }
    struct stat status;
    return !path_status(walk->path.bytes, &status, AT_SYMLINK_NOFOLLOW) || walk->visit(walk->path.bytes, walk->context);
}

bool paths_matching(const char *pattern, path_visitor *visit, void *context) {
    struct walk walk = {text_open(PATH_CAPACITY), visit, context};
    bool finished = walk_from(&walk, span_of(pattern));
    text_close(&walk.path);
    return finished;
}
