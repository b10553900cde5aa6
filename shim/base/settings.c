#include "shim/base/settings.h"

#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/base/run_name.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_SIZE = 1 << 30,
    DEFAULT_CUPTI_RECORDS = 100000,
    DEFAULT_FULL_CALLS = 250000
};

struct settings settings;

static struct complaint {
    const char *name, *value, *advice;
} complaints[16];
static unsigned complaint_count;

const char *environment_get(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* As a file of variables, a Dockerfile or a Windows editor may have left it. */
static struct span without_wrapping(struct span text) {
    for (;;) {
        while (text.length && strchr(" \t\r\n", text.text[text.length - 1]))
            text.length--;
        while (text.length && strchr(" \t", *text.text))
            text = (struct span){text.text + 1, text.length - 1};
        if (text.length < 2 || !strchr("\"'", *text.text) || text.text[text.length - 1] != *text.text)
            return text;
        text = (struct span){text.text + 1, text.length - 2};
    }
}

/* A copy, since programs overwrite their environment to change their title. NULL if unset or empty. */
static const char *kept(struct span value) {
    return value.length ? arena_intern(value) : NULL;
}

static struct span as_typed(const char *name) {
    const char *value = environment_get(name);
    return span_of(value ? value : "");
}

static const char *variable(const char *name) {
    return kept(without_wrapping(as_typed(name)));
}

static void complain(const char *name, const char *advice) {
    complaints[complaint_count++] = (struct complaint){name, variable(name), advice};
}

static bool is_one_of(const char *value, struct span words) {
    while (words.length) {
        struct span word = span_cut(&words, '|');
        size_t i = 0;
        while (i < word.length && value[i] && (value[i] | 0x20) == word.text[i])
            i++;
        if (i == word.length && !value[i])
            return true;
    }
    return false;
}

#define YES "1|true|yes|y|on"
#define NO "0|false|no|n|off|none"

/* The position of the value among the choices. The first is the default. */
static int choice(const char *name, const char *choices, const char *advice) {
    const char *value = variable(name);
    struct span rest = span_of(choices);
    for (int index = 0; value && rest.length; index++)
        if (is_one_of(value, span_cut(&rest, ' ')))
            return index;
    if (value)
        complain(name, advice);
    return 0;
}

static bool flag(const char *name) {
    return choice(name, NO " " YES, "it takes 0 or 1, and is now 0");
}

bool size_parse(const char *text, uint64_t *size) {
    size_t digits = strspn(text, "0123456789"), decimals = 0;
    if (text[digits] == '.')
        decimals = strspn(text + digits + 1, "0123456789");
    const char *unit = text + digits + (decimals ? decimals + 1 : 0);
    unit += strspn(unit, " ");
    unsigned shift = 0;
    for (unsigned i = 0; i < 4 && !shift; i++)
        if ((*unit | 0x20) == "kmgt"[i])
            shift = 10 * (i + 1);
    unit += shift != 0;
    if (!digits || digits > 18 || decimals > 6 ||
        (*unit && !globs_match(shift ? "[Bb] [Ii][Bb] [Ii]" : "[Bb]", ' ', span_of(unit))))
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

static uint64_t count(const char *name, uint64_t usual, const char *advice) {
    const char *value = variable(name);
    if (value && !value[strspn(value, "0123456789")])
        return (uint64_t)span_number(span_of(value));
    if (value)
        complain(name, advice);
    return usual;
}

static const char *trace_folder(void) {
    const char *folder = variable("GPUTRACE_DIR"), *home = environment_get("HOME");
    struct text text = text_open(PATH_CAPACITY);
    if (!folder)
        folder = "gputrace-out";
    if (home && globs_match("~ ~/*", ' ', span_of(folder))) {
        text_format(&text, "%s%s", home, folder + 1);
    } else {
        long length = folder[0] == '/' ? 0 : syscall(SYS_getcwd, text.bytes, text.capacity);
        text.length = length > 2 ? (size_t)length - 1 : 0;
        text_format(&text, "%s%s", length > 0 ? "/" : "", folder);
    }
    folder = arena_intern(span_of(text.bytes));
    text_close(&text);
    return folder;
}

void settings_read(void) {
    say_start();
    settings.folder = trace_folder();
    settings.run = run_name_choose(variable("GPUTRACE_RUN"));
    settings.include = variable("GPUTRACE_INCLUDE");
    settings.exclude = variable("GPUTRACE_EXCLUDE");
    settings.library_path = kept(as_typed("LD_LIBRARY_PATH"));
    settings.max_size = max_size();
    settings.timing = (enum timing_mode)choice("GPUTRACE_TIMING", "auto|" YES " cupti events sampled " NO,
                                               "it takes auto, cupti, events, sampled or off, and is now auto");
    settings.record =
        (enum record_mode)choice("GPUTRACE_RECORD", "auto work all", "it takes auto, work or all, and is now auto");
    settings.full_calls = count("GPUTRACE_FULL_CALLS", DEFAULT_FULL_CALLS, "it takes a number, and is now 250000");
    settings.cupti_records =
        count("GPUTRACE_CUPTI_RECORDS", DEFAULT_CUPTI_RECORDS, "it takes a number, and is now 100000");
    settings.sync = flag("GPUTRACE_SYNC");
    settings.nvml = !choice("GPUTRACE_NVML", YES " " NO, "it takes 0 or 1, and is now 1");
    settings.frameworks = !choice("GPUTRACE_FRAMEWORKS", YES " " NO, "it takes 0 or 1, and is now 1");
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
