#include "tools/render/units.h"

#include "tools/base/alloc.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct word unknown = {"unknown"};

__attribute__((format(printf, 1, 2))) static struct word word_format(const char *format, ...) {
    struct word word;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(word.text, sizeof word.text, format, arguments);
    va_end(arguments);
    return word;
}

static struct word three_digits(double value, const char *unit) {
    return word_format("%.*f %s", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value, unit);
}

static struct word scaled(double value, double step, const char *const *units, size_t count) {
    size_t unit = 0;
    for (; value >= step - 0.5 && unit + 1 < count; unit++)
        value /= step;
    return unit ? three_digits(value, units[unit]) : word_format("%.0f%s%s", value, *units[0] ? " " : "", units[0]);
}

struct word unit_count(int64_t count) {
    if (count < 1000)
        return count < 0 ? unknown : word_format("%" PRId64, count);
    return word_format("%s,%03d", unit_count(count / 1000).text, (int)(count % 1000));
}

struct word unit_id(uint64_t id) {
    return word_format("%" PRIu64, id);
}

struct word unit_bytes(int64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    return bytes < 0 ? unknown : scaled((double)bytes, 1024, units, COUNT_OF(units));
}

struct word unit_flops(double flops) {
    static const char *const units[] = {"", "k", "M", "G", "T", "P", "E"};
    return flops < 0 ? unknown : scaled(flops, 1000, units, COUNT_OF(units));
}

struct word unit_duration(int64_t ns) {
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    double seconds = (double)ns / 1e9;
    if (seconds >= 600)
        return seconds >= 7200 ? three_digits(seconds / 3600, "h") : three_digits(seconds / 60, "min");
    return ns < 0 ? unknown : scaled((double)ns, 1000, units, COUNT_OF(units));
}

struct word unit_fraction(double fraction) {
    double percent = 100 * fraction;
    return percent > 0 && percent < 0.05 ? word_format("<0.1%%") : word_format("%.*f%%", percent < 9.95, percent);
}

struct word unit_share(int64_t part, int64_t whole) {
    return part < 0 || whole <= 0 ? unknown : unit_fraction((double)part / (double)whole);
}

struct word unit_time(int64_t ns) {
    uint64_t microseconds = (ns < 0 ? 0 - (uint64_t)ns : (uint64_t)ns) / 1000;
    return word_format("%s%" PRIu64 ".%06" PRIu64, ns < 0 ? "-" : "", microseconds / 1000000, microseconds % 1000000);
}

struct word unit_signal(int signal) {
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),  NAME(SIGTRAP), NAME(SIGABRT), NAME(SIGBUS),
        NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1), NAME(SIGSEGV), NAME(SIGUSR2), NAME(SIGPIPE), NAME(SIGALRM),
        NAME(SIGTERM), NAME(SIGXCPU), NAME(SIGXFSZ), NAME(SIGPROF), NAME(SIGSYS),
    };
#undef NAME
    bool known = signal > 0 && (size_t)signal < COUNT_OF(names) && names[signal];
    return known ? word_format("%s", names[signal]) : word_format("signal %d", signal);
}

struct word unit_cuda_version(int64_t version) {
    return version <= 0 ? unknown : word_format("%" PRId64 ".%" PRId64, version / 1000, version % 1000 / 10);
}

bool duration_parse(const char *text, int64_t *ns) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},  {"s", 1e9},
                 {"", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12}};
    char *unit;
    double value = strtod(text, &unit);
    for (size_t i = 0; unit != text && i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0 && value >= 0 && value * units[i].ns < 1e18) {
            *ns = (int64_t)(value * units[i].ns + 0.5);
            return true;
        }
    }
    return false;
}
