#include "tools/diff/difference_view.h"

#include "tools/render/units.h"

enum {
    SHORT_ENOUGH_FOR_ONE_LINE = 60
};

static const struct {
    const char *id, *heading, *absent;
} topics[] = {
    [TOPIC_STEP] = {"step", "The median step", "unknown"},
    [TOPIC_PART] = {"part", "The parts of the mean step", "none"},
    [TOPIC_CAUSE] = {"cause", "What explains it, by operation and by line, with times for one step", "none"},
    [TOPIC_OUTCOME] = {"outcome", "Outcome", "none"},
    [TOPIC_FAILURE] = {"failure", "The first call that fails in only one run", "no such failure"},
    [TOPIC_DRIVER] = {"driver", "Driver", "unknown"},
    [TOPIC_DEVICE] = {"device", "Devices", "not seen"},
    [TOPIC_LIBRARY] = {"library", "Libraries", "none"},
    [TOPIC_ENVIRONMENT] = {"environment", "Environment", "(unset)"},
    [TOPIC_OP] = {"op", "Operations, with times for one call", "none"},
};

static char *value_text(const struct difference *difference, size_t side) {
    const char *text = difference->texts[side];
    if (difference->measure == MEASURE_NONE)
        return string_copy(!text ? topics[difference->topic].absent : *text ? text : "(empty)");
    return string_format(
        "%s%s", difference->is_estimate ? "~" : "",
        (difference->measure == MEASURE_BYTES ? unit_bytes : unit_duration)(difference->numbers[side]).text);
}

static void print_difference(const struct terminal *terminal, const struct difference *difference) {
    char *good = value_text(difference, 0), *bad = value_text(difference, 1), *label = string_copy(difference->field);
    for (char *at = label; (at = strchr(at, '_'));)
        *at = ' ';
    if (strlen(good) + strlen(bad) <= SHORT_ENOUGH_FOR_ONE_LINE) {
        terminal_line(terminal, STYLE_PLAIN, "    %s: %s → %s", label, good, bad);
    } else {
        terminal_line(terminal, STYLE_PLAIN, "    %s, good: %s", label, good);
        terminal_line(terminal, STYLE_PLAIN, "    %s, bad:  %s", label, bad);
    }
    free(good);
    free(bad);
    free(label);
}

static void print_step_time(const struct terminal *terminal, const struct differences *differences) {
    int64_t good_ns = differences->step_ns[0], bad_ns = differences->step_ns[1];
    if (differences->all.count && differences->all.items->topic == TOPIC_STEP)
        terminal_line(terminal, STYLE_BOLD, "A step went from %s to %s: %.2f times as long.",
                      unit_duration(good_ns).text, unit_duration(bad_ns).text, (double)bad_ns / (double)good_ns);
    else
        terminal_line(terminal, STYLE_BOLD, "A step takes about as long: %s, then %s.", unit_duration(good_ns).text,
                      unit_duration(bad_ns).text);
}

void differences_print(const struct terminal *terminal, const struct differences *differences, size_t limit) {
    size_t ops = 0, count = differences->all.count;
    if (differences->step_ns[0])
        print_step_time(terminal, differences);
    if (count && !differences->step_ns[0])
        terminal_line(terminal, STYLE_BOLD, "%zu difference%s, each from the good run to the bad.", count,
                      plural(count));
    else if (!count)
        terminal_line(terminal, STYLE_GOOD,
                      "The two runs do not differ in outcome, machine, libraries, environment or operations.");
    for (size_t i = 0; i < count; i++) {
        const struct difference *difference = &differences->all.items[i];
        bool is_new_topic = !i || difference[-1].topic != difference->topic;
        bool is_new_name = is_new_topic || strcmp(difference[-1].name, difference->name) != 0;
        ops += difference->topic == TOPIC_OP && is_new_name;
        if (ops > limit)
            continue;
        if (is_new_topic)
            terminal_heading(terminal, topics[difference->topic].heading);
        if (is_new_name && difference->topic != TOPIC_DRIVER && difference->topic != TOPIC_STEP)
            terminal_line(terminal, STYLE_PLAIN, "  %s", difference->name);
        print_difference(terminal, difference);
    }
    if (ops > limit)
        terminal_line(terminal, STYLE_DIM, "  and %zu more (--top 0 shows all)", ops - limit);
}

void difference_write(struct json *json, const struct difference *difference) {
    static const char *const keys[] = {"good", "bad"};
    json_open(json, NULL, '{');
    json_string(json, "kind", topics[difference->topic].id);
    json_string(json, "name", difference->name);
    json_string(json, "field", difference->field);
    for (size_t side = 0; side < 2; side++) {
        if (difference->measure == MEASURE_NONE)
            json_string(json, keys[side], difference->texts[side]);
        else
            json_optional(json, keys[side], difference->numbers[side]);
    }
    if (difference->is_estimate)
        json_bool(json, "estimate", true);
    json_close(json, '}');
}
