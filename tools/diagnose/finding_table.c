#include "tools/diagnose/finding_view.h"
#include "tools/render/table_json.h"
#include "tools/views/layer_view.h"
#include "tools/views/site_view.h"

static void get_kind(struct cell *cell, const void *finding) {
    cell_string(cell, finding_id(finding));
}

static void get_severity(struct cell *cell, const void *finding) {
    cell_string(cell, severity_name(((const struct finding *)finding)->severity));
}

static void get_evidence(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    if (cell->form == FORM_EXPORT) {
        struct text *lines = cell_text(cell);
        for (size_t i = 0; i < finding->evidence.count; i++)
            text_format(lines, "%s\n", finding->evidence.items[i]);
        return;
    }
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < finding->evidence.count; i++)
        json_string(json, NULL, finding->evidence.items[i] + strspn(finding->evidence.items[i], " "));
    json_close(json, ']');
}

static void get_fix(struct cell *cell, const void *finding) {
    finding_add_fix(cell_text(cell), finding);
}

static void get_commands(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < finding->fix.count; i++)
        if (finding->fix.items[i].is_command)
            json_string(json, NULL, finding->fix.items[i].text);
    json_close(json, ']');
}

static void get_pid(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    if (finding->process)
        cell_number(cell, finding->process->pid);
}

static void get_rank(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    if (finding->process)
        cell_number(cell, finding->process->rank);
}

static void get_processes(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    if (finding->process)
        cell_number(cell, (int64_t)finding->process_count);
}

static void get_call(struct cell *cell, const void *row) {
    const struct finding *finding = row;
    if (!finding->call.json)
        return;
    struct json *json = cell_nested(cell);
    json_begin_value(json, NULL);
    text_add(&json->text, finding->call.json);
}

static void get_site(struct cell *cell, const void *finding) {
    cell_site(cell, ((const struct finding *)finding)->site);
}

static const struct column columns[] = {
    {"id", "id", UNIT_TEXT, GET(get_kind), "its kind, as in [Troubleshooting](troubleshooting.md)"},
    {"severity", "severity", UNIT_TEXT, GET(get_severity), "`error`, `warning` or `note`"},
    {"title", "title", UNIT_TEXT, MEMBER(finding, title), "one sentence"},
    {"site", "line", UNIT_NESTED, GET(get_site), "the [line](#sites) to change"},
    {"layer", "layer", UNIT_TEXT, PART(finding, layer, get_layer), "that the line ran in, as in `ops`"},
    {"step", "step", UNIT_ID, MEMBER(finding, step), "where it began"},
    {"saving_ns", "saving", UNIT_DURATION, MEMBER(finding, saving_ns),
     "an estimate of the time that the fix would gain"},
    {"evidence", "evidence", UNIT_LINES, GET(get_evidence), "what shows it; in JSON, a list"},
    {"fix", "fix", UNIT_LINES, GET(get_fix), "advice and commands"},
    {"commands", "commands", UNIT_NESTED, GET(get_commands), "the commands alone, quoted for bash"},
    {"pid", "pid", UNIT_ID, GET(get_pid), "the first process that has it; unknown if it is about the whole run"},
    {"rank", "rank", UNIT_ID, GET(get_rank), "of that process"},
    {"processes", "processes", UNIT_COUNT, GET(get_processes), "how many have it"},
    {"time_ns", "time", UNIT_TIME, MEMBER(finding, time_ns), "when it happened"},
    {"call_id", "call id", UNIT_ID, PART(finding, call.id, get_id), "of the call that shows it"},
    {"call", "call", UNIT_NESTED, GET(get_call), "that call, as in `calls`"},
};

const struct table finding_table = {.name = "findings", .meaning = "A finding, in `diagnose`.", COLUMNS(columns)};

void finding_write(struct json *json, const char *key, const struct finding *finding) {
    row_write(json, key, &finding_table, NULL, finding);
}
