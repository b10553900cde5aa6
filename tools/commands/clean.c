#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/render/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEDGER_DIGITS = 16
};

static int64_t keep = 3;
static bool dry_run;
static const char *ranks;

struct cleaning {
    size_t files, runs, newest, unfinished;
    uint64_t bytes;
    bool failed;
};

/* One on another machine that recorded no ending may be running, and one that has recorded it may still be exiting. */
static bool has_finished(const struct run *run) {
    for (size_t i = 0; i < run->all.count; i++) {
        const struct process *process = run->all.items[i];
        enum process_state state = process_find_state(process);
        if (state == PROCESS_RUNNING || state == PROCESS_UNKNOWN || trace_file_lock(&process->file) == LOCK_HELD)
            return false;
    }
    return true;
}

/* A link, or a copy under another suffix, is something that a person chose to keep. */
static bool is_ours(const struct process *process) {
    const char *suffix = strrchr(process->file.path, '.');
    struct stat status;
    return suffix && strcmp(suffix, TRACE_SUFFIX) == 0 && !process->file.damage.header &&
           lstat(process->file.path, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

static bool has_files_of_ours(const struct run *run) {
    for (size_t i = 0; i < run->processes.count; i++)
        if (is_ours(run->processes.items[i]))
            return true;
    return false;
}

static void remove_run(struct cleaning *cleaning, const struct terminal *terminal, const struct run *run) {
    size_t before = cleaning->files;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct trace_file *file = &run->processes.items[i]->file;
        if (!is_ours(run->processes.items[i]))
            continue;
        if (dry_run) {
            terminal_line(terminal, STYLE_PLAIN, "%s", file->path);
        } else if (unlink(file->path) != 0) {
            warn("cannot remove %s: %s", file->path, strerror(errno));
            cleaning->failed = true;
            continue;
        }
        cleaning->files++;
        cleaning->bytes += file->size;
    }
    cleaning->runs += cleaning->files > before;
}

static bool is_at_rest(const char *folder) {
    struct runs runs;
    char *path = string_copy(folder);
    free(runs_find(
        &runs,
        &(struct selection){.paths = &path, .path_count = 1, .all_runs = true, .with_copies = true, .is_quiet = true}));
    bool at_rest = true;
    for (size_t i = 0; i < runs.count; i++)
        at_rest = at_rest && has_finished(runs.items[i]);
    runs_free(&runs);
    free(path);
    return at_rest;
}

/* The processes of a run count their use of disk in a hidden file, such as .0123456789abcdef.size. */
static bool is_ledger_name(const char *name) {
    return name[0] == '.' && strspn(name + 1, "0123456789abcdef") == LEDGER_DIGITS &&
           strcmp(name + 1 + LEDGER_DIGITS, ".size") == 0;
}

static void remove_ledgers(const char *folder) {
    DIR *listing = dry_run || !is_at_rest(folder) ? NULL : opendir(folder);
    if (!listing)
        return;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_ledger_name(entry->d_name) &&
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
            status.st_uid == geteuid())
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

static void print_outcome(const struct terminal *terminal, const struct cleaning *cleaning) {
    if (cleaning->files)
        terminal_line(terminal, STYLE_PLAIN, "%s %zu trace%s of %zu run%s, %s.", dry_run ? "Would remove" : "Removed",
                      cleaning->files, plural(cleaning->files), cleaning->runs, plural(cleaning->runs),
                      unit_bytes((int64_t)cleaning->bytes).text);
    else
        terminal_line(terminal, STYLE_PLAIN, "Nothing was removed.");
    if (cleaning->newest)
        terminal_line(terminal, STYLE_PLAIN, "Kept the newest %zu finished run%s (--keep sets how many).",
                      cleaning->newest, plural(cleaning->newest));
    if (cleaning->unfinished)
        terminal_line(terminal, STYLE_PLAIN, "Kept %zu run%s that may still be going on.", cleaning->unfinished,
                      plural(cleaning->unfinished));
}

static bool are_all_folders(const struct selection *selection) {
    struct stat status;
    for (size_t i = 0; i < selection->path_count; i++)
        if (stat(selection->paths[i], &status) != 0 || !S_ISDIR(status.st_mode))
            return false;
    return true;
}

static int execute_clean(const struct invocation *invocation) {
    struct selection selection = invocation->selection;
    struct cleaning cleaning = {0};
    struct runs runs;
    selection.all_runs = selection.with_copies = true;
    selection.ranks = ranks;
    /* One file does not tell whether the rest of its run has finished. */
    if (!are_all_folders(&selection))
        fail("clean takes folders that exist, and no files");
    char *problem = runs_find(&runs, &selection);
    if (problem)
        warn("%s", problem);
    free(problem);
    for (size_t i = runs.count; i-- > 0;) {
        if (!has_files_of_ours(runs.items[i]))
            continue;
        if (!has_finished(runs.items[i]))
            cleaning.unfinished++;
        else if (cleaning.newest < (uint64_t)keep)
            cleaning.newest++;
        else
            remove_run(&cleaning, &invocation->terminal, runs.items[i]);
    }
    if (!selection.path_count)
        remove_ledgers(default_trace_folder());
    for (size_t i = 0; i < selection.path_count; i++)
        remove_ledgers(selection.paths[i]);
    print_outcome(&invocation->terminal, &cleaning);
    runs_free(&runs);
    return cleaning.failed ? EXIT_TROUBLE : 0;
}

static const struct option options[] = {
    {"keep", 'k', OPTION_NUMBER, &keep, "N", "how many of the newest finished runs to keep (default 3)"},
    {"dry-run", 'n', OPTION_FLAG, &dry_run, NULL, "list the files, and remove none"},
    {"rank", 0, OPTION_NUMBERS, &ranks, "LIST", "remove only the traces of these ranks, such as 1-1023"},
    {0},
};

const struct command clean_command = {
    .name = "clean",
    .summary = "remove the traces of finished runs, all but the newest few",
    .operands = "[FOLDER...]",
    .details = "Removes your own trace files, of runs whose processes have all ended. It leaves every other file, "
               "links, and runs with a process on another machine that recorded no ending.",
    .options = options,
    .execute = execute_clean,
};
