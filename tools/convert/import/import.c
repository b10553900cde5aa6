#include "tools/convert/import/import.h"

#include "tools/base/pattern.h"
#include "tools/base/progress.h"
#include "tools/base/shell_words.h"
#include "tools/convert/import/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPENING = 512,
    TAR_MAGIC_OFFSET = 257,
    GZIP_BUFFER = 256 << 10,
};

enum format {
    FORMAT_UNKNOWN,
    FORMAT_EMPTY,
    FORMAT_TRACE,
    FORMAT_JSON,
    FORMAT_SQLITE,
    FORMAT_NSIGHT_REPORT,
    FORMAT_COMPUTE_REPORT,
    FORMAT_XPLANE,
    FORMAT_ARCHIVE,
};

/* Leaves the file at its first byte, or after a byte order mark. */
static enum format format_of(gzFile file, const char *path) {
    char bytes[OPENING + 1] = "";
    int size = gzread(file, bytes, OPENING);
    struct span start = {bytes, size > 0 ? (size_t)size : 0};
    size_t mark = span_starts(start, "\xef\xbb\xbf") ? 3 : 0;
    char first = bytes[mark + strspn(bytes + mark, " \t\r\n")];
    gzrewind(file);
    gzseek(file, (off_t)mark, SEEK_SET);
    return !start.length                                                                    ? FORMAT_EMPTY
           : span_starts(start, TRACE_MAGIC)                                                ? FORMAT_TRACE
           : span_starts(start, "SQLite format 3")                                          ? FORMAT_SQLITE
           : !strncmp(bytes + TAR_MAGIC_OFFSET, "ustar", 5) || span_starts(start, "PK\3\4") ? FORMAT_ARCHIVE
           : name_matches(path, "*.@(nsys-rep|qdrep|qdstrm)?(.gz)") ||
                   span_starts(start, "NVIDIA Tegra Profiler Report")
               ? FORMAT_NSIGHT_REPORT
           : name_matches(path, "*.ncu-rep")   ? FORMAT_COMPUTE_REPORT
           : name_matches(path, "*.xplane.pb") ? FORMAT_XPLANE
           : first == '{' || first == '['      ? FORMAT_JSON
                                               : FORMAT_UNKNOWN;
}

/* NULL, with errno set, unless it is a regular file that can be read. The descriptor is closed with it. */
static gzFile open_file(const char *path, int *descriptor, struct stat *status) {
    if ((*descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) < 0)
        return NULL;
    gzFile file = fstat(*descriptor, status) == 0 && S_ISREG(status->st_mode) ? gzdopen(*descriptor, "rb") : NULL;
    if (file) {
        gzbuffer(file, GZIP_BUFFER);
        return file;
    }
    close(*descriptor);
    errno = 0;
    return NULL;
}

static void refuse(struct recording *recording, enum format format, const char *path) {
    static const char *const reasons[] = {
        [FORMAT_UNKNOWN] = "is neither torch.profiler's JSON nor an SQLite export of Nsight Systems",
        [FORMAT_EMPTY] = "is empty",
        [FORMAT_TRACE] = "is a gputrace trace already, which every command reads as it is",
        [FORMAT_COMPUTE_REPORT] = "is a report of Nsight Compute, which has no timeline: record with `nsys profile`",
        [FORMAT_XPLANE] = "is from the profiler of TensorFlow or JAX, which cannot be imported: use `gputrace run`",
        [FORMAT_ARCHIVE] = "is an archive: unpack it, and name the files in it",
    };
    char *word = shell_quote(path);
    if (format == FORMAT_NSIGHT_REPORT)
        recording_refuse(recording,
                         "is in Nsight Systems' own format. Make an SQLite file of it, and read that: "
                         "nsys export --type sqlite %s",
                         word);
    else
        recording_refuse(recording, "%s", reasons[format]);
    free(word);
}

/* Nsight Systems also lists launchers and workers, and a profiler may have been told to leave the GPU out. */
static void keep_users_of_a_gpu(struct recording *recording) {
    struct recorded_process **all = recording->processes.items;
    for (size_t i = 0; i < recording->processes.count; i++) {
        struct recorded_process *process = all[i];
        if (process->calls.count || process->work.count) {
            all[i] = all[recording->users];
            all[recording->users++] = process;
        }
    }
    if (!recording->users)
        recording_refuse(recording, recording->is_cut_short
                                        ? "is cut short before its first CUDA call or kernel"
                                        : "has no CUDA call or kernel: record with activities=[ProfilerActivity.CPU, "
                                          "ProfilerActivity.CUDA], in a job that uses a GPU");
}

char *import_read(struct recording *recording, const char *path) {
    int descriptor;
    struct stat status;
    gzFile file = open_file(path, &descriptor, &status);
    if (!file)
        return errno ? string_format("%s cannot be read: %s", path, strerror(errno))
                     : string_format("%s is not a regular file: name the recordings themselves", path);
    enum format format = format_of(file, path);
    progress_start((uint64_t)status.st_size);
    if (format == FORMAT_JSON)
        torch_json_read(recording, file);
    else if (format == FORMAT_SQLITE)
        nsight_read(recording, descriptor, !gzdirect(file));
    else
        refuse(recording, format, path);
    progress_start(0);
    gzclose(file);
    keep_users_of_a_gpu(recording);
    return recording->problem ? string_format("%s %s", path, recording->problem) : NULL;
}

static bool recognises(const char *path) {
    int descriptor;
    struct stat status;
    gzFile file = open_file(path, &descriptor, &status);
    enum format format = file ? format_of(file, path) : FORMAT_UNKNOWN;
    if (file)
        gzclose(file);
    return format > FORMAT_TRACE;
}

struct spooling {
    struct recording recording;
    struct import_run run;
    size_t next;
};

static struct spooled write_next(void *context, int descriptor, uint64_t start) {
    struct spooling *spooling = context;
    return import_write(&spooling->recording, spooling->recording.processes.items[spooling->next++], &spooling->run,
                        descriptor, start);
}

static char *add_processes(struct process_list *processes, const char *path, bool is_one_of_several) {
    struct spooling spooling = {.run = {"imported", is_one_of_several, (int64_t)processes->count}};
    char *problem = import_read(&spooling.recording, path);
    while (!problem && spooling.next < spooling.recording.users) {
        struct spooled bytes = spool_fill(write_next, &spooling);
        if (bytes.error)
            problem = string_format("%s cannot be imported into %s (TMPDIR): %s", path, spool_folder(),
                                    strerror(bytes.error));
        else
            *VECTOR_PUSH(*processes) = process_open_spooled(path, bytes);
    }
    recording_free(&spooling.recording);
    return problem;
}

const struct importer other_profilers = {recognises, add_processes};
