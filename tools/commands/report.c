#include "tools/base/message.h"
#include "tools/base/progress.h"
#include "tools/commands/command.h"
#include "tools/render/output_file.h"
#include "tools/report/data.h"
#include "tools/report/page.h"
#include "tools/views/process_view.h"

static const char *output = "report.html";

static int execute_report(const struct invocation *invocation) {
    struct runs runs;
    struct json data = {0};
    command_find_runs(&runs, &invocation->selection);
    if (runs.count > 1)
        fail("a report is about one run, and these traces are of %zu: name a folder, or the files of one", runs.count);
    stretch_apply(&invocation->stretch, runs.items[0]);
    FILE *file = output_open(output);
    progress_start(run_file_bytes(runs.items[0]));
    report_data_write(&data, runs.items[0]);
    progress_start(0);
    page_write(file, text_span(&data.text), runs.items[0]);
    output_close(file);
    run_warn_of_caveats(runs.items[0]);
    if (strcmp(output, "-") != 0)
        warn("wrote %s: open it in a browser", output);
    json_free(&data);
    runs_free(&runs);
    return 0;
}

static const struct option options[] = {
    {"output", 'o', OPTION_TEXT, &output, "FILE", "where to write (default report.html)"},
    {0},
};

const struct command report_command = {
    .name = "report",
    .summary = "one web page about a run, to read or to attach to a bug report",
    .operands = "[TRACE...]",
    .details = "Writes one HTML file with the findings, the crash, a timeline, memory, operations, kernels and "
               "libraries. It needs no network, and stays under 5 MB.\n"
               "Home folders appear as ~ and host names as HOST. The command and other paths stay.",
    .flags = COMMAND_SELECTS | COMMAND_WINDOWS,
    .options = options,
    .execute = execute_report,
};
