#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/diagnose/all_clear.h"
#include "tools/diagnose/diagnosis.h"
#include "tools/diagnose/finding_view.h"
#include "tools/views/process_view.h"

static bool markdown;

static void print_json(const struct findings *findings) {
    struct json json = {0};
    for (size_t i = 0; i < findings->all.count; i++) {
        finding_write(&json, NULL, findings->all.items[i]);
        json_print_line(&json, stdout);
    }
    json_free(&json);
}

static void print_text(const struct terminal *terminal, const struct findings *findings,
                       const struct analysis *analysis) {
    const struct run *run = analysis->run;
    struct text totals = {0};
    findings_print(terminal, findings, run, SEVERITY_NOTE);
    findings_add_totals(&totals, findings);
    all_clear_add_text(&totals, findings, analysis);
    terminal_line(terminal, findings->all.count ? STYLE_BOLD : STYLE_GOOD, "%s", text_string(&totals));
    if (!findings_count(findings, SEVERITY_ERROR))
        run_print_unknown_endings(terminal, run);
    text_free(&totals);
}

static int show_diagnosis(const struct invocation *invocation, const struct run *run) {
    if (markdown && invocation->json)
        fail("--markdown and --json cannot be combined");
    struct analysis analysis;
    struct findings findings = diagnose_run(&analysis, run);
    progress_clear();
    if (invocation->json)
        print_json(&findings);
    else if (markdown)
        findings_print_markdown(stdout, &findings, &analysis);
    else
        print_text(&invocation->terminal, &findings, &analysis);
    int status = findings_count(&findings, SEVERITY_ERROR) > 0;
    findings_free(&findings);
    analysis_free(&analysis);
    return status;
}

static const struct option options[] = {
    {"markdown", 0, OPTION_FLAG, &markdown, NULL, "a whole bug report, with the home folder and the host name masked"},
    {0},
};

const struct command diagnose_command = {
    .name = "diagnose",
    .summary = "what went wrong, and how to fix it",
    .operands = "[TRACE...]",
    .details =
        "Lists findings, causes first. Each says what happened, shows the evidence from the trace, and gives a fix.\n"
        "An error made the run fail or kept it off the GPU, a warning is a real risk or waste, and a note is "
        "advice. The exit status is 1 if there is an error.",
    .flags = COMMAND_JSON | COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .show = show_diagnosis,
};
