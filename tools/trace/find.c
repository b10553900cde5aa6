#include "tools/trace/find.h"

#include "tools/base/message.h"
#include "tools/base/shell_words.h"
#include "tools/trace/copies.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

enum {
    MAX_WARNINGS = 3,
    MAX_DIGITS = 18
};

const char *default_trace_folder(void) {
    const char *folder = getenv("GPUTRACE_DIR");
    static char *expanded;
    free(expanded);
    return expanded = shell_expand_home(folder && *folder ? folder : "gputrace-out");
}

/* Gives what follows the number at the start, or NULL if there is none. */
static const char *skip_number(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits && digits <= MAX_DIGITS ? text + digits : NULL;
}

bool number_list_is_valid(const char *list) {
    const char *rest = skip_number(list);
    if (rest && *rest == '-')
        rest = skip_number(rest + 1);
    return rest && (!*rest || (*rest == ',' && number_list_is_valid(rest + 1)));
}

bool number_list_has(const char *list, int64_t number) {
    for (struct span rest = span_of(list); rest.length;) {
        struct span last = span_cut(&rest, ','), first = span_cut(&last, '-');
        if (number >= span_number(first) && number <= span_number(last.length ? last : first))
            return true;
    }
    return false;
}

static char *add_file(struct process_list *processes, const char *path) {
    char *reason;
    struct process *process = process_open(path, &reason);
    if (process) {
        *VECTOR_PUSH(*processes) = process;
        return NULL;
    }
    char *problem = string_format("%s %s", path, reason);
    free(reason);
    return problem;
}

static int is_trace_name(const struct dirent *entry) {
    return fnmatch("*" TRACE_SUFFIX "?(.gz)", entry->d_name, FNM_EXTMATCH) == 0;
}

static char *list_folder(struct process_list *processes, const char *folder, bool quiet) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_trace_name, alphasort);
    if (count < 0)
        return string_format("%s cannot be read: %s", folder, strerror(errno));
    VECTOR(char *) problems = {0};
    for (int i = 0; i < count; i++) {
        char *path = string_format("%s/%s", folder, entries[i]->d_name), *problem = add_file(processes, path);
        if (problem)
            *VECTOR_PUSH(problems) = problem;
        free(path);
        free(entries[i]);
    }
    free(entries);
    char *result = NULL;
    if (!processes->count)
        result = problems.count ? string_copy(problems.items[0])
                                : string_format("%s holds no traces (*" TRACE_SUFFIX ")", folder);
    for (size_t i = 0; i < problems.count; i++) {
        if (!result && !quiet && i < MAX_WARNINGS)
            warn("skipped: %s", problems.items[i]);
        free(problems.items[i]);
    }
    if (!result && !quiet && problems.count > MAX_WARNINGS)
        warn("skipped %zu more unreadable files", problems.count - MAX_WARNINGS);
    free(problems.items);
    return result;
}

static bool has_run_name(const struct process *process, const char *name) {
    const char *own = note_text(process->identity, FIELD(process, run));
    return own && strcmp(own, name) == 0;
}

/* Adds the processes of the folder's chosen runs. They are grouped again later, with those of the other paths. */
static char *add_folder(struct process_list *chosen, const char *folder, const struct selection *selection) {
    struct process_list processes = {0};
    char *problem = list_folder(&processes, folder, selection->is_quiet);
    struct runs runs;
    if (!selection->with_copies)
        processes_drop_copies(&processes);
    runs_group(&runs, &processes);
    for (size_t i = 0; i < runs.count; i++) {
        struct process_list *all = &runs.items[i]->all;
        while (all->count) {
            struct process *process = all->items[--all->count];
            if (selection->name ? has_run_name(process, selection->name) : selection->all_runs || i + 1 == runs.count)
                *VECTOR_PUSH(*chosen) = process;
            else
                process_close(process);
        }
    }
    runs_free(&runs);
    return problem;
}

static const struct importer *importer;

void runs_import_with(const struct importer *chosen) {
    importer = chosen;
}

static char *add_path(struct process_list *chosen, const char *path, const struct selection *selection) {
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? add_folder(chosen, path, selection)
               : importer && !selection->with_copies && importer->recognises(path)
                   ? importer->add(chosen, path, selection->path_count > 1)
                   : add_file(chosen, path);
    if (errno != ENOENT)
        return string_format("%s cannot be read: %s", path, strerror(errno));
    return string_format("%s does not exist%s", path,
                         selection->path_count ? "" : ": record a trace with `gputrace run -- COMMAND`, or name one");
}

static void choose_ranks(struct runs *runs, const char *ranks) {
    size_t kept_runs = 0;
    for (size_t i = 0; i < runs->count; i++) {
        struct run *run = runs->items[i];
        run->processes.count = 0;
        for (size_t j = 0; j < run->all.count; j++)
            if (number_list_has(ranks, run->all.items[j]->rank))
                run->processes.items[run->processes.count++] = run->all.items[j];
        if (run->processes.count)
            runs->items[kept_runs++] = run;
        else
            run_free(run);
    }
    runs->count = kept_runs;
}

char *runs_find(struct runs *runs, const struct selection *selection) {
    struct process_list chosen = {0};
    char *problem = selection->path_count ? NULL : add_path(&chosen, default_trace_folder(), selection);
    for (size_t i = 0; !problem && i < selection->path_count; i++)
        problem = add_path(&chosen, selection->paths[i], selection);
    if (!selection->with_copies)
        processes_drop_copies(&chosen);
    runs_group(runs, &chosen);
    if (!problem && !runs->count)
        problem = string_copy("the run left no trace");
    if (!problem && selection->ranks) {
        choose_ranks(runs, selection->ranks);
        if (!runs->count)
            problem = string_format("no traced process has rank %s", selection->ranks);
    }
    if (problem)
        runs_free(runs);
    return problem;
}
