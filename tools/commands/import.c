#include "tools/convert/import/import.h"

#include "common/gpu_library.h"
#include "tools/base/message.h"
#include "tools/base/shell_words.h"
#include "tools/commands/command.h"
#include "tools/render/output_file.h"
#include "tools/render/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *output;

/* The same files give the same run, so importing them again replaces their traces. */
static char *name_run(const struct selection *files) {
    uint64_t key = 0;
    for (size_t i = 0; i < files->path_count; i++) {
        struct stat status = {0};
        stat(files->paths[i], &status);
        key += map_key(span_of(path_base(files->paths[i]))) * (2 * (uint64_t)status.st_size + 1) +
               (uint64_t)status.st_mtime;
    }
    return string_format("imported-%08x", (unsigned)(key ^ key >> 32));
}

static void make_folder(char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        fail("cannot make the folder %s: %s", path, strerror(errno));
}

static void write_trace(const char *folder, struct recording *recording, struct recorded_process *process,
                        struct import_run *run) {
    char *path = string_format("%s/%s.%lld" TRACE_SUFFIX, folder, run->name, (long long)run->processes);
    int descriptor = open(output_begin_trace(path), O_WRONLY | O_CLOEXEC);
    int error = descriptor < 0 ? errno : import_write(recording, process, run, descriptor, 0).error;
    if (error || close(descriptor) != 0)
        fail("cannot write %s: %s", path, strerror(error ? error : errno));
    output_commit();
    free(path);
}

/* A folder stands for its newest run, and a recording may be older than what is there. */
static void print_next_step(const struct terminal *terminal, const char *folder, const char *name) {
    struct runs runs;
    char *word = shell_quote(folder),
         *problem = runs_find(&runs, &(struct selection){.paths = (char **)&folder, .path_count = 1, .is_quiet = true});
    bool is_newest = !problem && runs.items[0]->name && !strcmp(runs.items[0]->name, name);
    terminal_line(terminal, STYLE_PLAIN, "Next: gputrace diagnose %s%s%s%s", word, is_newest ? "" : "/",
                  is_newest ? "" : name, is_newest ? "" : ".*");
    runs_free(&runs);
    free(problem);
    free(word);
}

static int import(const struct invocation *invocation) {
    const struct selection *files = &invocation->selection;
    if (!files->path_count)
        fail("name the files to import: gputrace import -o FOLDER FILE...");
    char *folder = string_copy(output ? output : default_trace_folder()), *name = name_run(files);
    struct import_run run = {.name = name, .has_several_files = files->path_count > 1};
    for (size_t i = 0; i < files->path_count; i++) {
        struct recording recording = {0};
        char *problem = import_read(&recording, files->paths[i]);
        if (problem)
            fail("%s", problem);
        make_folder(folder);
        for (size_t j = 0; j < recording.users; j++)
            write_trace(folder, &recording, recording.processes.items[j], &run);
        terminal_line(&invocation->terminal, STYLE_PLAIN, "%s: %s events of %s%s.", files->paths[i],
                      unit_count((int64_t)recording.records).text, recording.recorder,
                      recording.is_cut_short ? ", and then it is cut short" : "");
        recording_free(&recording);
    }
    struct terminal unwrapped = terminal_unwrapped(&invocation->terminal);
    print_next_step(&unwrapped, folder, name);
    free(folder);
    free(name);
    return 0;
}

static const struct option options[] = {
    {"output", 'o', OPTION_TEXT, &output, "FOLDER", "where the traces go (default $GPUTRACE_DIR or ./gputrace-out)"},
    {0},
};

const struct command import_command = {
    .name = "import",
    .summary = "make traces of what torch.profiler or Nsight Systems recorded",
    .operands = "FILE...",
    .details =
        "Takes torch.profiler's JSON and the SQLite files of `nsys export --type sqlite`, plain or gzipped. Several "
        "files are the ranks of one run.\n"
        "Every command that reads a trace takes such a file as it is. Importing a large one first saves reading "
        "it again for each command.",
    .options = options,
    .execute = import,
};
