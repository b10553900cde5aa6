#include "shim/process/process.h"

#include "common/gpu_library.h"
#include "common/secrets.h"
#include "common/version.h"
#include "shim/arch/arch.h"
#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/base/settings.h"
#include "shim/process/host_memory.h"
#include "shim/store/location.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    LONGEST_COMMAND_LINE = 32 << 10,
    LONGEST_VARIABLE = 8 << 10,
    START_TIME_FIELD = 22
};

struct process_facts process_facts;

static const char relevant_variables[] =
    "CUDA* CUDNN_* CUBLAS* CUPTI_* NCCL_* NVIDIA_* NVTX_* GPUTRACE_* "
    "PYTORCH_*CONF PYTORCH_*CUDA* PYTORCH_NVML_* TORCH_CU* TORCH_NCCL_* TORCH_ALLOW_* TORCH_BLAS_* "
    "TF_CUDA* TF_CUDNN_* TF_GPU_* TF_FORCE_* TF_XLA_FLAGS TF_DETERMINISTIC_OPS XLA_* JAX_PLATFORM* CUPY_* "
    "LD_LIBRARY_PATH LD_PRELOAD PATH PYTHONPATH CONDA_PREFIX VIRTUAL_ENV "
    "RANK LOCAL_RANK GROUP_RANK WORLD_SIZE LOCAL_WORLD_SIZE MASTER_ADDR MASTER_PORT TORCHELASTIC_RUN_ID "
    "TORCHELASTIC_RESTART_COUNT SLURM_JOB_ID SLURM_JOBID SLURM_STEP_ID SLURM_STEPID SLURM_PROCID SLURM_LOCALID "
    "SLURM_NTASKS SLURM_STEP_NUM_TASKS SLURM_RESTART_COUNT SLURM_*_GPUS OMPI_COMM_WORLD_* OMPI_MCA_ess_base_jobid "
    "PMIX_NAMESPACE PMIX_RANK PMI_RANK PMI_SIZE";

const char *process_name(void) {
    return process_facts.program ? path_base(process_facts.program) : program_invocation_short_name;
}

static void add_to_text(void *text, struct span more) {
    text_add(text, more);
}

static bool exists(struct span path) {
    struct text copy = text_open(PATH_CAPACITY);
    struct stat status;
    text_add(&copy, path);
    bool found = path_status(copy.bytes, &status, 0);
    text_close(&copy);
    return found;
}

#define MASKED_INTO(text) (&(struct secrets_output){add_to_text, text, exists})

void process_add_environment(struct note *note) {
    for (char **entry = environ; entry && *entry; entry++) {
        struct span value = {*entry, strnlen(*entry, LONGEST_VARIABLE)}, name = span_cut(&value, '=');
        if (!globs_match(relevant_variables, ' ', name))
            continue;
        text_format(note_begin_field(note, FIELD(variables, env)), "%.*s=", SPAN_ARGUMENTS(name));
        secrets_add_variable(MASKED_INTO(&note->body), name, value);
        note_end_field(note);
    }
}

void process_add_prose(struct text *text, struct span message) {
    secrets_add_prose(MASKED_INTO(text), message);
}

void process_add_message(struct text *text, struct span message) {
    secrets_add_message(MASKED_INTO(text), message);
}

static void add_command_line(struct note *note, struct text *scratch) {
    text_truncate(scratch, 0);
    file_read("/proc/self/cmdline", scratch);
    struct command_line line = {0};
    for (struct span rest = {scratch->bytes, scratch->length}; rest.length;) {
        secrets_add_argument(MASKED_INTO(note_begin_field(note, FIELD(process, arg))), span_cut(&rest, '\0'), &line);
        note_end_field(note);
    }
}

static struct span content_of(const char *path, struct text *scratch) {
    text_truncate(scratch, 0);
    file_read(path, scratch);
    return span_of(scratch->bytes);
}

static void add_link(struct note *note, const struct text_field *field, const char *path, struct text *scratch) {
    text_truncate(scratch, 0);
    if (link_read(path, scratch))
        note_text(note, field, scratch->bytes);
}

/* The kernel gives other paths without their links, and the reader must know the home folder in those too. */
static void add_home(struct note *note, struct text *scratch) {
    const char *home = environment_get("HOME");
    if (!home)
        return;
    note_text(note, FIELD(process, home), home);
    text_truncate(scratch, 0);
    path_resolve(home, scratch);
    if (strcmp(scratch->bytes, home) != 0)
        note_text(note, FIELD(process, real_home), scratch->bytes);
}

static void add_identity(struct note *note, struct text *scratch) {
    struct span boot = content_of("/proc/sys/kernel/random/boot_id", scratch);
    boot = span_cut(&boot, '\n');
    if (boot.length)
        note_format(note, FIELD(process, boot_id), "%.*s", SPAN_ARGUMENTS(boot));

    struct stat pids;
    if (path_status("/proc/self/ns/pid", &pids, 0))
        note_number(note, FIELD(process, pid_namespace), pids.st_ino);

    /* The second field is the program's name in brackets, which may hold anything. */
    const char *after_name = strrchr(content_of("/proc/self/stat", scratch).text, ')');
    if (!after_name)
        return;
    struct span fields = span_of(after_name);
    for (int field = 2; field < START_TIME_FIELD; field++)
        span_cut(&fields, ' ');
    note_number(note, FIELD(process, start_time), span_number(fields));
}

static void add_kernel_driver(struct note *note, struct text *scratch) {
    struct span file = content_of("/proc/driver/nvidia/version", scratch), line = span_cut(&file, '\n');
    while (line.length) {
        struct span word = span_cut(&line, ' ');
        if (glob_matches(span_of("[0-9][0-9][0-9]*.[0-9]*"), word)) {
            note_format(note, FIELD(process, kernel_driver), "%.*s", SPAN_ARGUMENTS(word));
            return;
        }
    }
}

static bool add_host_gpu(const char *path, void *note) {
    struct text scratch = text_open(PATH_CAPACITY);
    struct span file = content_of(path, &scratch), model = span_cut(&file, '\n'), folder = path_folder(path);
    const char *pci = (const char *)memrchr(folder.text, '/', folder.length) + 1;
    if (span_is(span_cut(&model, ':'), "Model")) {
        size_t blanks = strspn(model.text, " \t");
        note_format(note, FIELD(process, host_gpu), "%.*s %.*s", (int)(folder.text + folder.length - pci), pci,
                    (int)(model.length - blanks), model.text + blanks);
    }
    text_close(&scratch);
    return true;
}

void process_write_note(void) {
    struct note note = note_begin(NOTE(process));
    struct text scratch = text_open(LONGEST_COMMAND_LINE);
    struct utsname system = {0};
    uname(&system);
    note_number(&note, FIELD(process, ppid), getppid());
    note_text(&note, FIELD(process, host), system.nodename);
    note_text(&note, FIELD(process, machine), ARCH_NAME);
    note_text(&note, FIELD(process, version), GPUTRACE_VERSION);
    note_text(&note, FIELD(process, run), settings.run);
    note_number(&note, FIELD(process, max_size), settings.max_size);
    if (settings.include || settings.exclude)
        note_number(&note, FIELD(process, filtered), 1);
    if (settings.include)
        note_text(&note, FIELD(process, include), settings.include);
    if (settings.exclude)
        note_text(&note, FIELD(process, exclude), settings.exclude);
    if (location_is_locked())
        note_number(&note, FIELD(process, locked), 1);
    if (process_facts.forked)
        note_number(&note, FIELD(process, forked), 1);
    if (process_facts.parent_initialised)
        note_number(&note, FIELD(process, parent_initialised), 1);
    add_home(&note, &scratch);
    if (process_facts.program) {
        note_text(&note, FIELD(process, program), process_facts.program);
        note_text(&note, FIELD(process, arg), process_facts.program);
    } else {
        add_link(&note, FIELD(process, program), "/proc/self/exe", &scratch);
        add_command_line(&note, &scratch);
    }
    add_link(&note, FIELD(process, cwd), "/proc/self/cwd", &scratch);
    add_identity(&note, &scratch);
    add_kernel_driver(&note, &scratch);
    paths_matching("/proc/driver/nvidia/gpus/*/information", add_host_gpu, &note);
    host_memory_start(&note);
    process_add_environment(&note);
    text_close(&scratch);
    note_write(&note, true);
    note_discard(&note);
}
