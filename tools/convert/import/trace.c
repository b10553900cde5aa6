/* The header and the notes of an imported process's trace. */
#include "common/version.h"
#include "tools/base/text.h"
#include "tools/convert/import/import.h"
#include "tools/convert/import/lanes.h"

enum {
    MOST_HOMES = 16,
    LONGEST_FIELD = 255,
};

int64_t import_rank(const struct recording *recording, const struct import_run *run) {
    return recording->rank_plus_one                         ? recording->rank_plus_one - 1
           : run->has_several_files || recording->users > 1 ? run->processes
                                                            : NO_RANK;
}

static void add_text(struct draft *note, const struct text_field *field, const char *text) {
    char *bounded = string_format("%.*s", LONGEST_FIELD, text);
    if (*bounded)
        draft_add_text_field(note, field, bounded);
    free(bounded);
}

static void add_variable(struct draft *note, const char *name, int64_t value) {
    char *text = string_format("%s=%lld", name, (long long)value);
    draft_add_text_field(note, FIELD(variables, env), text);
    free(text);
}

/* No file says whose it is, so every folder that looks like somebody's is given for shared outputs to mask. */
static void add_homes(struct draft *note, const struct recording *recording) {
    static const char *const parents[] = {"/home/", "/Users/", "/users/", "\\Users\\"};
    struct map seen = {0};
    for (size_t i = 0; i < recording->texts.count; i++) {
        for (size_t j = 0; j < COUNT_OF(parents) && seen.count < MOST_HOMES; j++) {
            const char *at = strstr(recording->texts.items[i], parents[j]);
            size_t length = at ? strlen(parents[j]) + strcspn(at + strlen(parents[j]), "/\\ ;(") : 0;
            if (length <= strlen(parents[j]) || map_put(&seen, map_key((struct span){at, length}), note))
                continue;
            char *home = string_format("%.*s", (int)length, at);
            add_text(note, FIELD(process, home), home);
            free(home);
        }
    }
    map_free(&seen, NULL);
}

static void add_contents(struct draft *note, const struct recording *recording,
                         const struct recorded_process *process) {
    bool has_functions = false, has_stacks = false, has_shapes = false;
    for (size_t i = 0; i < process->scopes.count; i++) {
        const struct recorded_scope *scope = &process->scopes.items[i];
        has_functions |= scope->sort == SCOPE_FUNCTION;
        has_stacks |= scope->stack != 0;
        has_shapes |= scope->inputs && recording_text_starts(recording, scope->inputs, "[");
    }
    add_text(note, FIELD(process, places), has_stacks ? "lines" : has_functions ? "functions" : "");
    add_text(note, FIELD(process, lacks), has_stacks || has_functions ? "" : "Python stacks");
    add_text(note, FIELD(process, lacks), has_shapes ? "" : "shapes");
    add_text(note, FIELD(process, lacks), process->work.count ? "" : "device times");
    add_text(note, FIELD(process, lacks), process->calls.count ? "" : "calls");
    add_text(note, FIELD(process, lacks), recording->has_statuses ? "" : "statuses");
    add_text(note, FIELD(process, lacks), "memory, libraries");
}

static void write_identity(struct writer *writer, struct draft *note, const struct recording *recording,
                           const struct recorded_process *process, const struct import_run *run, const char *steps) {
    draft_start_note(note, NOTE(process), FIRST_TICK);
    add_text(note, FIELD(process, run), run->name);
    add_text(note, FIELD(process, host), recording_text(recording, recording->host));
    add_text(note, FIELD(process, program), process->program ? recording_text(recording, process->program) : "program");
    add_text(note, FIELD(process, version), GPUTRACE_VERSION);
    add_text(note, FIELD(process, recorder), recording->recorder);
    add_text(note, FIELD(process, framework), recording->is_of_pytorch ? "PyTorch" : "");
    add_text(note, FIELD(process, steps), steps ? steps : "");
    if (import_rank(recording, run) != NO_RANK)
        add_variable(note, "RANK", import_rank(recording, run));
    if (recording->world_size > 0)
        add_variable(note, "WORLD_SIZE", recording->world_size);
    draft_add_number_field(note, FIELD(process, cut_short), recording->is_cut_short);
    draft_add_number_field(note, FIELD(process, skipped), (int64_t)recording->skipped);
    add_homes(note, recording);
    add_contents(note, recording, process);
    draft_write(note, writer, SLOT_NOTES);
}

static void add_figure(struct draft *note, const struct number_field *field, int64_t figure) {
    if (figure > 0)
        draft_add_number_field(note, field, figure);
}

/* A file lists all the devices of its machine, used or not. */
static void write_devices(struct writer *writer, struct draft *note, const struct recording *recording,
                          const struct recorded_process *process) {
    struct map used = {0};
    for (size_t i = 0; i < process->work.count; i++)
        map_put(&used, process->work.items[i].device_plus_one, note);
    for (size_t i = 0; i < recording->devices.count; i++) {
        const struct recorded_device *device = &recording->devices.items[i];
        if (device->index < 0 || !map_remove(&used, (uint64_t)device->index + 1))
            continue;
        draft_start_note(note, NOTE(device), FIRST_TICK);
        draft_add_number_field(note, FIELD(device, index), device->index);
        add_text(note, FIELD(device, name), recording_text(recording, device->name));
        add_figure(note, FIELD(device, major), device->major);
        if (device->major > 0)
            draft_add_number_field(note, FIELD(device, minor), device->minor);
        add_figure(note, FIELD(device, memory), device->memory);
        add_figure(note, FIELD(device, multiprocessors), device->multiprocessors);
        draft_write(note, writer, SLOT_NOTES);
    }
    map_free(&used, NULL);
}

static void write_facts(struct writer *writer, struct draft *note, const struct recording *recording,
                        const struct recorded_process *process) {
    write_devices(writer, note, recording, process);
    draft_start_note(note, NOTE(timing), FIRST_TICK);
    add_text(note, FIELD(timing, source), process->work.count ? "cupti" : "none");
    add_text(note, FIELD(timing, reason), process->work.count ? "" : "the recording has none");
    draft_write(note, writer, SLOT_NOTES);
    if (recording->driver_version <= 0)
        return;
    draft_start_note(note, NOTE(driver), FIRST_TICK);
    draft_add_number_field(note, FIELD(driver, version), recording->driver_version);
    draft_write(note, writer, SLOT_NOTES);
}

/* The wall clock stands for the monotonic one too, so that the ranks of several files line up. */
struct spooled import_write(struct recording *recording, struct recorded_process *process, struct import_run *run,
                            int descriptor, uint64_t start) {
    struct writer *writer = writer_open(descriptor, start, false);
    struct frames frames = {.recording = recording};
    struct draft note = {0};
    struct arrangement arrangement = arrange(recording, process, &frames);
    write_identity(writer, &note, recording, process, run, arrangement.step_basis);
    write_facts(writer, &note, recording, process);
    uint64_t start_ns = (uint64_t)recording->epoch_ns + (uint64_t)arrangement.start_ns,
             length_ns = (uint64_t)(arrangement.end_ns - arrangement.start_ns);
    struct file_header header = {.pid = process->pid,
                                 .start = {FIRST_TICK, start_ns},
                                 .start_realtime_ns = start_ns,
                                 .latest = {FIRST_TICK + length_ns, start_ns + length_ns},
                                 .bounds = frames.is_full ? BOUND_STACKS : 0,
                                 .ending = ENDING_IMPORTED,
                                 .ending_monotonic_ns = start_ns + length_ns,
                                 .untracked_memory = true,
                                 .quirks = QUIRK_NO_MEMORY_FIGURES};
    frames_write(&frames, writer);
    header.lost_calls = lanes_write(recording, process, &arrangement, writer);
    struct spooled written = {.start = start};
    written.size = writer_close(writer, header, &written.error);
    run->processes++;
    free(arrangement.moments.items);
    draft_free(&note);
    return written;
}
