#include "tools/diagnose/finding.h"

#include "tools/render/units.h"

enum {
    MAX_LINES = 80,
    MAX_LINES_OF_A_REASON = 8,
    MAX_OF_A_KIND = 3,
};

static const struct {
    const char *id;
    bool can_block_gpu;
} kinds[] = {
#define KIND(name, id, blocks_gpu) {id, blocks_gpu},
#include "tools/diagnose/kinds.def"
#undef KIND
};

const char *finding_id(const struct finding *finding) {
    return kinds[finding->kind].id;
}

bool finding_can_block_gpu(const struct finding *finding) {
    return kinds[finding->kind].can_block_gpu;
}

const char *severity_name(enum severity severity) {
    return severity == SEVERITY_ERROR ? "error" : severity == SEVERITY_WARNING ? "warning" : "note";
}

bool findings_blame_a_failure(const struct findings *findings) {
    for (size_t i = 0; i < findings->all.count; i++)
        if (findings->all.items[i]->severity > SEVERITY_NOTE && findings->all.items[i]->cites_failure)
            return true;
    return false;
}

size_t findings_count(const struct findings *findings, enum severity severity) {
    size_t count = 0;
    for (size_t i = 0; i < findings->all.count; i++)
        count += findings->all.items[i]->severity == severity && !findings->all.items[i]->is_withdrawn;
    return count;
}

struct finding *findings_add(struct findings *findings, enum finding_kind kind, enum severity severity,
                             const struct process *process) {
    struct finding *finding = *VECTOR_PUSH(findings->all) = allocate(sizeof *finding);
    *finding = (struct finding){.kind = kind,
                                .severity = severity,
                                .process = process,
                                .process_count = process != NULL,
                                .time_ns = -1,
                                .step = -1,
                                .saving_ns = -1};
    return finding;
}

#define TAKE_FORMATTED(line, format)                \
    do {                                            \
        struct text text = {0};                     \
        va_list arguments;                          \
        va_start(arguments, format);                \
        text_format_list(&text, format, arguments); \
        va_end(arguments);                          \
        (line) = text_take(&text);                  \
    } while (0)

void finding_title(struct finding *finding, const char *format, ...) {
    char *old = finding->title;
    TAKE_FORMATTED(finding->title, format);
    free(old);
}

void finding_evidence(struct finding *finding, const char *format, ...) {
    char *line;
    TAKE_FORMATTED(line, format);
    bool is_wanted = finding->evidence.count < MAX_LINES;
    for (size_t i = 0; is_wanted && i < finding->evidence.count; i++)
        is_wanted = strcmp(finding->evidence.items[i], line) != 0;
    if (is_wanted)
        *VECTOR_PUSH(finding->evidence) = line;
    else
        free(line);
}

void finding_opening(struct finding *finding, const char *format, ...) {
    char *line;
    TAKE_FORMATTED(line, format);
    (void)VECTOR_PUSH(finding->evidence);
    for (size_t i = finding->evidence.count - 1; i > 0; i--)
        finding->evidence.items[i] = finding->evidence.items[i - 1];
    finding->evidence.items[0] = line;
}

void finding_drop_fix(struct finding *finding) {
    while (finding->fix.count)
        free(finding->fix.items[--finding->fix.count].text);
}

static void add_step(struct finding *finding, char *line, bool is_command) {
    bool is_wanted = finding->fix.count < MAX_LINES;
    for (size_t i = 0; is_wanted && i < finding->fix.count; i++)
        is_wanted = strcmp(finding->fix.items[i].text, line) != 0;
    if (is_wanted)
        *VECTOR_PUSH(finding->fix) = (struct fix_step){line, is_command};
    else
        free(line);
}

void finding_advice(struct finding *finding, const char *format, ...) {
    char *line;
    TAKE_FORMATTED(line, format);
    add_step(finding, line, false);
}

void finding_command(struct finding *finding, const char *format, ...) {
    char *line;
    TAKE_FORMATTED(line, format);
    add_step(finding, line, true);
}

void finding_quote(struct finding *finding, const struct quoted_call *call) {
    if (!finding->site)
        finding->site = call->site;
    if (!finding->layer && finding->site == call->site && !finding->call.text)
        finding->layer = call->layer;
    finding->cites_failure |= call->failed;
    if (!call->text)
        return;
    finding_evidence(finding, "Call %s, at %.3f s: %s", unit_id(call->id).text, (double)call->start_ns / 1e9,
                     call->text);
    struct span reason = span_of(call->reason ? call->reason : "");
    for (int count = 0; reason.length && count < MAX_LINES_OF_A_REASON; count++) {
        struct span line = span_cut(&reason, '\n');
        finding_evidence(finding, "  the library says: %.*s", (int)line.length, line.text);
    }
    if (finding->call.text)
        return;
    finding->time_ns = call->start_ns;
    finding->call = *call;
    finding->call.reason = NULL;
    finding->call.text = string_copy(call->text);
    finding->call.json = string_copy(call->json);
}

static void finding_free(struct finding *finding) {
    for (size_t i = 0; i < finding->evidence.count; i++)
        free(finding->evidence.items[i]);
    for (size_t i = 0; i < finding->fix.count; i++)
        free(finding->fix.items[i].text);
    quoted_call_free(&finding->call);
    free(finding->evidence.items);
    free(finding->fix.items);
    free(finding->title);
    free(finding);
}

static bool is_about_speed(const struct finding *finding) {
    return finding->kind >= FINDING_STRAGGLER;
}

/* A straggler or a slowdown comes before what explains it, which saves about as much. */
static int64_t weight_of(const struct finding *finding) {
    return finding->saving_ns * (finding->kind == FINDING_STRAGGLER ? 3 : finding->kind == FINDING_SLOWDOWN ? 2 : 1);
}

static int compare_findings(const void *left, const void *right) {
    const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;
    if (a->severity != b->severity)
        return COMPARE(b->severity, a->severity);
    if (is_about_speed(a) && is_about_speed(b) && weight_of(a) != weight_of(b))
        return COMPARE(weight_of(b), weight_of(a));
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : strcmp(a->title, b->title);
}

/* The one among the first `count` that says the same, or that stands in once its kind has been listed enough. */
static struct finding *find_twin(const struct findings *findings, size_t count, const struct finding *finding) {
    size_t of_its_kind = 0;
    for (size_t i = 0; i < count; i++) {
        struct finding *kept = findings->all.items[i];
        if (kept->kind == finding->kind &&
            (strcmp(kept->title, finding->title) == 0 || kept->saving_ns >= 0 || ++of_its_kind == MAX_OF_A_KIND))
            return kept;
    }
    return NULL;
}

void findings_finish(struct findings *findings) {
    size_t kept = 0;
    VECTOR_SORT(findings->all, compare_findings);
    for (size_t i = 0; i < findings->all.count; i++) {
        struct finding *finding = findings->all.items[i];
        struct finding *twin = finding->is_withdrawn ? NULL : find_twin(findings, kept, finding);
        if (twin && twin->process != finding->process)
            twin->process_count += finding->process_count;
        if (twin || finding->is_withdrawn)
            finding_free(finding);
        else
            findings->all.items[kept++] = finding;
    }
    findings->all.count = kept;
}

void findings_free(struct findings *findings) {
    for (size_t i = 0; i < findings->all.count; i++)
        finding_free(findings->all.items[i]);
    free(findings->all.items);
    *findings = (struct findings){0};
}
