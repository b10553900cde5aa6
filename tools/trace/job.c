#include "tools/trace/job.h"

#include <limits.h>
#include <string.h>

/* Innermost launcher first: srun may start mpirun or torchrun. */
static const char *const rank_variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
static const char *const name_variables[] = {"TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
                                             "OMPI_MCA_orte_ess_jobid"};

static int first_number(const struct note *identity, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *text = note_variable(identity, names[i]);
        char *end;
        long number = text && *text ? strtol(text, &end, 10) : -1;
        if (number >= 0 && number < INT_MAX && !*end)
            return (int)number;
    }
    return -1;
}

int job_rank(const struct note *identity) {
    return first_number(identity, rank_variables, COUNT_OF(rank_variables));
}

static bool is_real_id(const char *id) {
    return id && *id && strcmp(id, "none") != 0 && strcmp(id, "default") != 0;
}

char *job_name(const struct note *identity, bool *weak) {
    *weak = false;
    if (job_rank(identity) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(name_variables); i++) {
        const char *id = note_variable(identity, name_variables[i]);
        if (is_real_id(id))
            return string_format("%s %s", i == 0 ? "torchrun" : "MPI", id);
    }
    const char *job = note_variable(identity, "SLURM_JOB_ID"), *step = note_variable(identity, "SLURM_STEP_ID");
    if (is_real_id(job))
        return string_format("Slurm %s%s%s", job, step ? "." : "", step ? step : "");
    const char *address = note_variable(identity, "MASTER_ADDR"), *port = note_variable(identity, "MASTER_PORT");
    *weak = true;
    return address && port ? string_format("torch.distributed %s:%s", address, port) : NULL;
}
