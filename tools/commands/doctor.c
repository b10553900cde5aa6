#include "tools/base/message.h"
#include "tools/commands/command.h"
#include "tools/diagnose/finding_view.h"
#include "tools/doctor/driver.h"
#include "tools/doctor/frameworks.h"
#include "tools/doctor/verdict.h"

enum {
    LONGEST_OUTCOME = 200
};

static struct {
    const char *python, *only, *folder;
    int64_t limit_ns;
} settings = {.limit_ns = 120 * 1000000000LL};

struct checkup {
    const struct invocation *invocation;
    const struct probe_place *place;
    struct findings findings;
    bool a_framework_works;
};

/* At once, since the next probe may take a while. */
static void print_status(const struct checkup *checkup, enum style style, const char *subject, const char *version,
                         const char *outcome) {
    if (checkup->invocation->json)
        return;
    terminal_line(&checkup->invocation->terminal, style, "%s%s%s %.*s%s", subject, version ? " " : "",
                  version ? version : "", LONGEST_OUTCOME, outcome, strlen(outcome) > LONGEST_OUTCOME ? "..." : "");
    fflush(stdout);
}

static void judge(struct checkup *checkup, const struct probe *probe, const char *subject) {
    struct text outcome = {0};
    probe_add_outcome(&outcome, probe, checkup->place);
    print_status(checkup, probe_succeeded(probe) ? STYLE_GOOD : STYLE_WARNING, subject, probe->version,
                 text_string(&outcome));
    verdict_add(&checkup->findings, checkup->place, probe, subject);
    text_free(&outcome);
}

static void check_framework(struct checkup *checkup, const char *python, const char *module) {
    struct probe probe = framework_probe(checkup->place, python, module);
    judge(checkup, &probe, module);
    checkup->a_framework_works |= probe_succeeded(&probe);
    probe_free(&probe);
}

static void check_python(struct checkup *checkup, const char *python) {
    struct probe listing = framework_probe(checkup->place, python, NULL);
    if (!probe_succeeded(&listing)) {
        judge(checkup, &listing, python);
        probe_free(&listing);
        return;
    }
    char *outcome = string_format("is %s%s", python, *listing.works ? "" : ", which has no framework to check");
    print_status(checkup, STYLE_PLAIN, "Python", listing.version, outcome);
    if (settings.only)
        check_framework(checkup, python, settings.only);
    for (char *rest = listing.works, *module; !settings.only && (module = strtok_r(rest, " ", &rest));)
        check_framework(checkup, python, module);
    free(outcome);
    probe_free(&listing);
}

static void print_findings(const struct invocation *invocation, const struct findings *findings) {
    if (invocation->json) {
        struct json json = {0};
        for (size_t i = 0; i < findings->all.count; i++) {
            finding_write(&json, NULL, findings->all.items[i]);
            json_print_line(&json, stdout);
        }
        json_free(&json);
        return;
    }
    struct text totals = {0};
    terminal_blank(&invocation->terminal);
    findings_print(&invocation->terminal, findings, NULL, SEVERITY_NOTE);
    findings_add_totals(&totals, findings);
    terminal_line(&invocation->terminal, findings->all.count ? STYLE_BOLD : STYLE_GOOD, "%s", text_string(&totals));
    text_free(&totals);
}

static int execute_doctor(const struct invocation *invocation) {
    driver_probe_if_asked();
    if (invocation->selection.path_count)
        fail("doctor takes no script or trace. To check a program: gputrace run -- python train.py");
    if (settings.limit_ns <= 0)
        fail("--timeout needs a time above zero");
    char *python = python_find(settings.python);
    if (!python && (settings.python || settings.only))
        fail("cannot find the program %s", settings.python ? settings.python : "python");
    struct checkup checkup = {.invocation = invocation, .place = probe_place_open(settings.folder, settings.limit_ns)};

    struct probe driver = driver_probe(checkup.place);
    judge(&checkup, &driver, "libcuda");
    probe_free(&driver);
    if (python)
        check_python(&checkup, python);
    else
        print_status(&checkup, STYLE_PLAIN, "Python", NULL, "is not on PATH, so no framework is checked");

    verdict_finish(&checkup.findings, checkup.a_framework_works);
    print_findings(invocation, &checkup.findings);
    int status = findings_count(&checkup.findings, SEVERITY_ERROR) > 0;
    findings_free(&checkup.findings);
    free(python);
    return status;
}

static const struct option options[] = {
    {"python", 0, OPTION_TEXT, &settings.python, "FILE", "the Python to check (default: the one on PATH)"},
    {"only", 0, OPTION_CHOICE, &settings.only, "torch|tensorflow|jax|onnxruntime|cupy", "check this framework alone"},
    {"timeout", 0, OPTION_DURATION, &settings.limit_ns, "TIME", "for each probe (default 120s)"},
    {"dir", 'o', OPTION_TEXT, &settings.folder, "FOLDER", "keep the probes' traces here"},
    {0},
};

const struct command doctor_command = {
    .name = "doctor",
    .summary = "whether this machine and this Python can use a GPU",
    .operands = "",
    .details = "Needs no script. Traces a small probe of the driver, and one of each framework that is installed: "
               "PyTorch, TensorFlow, JAX, onnxruntime and CuPy.\n"
               "The findings and the exit status are those of `gputrace diagnose`.",
    .flags = COMMAND_JSON,
    .options = options,
    .execute = execute_doctor,
};
