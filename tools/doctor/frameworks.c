#include "tools/doctor/frameworks.h"

#include "tools/base/alloc.h"
#include "tools/base/message.h"
#include "tools/launch/preload.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__asm__(".pushsection .rodata\nprobe_script:\n.incbin \"tools/doctor/probe.py\"\n.byte 0\n.popsection");
extern const char probe_script[] __attribute__((visibility("hidden")));

static char *find_executable(const char *name) {
    char *path = find_program(name);
    if (path && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

/* python3 first: every environment has it, and an old system's `python` is Python 2. */
char *python_find(const char *name) {
    char *python = find_executable(name ? name : "python3");
    return python || name ? python : find_executable("python");
}

/* From a file in the private folder, so that nothing in the current folder is imported in a framework's place. */
struct probe framework_probe(const struct probe_place *place, const char *python, const char *module) {
    char *script = string_format("%s/probe.py", place->scratch);
    FILE *file = fopen(script, "we");
    if (!file || fputs(probe_script, file) < 0 || fclose(file) != 0)
        fail("cannot write %s: %s", script, strerror(errno));
    struct probe probe = probe_run(place, (char *[]){(char *)python, script, place->report, (char *)module, NULL});
    free(script);
    return probe;
}
