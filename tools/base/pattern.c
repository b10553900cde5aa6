#include "tools/base/pattern.h"

#include "tools/base/alloc.h"

#include <fnmatch.h>

/* Extended globs take very long on very long names, and no real one is. */
enum {
    MAX_NAME = 128
};

bool span_matches(struct span name, const char *patterns) {
    char text[MAX_NAME] = "";
    if (name.length >= sizeof text)
        return false;
    if (name.length)
        memcpy(text, name.text, name.length);
    char *group = strchr(patterns, '|') ? string_format("@(%s)", patterns) : NULL;
    bool matches = fnmatch(group ? group : patterns, text, FNM_EXTMATCH) == 0;
    free(group);
    return matches;
}
