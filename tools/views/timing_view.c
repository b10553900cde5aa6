#include "tools/views/timing_view.h"

#include "tools/render/units.h"

void get_source(struct cell *cell, const void *source) {
    cell_string(cell, source_name(*(const enum activity_source *)source));
}

void cell_show_device_time(struct cell *cell, int64_t ns, enum activity_source source) {
    if (ns >= 0)
        text_format(cell_text(cell), "%s%s", source_mark(source), unit_duration(ns).text);
}

static void choice_add_text(struct text *text, const struct timing_choice *choice, bool is_alone) {
    static const char *const from_start[] = {"Device time is unknown", "Device times come from CUPTI",
                                             "Device times come from CUDA events",
                                             "Device times are sampled with CUDA events"};
    static const char *const later[] = {"Device timing stopped", "CUPTI took over", "CUDA events took over",
                                        "Sampled timing took over"};
    text_add(text, choice->has_windows ? "CUPTI went over to short windows"
                                       : (choice->is_change ? later : from_start)[choice->source]);
    if (choice->is_change)
        text_format(text, " at %s s", unit_time(choice->time_ns).text);
    if (!is_alone)
        text_format(text, " in %s process%s", unit_count((int64_t)choice->processes).text,
                    choice->processes == 1 ? "" : "es");
    bool has_reason = choice->reason && !choice->has_windows;
    text_format(text, "%s%s.", has_reason ? ": " : "", has_reason ? choice->reason : "");
}

void timing_sentences(const struct timing *timing, void (*take)(void *context, const char *sentence), void *context) {
    struct text text = {0};
    uint64_t processes = 0;
    bool has_events = false, has_estimates = false;
    for (size_t i = 0; i < timing->choices.count; i++)
        processes += timing->choices.items[i].is_change ? 0 : timing->choices.items[i].processes;
    for (size_t i = 0; i < timing->choices.count; i++, text.length = 0) {
        const struct timing_choice *choice = &timing->choices.items[i];
        has_events |= choice->source >= SOURCE_EVENT && !choice->has_windows;
        has_estimates |= choice->source == SOURCE_ESTIMATE;
        choice_add_text(&text, choice, choice->processes == processes);
        take(context, text_string(&text));
    }
    if (has_estimates)
        take(context,
             "A sampled time (~) is an estimate from other calls of the same line and shape. Counts are exact.");
    if (has_events)
        take(context, "A time from events may be off by a few microseconds.");
    if (!timing->choices.count)
        take(context, "Device time is unknown: no work went to an initialised driver outside a capture.");
    text_free(&text);
}

static void print_sentence(void *terminal, const char *sentence) {
    terminal_line(terminal, STYLE_DIM, "%s", sentence);
}

void timing_print(const struct terminal *terminal, const struct timing *timing) {
    timing_sentences(timing, print_sentence, (void *)terminal);
}

void timing_write(struct json *json, const char *key, const struct timing *timing) {
    json_open(json, key, '{');
    json_open(json, "sources", '[');
    for (size_t i = 0; i < timing->choices.count; i++) {
        const struct timing_choice *choice = &timing->choices.items[i];
        json_open(json, NULL, '{');
        json_string(json, "source", source_name(choice->source));
        json_string(json, "reason", choice->reason);
        json_integer(json, "since_ns", choice->time_ns);
        json_unsigned(json, "processes", choice->processes);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_unsigned(json, "lost", timing->lost);
    json_close(json, '}');
}
