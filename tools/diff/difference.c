#include "tools/diff/difference.h"

#include "common/gpu_library.h"
#include "tools/base/pattern.h"
#include "tools/render/units.h"
#include "tools/views/process_view.h"

/* These differ between any two runs. */
static const char names_of_a_run[] =
    "GPUTRACE_RUN|GPUTRACE_DIR|MASTER_*|TORCHELASTIC_RUN_ID|SLURM_JOB*ID|SLURM_STEP*ID|"
    "PMIX_NAMESPACE|OMPI_MCA_*jobid|*RANK|SLURM_PROCID|SLURM_LOCALID";

bool differences_compare(struct differences *differences, enum topic topic, const char *name, const char *field,
                         const char *good, const char *bad) {
    if (good && bad ? strcmp(good, bad) == 0 : good == bad)
        return false;
    *VECTOR_PUSH(differences->all) = (struct difference){
        .topic = topic,
        .name = string_copy(name),
        .field = field,
        .texts = {good ? string_copy(good) : NULL, bad ? string_copy(bad) : NULL},
    };
    return true;
}

static const struct finding *find_alarm(const struct side *side, enum finding_kind kind) {
    for (size_t i = 0; i < side->findings.all.count; i++)
        if (side->findings.all.items[i]->kind == kind && side->findings.all.items[i]->severity > SEVERITY_NOTE)
            return side->findings.all.items[i];
    return NULL;
}

static void compare_outcomes(struct differences *differences, const struct side *const sides[2]) {
    struct text endings[2] = {0}, commands[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        process_add_ending(&endings[i], side_main(sides[i])->process);
        process_add_command(&commands[i], side_main(sides[i])->process);
    }
    differences_compare(differences, TOPIC_OUTCOME, "process", "command", text_string(&commands[0]),
                        text_string(&commands[1]));
    differences_compare(differences, TOPIC_OUTCOME, "process", "ending", text_string(&endings[0]),
                        text_string(&endings[1]));
    for (size_t i = 0; i < 2; i++) {
        text_free(&endings[i]);
        text_free(&commands[i]);
    }
    for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        const struct finding *good = find_alarm(sides[0], kind), *bad = find_alarm(sides[1], kind);
        if (!good != !bad)
            differences_compare(differences, TOPIC_OUTCOME, finding_id(good ? good : bad), "finding",
                                good ? good->title : NULL, bad ? bad->title : NULL);
    }
}

/* A refusal that healthy programs meet counts only if there is no other. */
static const struct first_failure *first_failure_of_its_own(const struct side *side, const struct side *other) {
    const struct first_failure *found = NULL;
    for (size_t i = 0; i < side->failures.count; i++) {
        const struct first_failure *failure = &side->failures.items[i];
        if (!side_find_failure(other, failure->function, failure->status) &&
            (!found || (found->was_declined && !failure->was_declined)))
            found = failure;
    }
    return found;
}

static void compare_failures(struct differences *differences, const struct side *const sides[2]) {
    const struct first_failure *bad = first_failure_of_its_own(sides[1], sides[0]);
    const struct first_failure *good = first_failure_of_its_own(sides[0], sides[1]);
    if (bad)
        differences_compare(differences, TOPIC_FAILURE, bad->function, "call", NULL, bad->call);
    if (good)
        differences_compare(differences, TOPIC_FAILURE, good->function, "call", good->call, NULL);
}

static void compare_drivers(struct differences *differences, const struct process_analysis *good,
                            const struct process_analysis *bad) {
    differences_compare(differences, TOPIC_DRIVER, "driver", "cuda",
                        good->driver_version > 0 ? unit_cuda_version(good->driver_version).text : NULL,
                        bad->driver_version > 0 ? unit_cuda_version(bad->driver_version).text : NULL);
    differences_compare(differences, TOPIC_DRIVER, "driver", "kernel_module",
                        note_text(good->process->identity, FIELD(process, kernel_driver)),
                        note_text(bad->process->identity, FIELD(process, kernel_driver)));
}

/* NULL if there is no such device. */
static char *describe_device(const struct devices *devices, int index) {
    for (size_t i = 0; i < devices->all.count; i++) {
        const struct device *device = devices->all.items[i];
        if (device->index != index || !device->name)
            continue;
        struct text text = {0};
        text_format(&text, "%s, ", device->name);
        if (device->major >= 0)
            text_format(&text, "compute capability %d.%d, ", (int)device->major, (int)device->minor);
        text_format(&text, "%s, %s", unit_bytes(device->memory).text, device->is_used ? "used" : "not used");
        return text_take(&text);
    }
    return NULL;
}

static int last_index(const struct devices *devices) {
    return devices->all.count ? devices->all.items[devices->all.count - 1]->index : -1;
}

static void compare_devices(struct differences *differences, const struct devices *good, const struct devices *bad) {
    for (int index = 0; index <= last_index(good) || index <= last_index(bad); index++) {
        char *name = string_format("device %d", index), *before = describe_device(good, index),
             *after = describe_device(bad, index);
        differences_compare(differences, TOPIC_DEVICE, name, "description", before, after);
        free(name);
        free(before);
        free(after);
    }
}

/* Libraries are paired without their versions. One that loaded goes before a failure to load it. */
static struct span identity_of(const struct library *library) {
    return gpu_library_stem(library->name).length ? gpu_library_stem(library->name) : span_of(library->name);
}

static const struct library *find_library(const struct libraries *libraries, struct span identity) {
    const struct library *found = NULL;
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        if (span_equals(identity_of(library), identity) && (!found || (found->failed && !library->failed)))
            found = library;
    }
    return found;
}

static const char *state_of(const struct library *library) {
    return !library ? NULL : library->failed ? library->error : or_unknown(library->path);
}

static void compare_library(struct differences *differences, const struct library *good, const struct library *bad) {
    struct span identity = identity_of(good ? good : bad);
    char *name = string_format("%.*s", (int)identity.length, identity.text);
    if (!good || !bad || good->failed || bad->failed) {
        differences_compare(differences, TOPIC_LIBRARY, name, "load", state_of(good), state_of(bad));
    } else {
        bool differs = differences_compare(differences, TOPIC_LIBRARY, name, "version", library_version(good),
                                           library_version(bad));
        if (good->built_for_cuda && bad->built_for_cuda)
            differs |= differences_compare(differences, TOPIC_LIBRARY, name, "built_for_cuda",
                                           unit_cuda_version(span_number(span_of(good->built_for_cuda))).text,
                                           unit_cuda_version(span_number(span_of(bad->built_for_cuda))).text);
        differences_compare(differences, TOPIC_LIBRARY, name, "path", good->path, bad->path);
        if (!differs)
            differences_compare(differences, TOPIC_LIBRARY, name, "build_id", good->build_id, bad->build_id);
    }
    free(name);
}

static void compare_libraries(struct differences *differences, const struct libraries *good,
                              const struct libraries *bad) {
    for (size_t i = 0; i < good->all.count; i++)
        if (find_library(good, identity_of(good->all.items[i])) == good->all.items[i])
            compare_library(differences, good->all.items[i], find_library(bad, identity_of(good->all.items[i])));
    for (size_t i = 0; i < bad->all.count; i++)
        if (find_library(bad, identity_of(bad->all.items[i])) == bad->all.items[i] &&
            !find_library(good, identity_of(bad->all.items[i])))
            compare_library(differences, NULL, bad->all.items[i]);
}

static const char *find_variable(const struct side *side, const char *name) {
    for (size_t i = 0; i < side->environment.count; i++) {
        struct span value = span_of(side->environment.items[i]);
        if (span_is(span_cut(&value, '='), name))
            return value.text;
    }
    return NULL;
}

static void compare_environments(struct differences *differences, const struct side *const sides[2]) {
    for (size_t which = 0; which < 2; which++) {
        for (size_t i = 0; i < sides[which]->environment.count; i++) {
            const char *entry = sides[which]->environment.items[i];
            char *name = string_format("%.*s", (int)strcspn(entry, "="), entry);
            if (!name_matches(name, names_of_a_run) && !(which && find_variable(sides[0], name)))
                differences_compare(differences, TOPIC_ENVIRONMENT, name, "value", find_variable(sides[0], name),
                                    find_variable(sides[1], name));
            free(name);
        }
    }
}

void differences_find(struct differences *differences, const struct side *good, const struct side *bad) {
    const struct side *const sides[2] = {good, bad};
    *differences = (struct differences){0};
    differences_add_steps(differences, good, bad);
    compare_outcomes(differences, sides);
    compare_failures(differences, sides);
    compare_drivers(differences, side_main(good), side_main(bad));
    compare_devices(differences, &side_main(good)->devices, &side_main(bad)->devices);
    compare_libraries(differences, &good->analysis.libraries, &bad->analysis.libraries);
    compare_environments(differences, sides);
    differences_add_ops(differences, &good->analysis.ops, &bad->analysis.ops);
}

void differences_free(struct differences *differences) {
    for (size_t i = 0; i < differences->all.count; i++) {
        free(differences->all.items[i].name);
        free(differences->all.items[i].texts[0]);
        free(differences->all.items[i].texts[1]);
    }
    free(differences->all.items);
}
