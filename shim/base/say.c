#include "shim/base/say.h"

#include "shim/base/files.h"
#include "shim/base/lock.h"
#include "shim/base/settings.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct stat meant;

void say_start(void) {
    file_status(STDERR_FILENO, &meant);
}

/* A program that has closed descriptor 2 may have its own data there now. */
static bool is_standard_error(void) {
    struct stat now;
    return file_status(STDERR_FILENO, &now) && now.st_dev == meant.st_dev && now.st_ino == meant.st_ino;
}

/* A closed pipe or a file-size limit must not kill the program on the shim's account. */
static void write_without_signals(const struct text *line) {
    uint64_t before = signal_mask(SIG_BLOCK, signal_bit(SIGPIPE) | signal_bit(SIGXFSZ));
    if (syscall(SYS_write, STDERR_FILENO, line->bytes, line->length) < 0 && (errno == EPIPE || errno == EFBIG)) {
        uint64_t raised = signal_bit(errno == EPIPE ? SIGPIPE : SIGXFSZ);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
    signal_mask(SIG_SETMASK, before);
}

void say(const char *format, ...) {
    if (settings.quiet || !is_standard_error())
        return;
    struct text line = text_open(PATH_CAPACITY);
    va_list arguments;
    va_start(arguments, format);
    text_add(&line, span_of("gputrace: "));
    text_vformat(&line, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.bytes[i] < ' ')
            line.bytes[i] = '?';
    text_add(&line, span_of("\n"));
    write_without_signals(&line);
    text_close(&line);
}
