#include "tools/doctor/verdict.h"

#include "tools/diagnose/diagnosis.h"
#include "tools/launch/ending.h"
#include "tools/render/units.h"
#include "tools/trace/find.h"

#include <sys/wait.h>

void probe_add_outcome(struct text *text, const struct probe *probe, const struct probe_place *place) {
    if (probe->timed_out)
        text_format(text, "did not finish in %s", unit_duration(place->limit_ns).text);
    else if (WIFSIGNALED(probe->child.status))
        text_format(text, "died of %s", unit_signal(WTERMSIG(probe->child.status)).text);
    else if (probe->works)
        text_format(text, "works: %s", probe->works);
    else if (probe->cpu_only)
        text_add(text, "is built without CUDA");
    else if (probe->failed)
        text_format(text, "fails: %s", probe->failed);
    else
        text_format(text, "exited with status %d%s%s", WEXITSTATUS(probe->child.status), probe->last_output ? ": " : "",
                    probe->last_output ? probe->last_output : "");
}

/* A probe is too small to have a speed, and its own line says how it ended. */
static bool is_relevant(const struct finding *finding) {
    return finding->kind != FINDING_GPU_UNUSED && finding->kind != FINDING_KILLED &&
           (finding_can_block_gpu(finding) || finding->severity == SEVERITY_ERROR);
}

/* Each probe is a run of its own, since the rules excuse a process that fails beside one that has a GPU. */
static struct findings diagnose_probe(const struct probe_place *place, const struct probe *probe) {
    char *folder = (char *)place->traces;
    struct selection selection = {.paths = &folder, .path_count = 1, .is_quiet = true, .name = probe->run_name};
    struct findings findings = {0};
    struct runs runs;
    free(runs_find(&runs, &selection));
    if (runs.count) {
        struct analysis analysis;
        ending_stamp(runs.items[0], &probe->child);
        findings = diagnose_run(&analysis, runs.items[0]);
        analysis_free(&analysis);
    }
    for (size_t i = 0; i < findings.all.count; i++)
        findings.all.items[i]->process = NULL;
    runs_free(&runs);
    return findings;
}

static struct finding *find_same(const struct findings *findings, const struct finding *finding) {
    for (size_t i = 0; i < findings->all.count; i++)
        if (strcmp(findings->all.items[i]->title, finding->title) == 0)
            return findings->all.items[i];
    return NULL;
}

/* Returns whether one of them is an error. What it leaves in `own` is the caller's to free. */
static bool take_findings(struct findings *findings, struct findings *own, const char *outcome) {
    bool has_error = false;
    size_t left = 0;
    for (size_t i = 0; i < own->all.count; i++) {
        struct finding *finding = own->all.items[i], *same = find_same(findings, finding);
        if (same || !is_relevant(finding))
            own->all.items[left++] = finding;
        else
            same = *VECTOR_PUSH(findings->all) = finding;
        if (!same)
            continue;
        same->severity = finding->severity > same->severity ? finding->severity : same->severity;
        finding_evidence(same, "%s", outcome);
        has_error |= finding->severity == SEVERITY_ERROR;
    }
    own->all.count = left;
    return has_error;
}

static void report_cpu_only(struct findings *findings, const struct probe *probe, const char *subject) {
    struct finding *finding = findings_add(findings, FINDING_CPU_ONLY_BUILD, SEVERITY_ERROR, NULL);
    finding_title(finding, "The installed %s is built without CUDA, so it cannot use an NVIDIA GPU.", subject);
    finding_evidence(finding, "Its version is %s.", probe->version ? probe->version : "unknown");
    finding_advice(finding, "Install a build for CUDA. With pip:");
    finding_command(finding, "%s", probe->cpu_only);
}

static void report_failure(struct findings *findings, const struct probe *probe, const char *subject,
                           const char *outcome) {
    struct finding *finding = findings_add(findings, FINDING_PROBE_FAILED, SEVERITY_ERROR, NULL);
    finding_title(finding, "The probe of %s did not %s, and no cause was found in its GPU calls.", subject,
                  probe->timed_out ? "finish" : "succeed");
    finding_evidence(finding, "%s", outcome);
    if (probe->last_output && (probe->failed || WIFSIGNALED(probe->child.status)))
        finding_evidence(finding, "The last that it printed: %s", probe->last_output);
    finding_advice(finding, probe->timed_out
                                ? "Try again with a longer --timeout: a first start can be slow."
                                : "Go by that message. If it names a module or a file, install the package again.");
}

void verdict_add(struct findings *findings, const struct probe_place *place, const struct probe *probe,
                 const char *subject) {
    struct findings own = diagnose_probe(place, probe);
    struct text outcome = {0};
    text_format(&outcome, "The probe of %s ", subject);
    probe_add_outcome(&outcome, probe, place);
    bool is_explained = take_findings(findings, &own, text_string(&outcome));
    findings_free(&own);
    if (probe->cpu_only)
        report_cpu_only(findings, probe, subject);
    else if (!probe_succeeded(probe) && !is_explained)
        report_failure(findings, probe, subject, text_string(&outcome));
    text_free(&outcome);
}

static int compare_findings(const void *left, const void *right) {
    const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;
    if (a->severity != b->severity)
        return COMPARE(b->severity, a->severity);
    return a->kind != b->kind ? COMPARE(a->kind, b->kind) : strcmp(a->title, b->title);
}

/* Not findings_finish, which keeps only the first few of a kind. */
void verdict_finish(struct findings *findings, bool a_framework_works) {
    /* Beside one that works, a build for the CPU is usually there on purpose. */
    for (size_t i = 0; a_framework_works && i < findings->all.count; i++)
        if (findings->all.items[i]->kind == FINDING_CPU_ONLY_BUILD)
            findings->all.items[i]->severity = SEVERITY_WARNING;
    VECTOR_SORT(findings->all, compare_findings);
}
