#include "tools/analysis/timing.h"

enum {
    MAX_CHOICES = 16,
    LONGEST_REASON = 200
};

const char *source_name(enum activity_source source) {
    static const char *const names[] = {"none", "cupti", "event", "sampled"};
    return names[source];
}

static enum activity_source source_named(const char *name) {
    for (enum activity_source source = SOURCE_CUPTI; name && source <= SOURCE_ESTIMATE; source++)
        if (strcmp(name, source_name(source)) == 0)
            return source;
    return SOURCE_NONE;
}

static void add_choice(struct timing *timing, const struct note *note, bool is_change, int64_t time_ns) {
    enum activity_source source = source_named(note_text(note, FIELD(timing, source)));
    const char *reason = note_text(note, FIELD(timing, reason));
    bool has_windows = note_number(note, FIELD(timing, windows), 0);
    reason = has_windows ? "CUPTI times only short windows" : reason;
    for (size_t i = 0; i < timing->choices.count; i++) {
        struct timing_choice *choice = &timing->choices.items[i];
        if (choice->source == source && choice->is_change == is_change &&
            strncmp(choice->reason ? choice->reason : "", reason ? reason : "", LONGEST_REASON) == 0) {
            choice->processes++;
            return;
        }
    }
    if (timing->choices.count < MAX_CHOICES)
        *VECTOR_PUSH(timing->choices) = (struct timing_choice){
            source, reason ? string_format("%.*s", LONGEST_REASON, reason) : NULL, has_windows, is_change, time_ns, 1};
}

void timing_add_process(struct timing *timing, const struct process *process) {
    const struct note *note;
    for (size_t at = 0, count = 0; (note = catalog_next(&process->catalog, NOTE(timing), &at)); count++)
        add_choice(timing, note, count > 0, process_time(process, note->ticks));
    timing->lost += process->file.header.lost_activities;
}

void timing_free(struct timing *timing) {
    for (size_t i = 0; i < timing->choices.count; i++)
        free(timing->choices.items[i].reason);
    free(timing->choices.items);
}
