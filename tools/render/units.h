/* Numbers for people. Each result is a small struct, so unit_bytes(n).text can be an argument of printf. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct word {
    char text[40];
};

/* A negative number gives "unknown". */
struct word unit_count(int64_t count);               /* 1,234,567 */
struct word unit_id(uint64_t id);                    /* 1234567, to paste into an option, where commas make a list */
struct word unit_bytes(int64_t bytes);               /* 1.20 GiB */
struct word unit_duration(int64_t ns);               /* 12.3 ms */
struct word unit_flops(double flops);                /* 1.23 G */
struct word unit_share(int64_t part, int64_t whole); /* 41% */
struct word unit_fraction(double fraction);          /* the same for 0.41; it must be known */
struct word unit_time(int64_t ns);                   /* 12.345678, in seconds; it may be negative */
struct word unit_signal(int signal);                 /* SIGSEGV */
struct word unit_cuda_version(int64_t version);      /* 12.4 for 12040 */

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

static inline const char *or_unknown(const char *text) {
    return text ? text : "unknown";
}

/* Reads "1.5ms" and the like. A bare number is in seconds. */
bool duration_parse(const char *text, int64_t *ns);
