#include "shim/base/settings.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/base/process_id.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_SIZE = 1 << 30,
    AUXILIARY_VECTOR_WORDS = 128
};

struct settings settings;

static struct complaint {
    const char *name, *value, *advice;
} complaints[8];
static unsigned complaint_count;

const char *environment_get(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* A copy, since programs overwrite their environment to change their title. NULL if unset or empty. */
static const char *variable(const char *name) {
    const char *value = environment_get(name);
    return value && *value ? arena_intern(span_of(value)) : NULL;
}

static void complain(const char *name, const char *advice) {
    complaints[complaint_count++] = (struct complaint){name, variable(name), advice};
}

/* The position of the value among the choices. The first is the default. */
static int choice(const char *name, const char *choices, const char *advice) {
    const char *value = variable(name);
    struct span rest = span_of(choices);
    for (int index = 0; value && rest.length; index++)
        if (span_is(span_cut(&rest, ' '), value))
            return index;
    if (value)
        complain(name, advice);
    return 0;
}

static bool flag(const char *name) {
    return choice(name, "0 1", "it takes 0 or 1, and is now 0");
}

bool size_parse(const char *text, uint64_t *size) {
    size_t digits = strspn(text, "0123456789"), decimals = 0;
    if (text[digits] == '.')
        decimals = strspn(text + digits + 1, "0123456789");
    const char *unit = text + digits + (decimals ? decimals + 1 : 0);
    unsigned shift = 0;
    for (unsigned i = 0; i < 4 && !shift; i++)
        if ((*unit | 0x20) == "kmgt"[i])
            shift = 10 * (i + 1);
    unit += shift != 0;
    if (!digits || digits > 18 || decimals > 6 ||
        (*unit && !globs_match(shift ? "[Bb] i[Bb] i" : "B", ' ', span_of(unit))))
        return false;
    uint64_t whole = (uint64_t)span_number(span_of(text));
    uint64_t fraction = decimals ? (uint64_t)span_number(span_of(text + digits + 1)) << shift : 0;
    while (decimals--)
        fraction /= 10;
    *size = (whole << shift) + fraction;
    return whole >> (62 - shift) == 0;
}

static uint64_t max_size(void) {
    const char *value = variable("GPUTRACE_MAX_SIZE");
    uint64_t size;
    if (value && size_parse(value, &size) && (size == 0 || size >= SMALLEST_MAX_SIZE))
        return size;
    if (value)
        complain("GPUTRACE_MAX_SIZE", "it takes a size of at least 1M, such as 500M or 2G, or 0, and is now 1G");
    return DEFAULT_MAX_SIZE;
}

/* Not setenv, which a shell may define itself. Some programs expect the auxiliary vector after the array. */
static void environment_add(const char *entry) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **longer = arena_allocate((count + 2 + AUXILIARY_VECTOR_WORDS) * sizeof *longer);
    if (!longer)
        return;
    memcpy(longer, environ, count * sizeof *longer);
    longer[count] = (char *)entry;
    peek(NULL, longer + count + 2, environ + count + 1, AUXILIARY_VECTOR_WORDS * sizeof *longer);
    environ = longer;
}

void settings_read(void) {
    struct text text = text_open(PATH_CAPACITY);
    const char *folder = variable("GPUTRACE_DIR");
    long length = (folder && folder[0] == '/') ? 0 : syscall(SYS_getcwd, text.bytes, text.capacity);
    text.length = length > 2 ? (size_t)length - 1 : 0;
    text_format(&text, "%s%s", length > 0 ? "/" : "", folder ? folder : "gputrace-out");
    settings.folder = arena_intern(span_of(text.bytes));

    settings.run = variable("GPUTRACE_RUN");
    if (!settings.run) {
        text_truncate(&text, 0);
        text_format(&text, "GPUTRACE_RUN=%lx-%d", clock_realtime_ns(), process_id());
        const char *entry = arena_intern(span_of(text.bytes));
        settings.run = *entry ? strchr(entry, '=') + 1 : "";
        if (*entry && !environment_get("GPUTRACE_RUN"))
            environment_add(entry);
    }
    text_close(&text);

    settings.include = variable("GPUTRACE_INCLUDE");
    settings.exclude = variable("GPUTRACE_EXCLUDE");
    settings.library_path = variable("LD_LIBRARY_PATH");
    settings.max_size = max_size();
    settings.timing = (enum timing_mode)choice("GPUTRACE_TIMING", "auto cupti events off",
                                               "it takes auto, cupti, events or off, and is now auto");
    settings.sync = flag("GPUTRACE_SYNC");
    settings.quiet = flag("GPUTRACE_QUIET");
    settings.paused = flag("GPUTRACE_PAUSED");
}

void settings_warn_once(void) {
    unsigned count = EXCHANGE(complaint_count, 0);
    for (unsigned i = 0; i < count; i++)
        say("ignoring %s=%s: %s", complaints[i].name, complaints[i].value, complaints[i].advice);
}

bool settings_include(struct span function) {
    return (!settings.include || globs_match(settings.include, ',', function)) &&
           !(settings.exclude && globs_match(settings.exclude, ',', function));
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
    if (settings.quiet)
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
