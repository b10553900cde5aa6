#include "common/glob.h"

/* How many characters of the pattern the one character uses up; 0 if it does not match. */
static size_t match_one(struct span pattern, char character) {
    const char *close = *pattern.text == '[' ? memchr(pattern.text, ']', pattern.length) : NULL;
    if (!close)
        return *pattern.text == '?' || *pattern.text == character;
    bool negated = pattern.text[1] == '!', found = false;
    for (const char *at = pattern.text + 1 + negated; at < close; at++) {
        char first = *at;
        if (at + 2 < close && at[1] == '-')
            at += 2;
        found |= character >= first && character <= *at;
    }
    return found != negated ? (size_t)(close - pattern.text) + 1 : 0;
}

bool glob_matches(struct span pattern, struct span name) {
    size_t p = 0, n = 0, after_star = 0, star_took_until = 0;
    while (n < name.length) {
        size_t used = 0;
        if (p < pattern.length && pattern.text[p] == '*') {
            after_star = ++p;
            star_took_until = n;
            continue;
        }
        if (p < pattern.length)
            used = match_one((struct span){pattern.text + p, pattern.length - p}, name.text[n]);
        if (!used && !after_star)
            return false;
        p = used ? p + used : after_star;
        n = used ? n + 1 : ++star_took_until;
    }
    while (p < pattern.length && pattern.text[p] == '*')
        p++;
    return p == pattern.length;
}

bool globs_match(const char *patterns, char separator, struct span name) {
    for (struct span rest = span_of(patterns); rest.length;) {
        struct span pattern = span_cut(&rest, separator);
        while (span_starts(pattern, " "))
            span_cut(&pattern, ' ');
        if (glob_matches(pattern, name))
            return true;
    }
    return false;
}
