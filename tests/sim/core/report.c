/* The JSON report that each process leaves in GPUSIM_REPORT_DIR, and the violations in it. */
#include "core/sim.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic sections[4])(FILE *);
static _Atomic size_t section_count;
static struct {
    const char *rule, *function;
} violations[100];
static size_t violation_count;

void sim_violation(const char *rule) {
    LOCKED(&lock);
    if (violation_count == COUNT_OF(violations))
        return;
    const char *function = sim_thread.function ? sim_thread.function : "";
    violations[violation_count].rule = rule;
    violations[violation_count++].function = function;
    /* A process that ends with _exit or a signal leaves no report. */
    fprintf(stderr, "gpusim: violation: %s in %s\n", rule, function);
}

void sim_add_report_section(void (*section)(FILE *)) {
    sections[section_count++] = section;
}

void sim_write_string(FILE *file, const char *text) {
    fputc('"', file);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(file, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    fputc('"', file);
}

static void write_violations(FILE *file) {
    LOCKED(&lock);
    fputs("\"violations\": [", file);
    for (size_t i = 0; i < violation_count; i++)
        fprintf(file, "%s{\"rule\": \"%s\", \"function\": \"%s\"}", i ? ", " : "", violations[i].rule,
                violations[i].function);
    fputs("]", file);
}

/* Every stand-in depends on this library, so its destructor runs after theirs and their users'. */
__attribute__((destructor)) void sim_write_report(void) {
    const char *folder = getenv("GPUSIM_REPORT_DIR");
    if (!folder || !*folder)
        return;
    char draft[PATH_MAX], path[PATH_MAX];
    snprintf(draft, sizeof draft, "%s/%d.draft", folder, gettid());
    snprintf(path, sizeof path, "%s/%d.json", folder, getpid());
    mkdir(folder, 0777);
    FILE *file = fopen(draft, "we");
    if (!file)
        return;
    fprintf(file, "{\"pid\": %d,\n", getpid());
    sim_report_calls(file);
    for (size_t i = 0; i < section_count; i++)
        if (sections[i])
            sections[i](file);
    write_violations(file);
    fputs("}\n", file);
    if (fclose(file) == 0)
        rename(draft, path);
}

static void forget_parents_violations(void) {
    pthread_mutex_init(&lock, NULL);
    violation_count = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parents_violations);
}
