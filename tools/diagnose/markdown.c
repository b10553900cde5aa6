/* The bug report. Whatever comes from the trace is either escaped or inside an indented code block. */
#include "common/version.h"
#include "tools/diagnose/all_clear.h"
#include "tools/diagnose/finding_view.h"
#include "tools/diagnose/masking.h"
#include "tools/diagnose/versions.h"
#include "tools/render/alike.h"
#include "tools/views/process_table.h"
#include "tools/views/process_view.h"

enum {
    MAX_PROCESSES = 8,
    MAX_ROWS = 60,
};

struct page {
    FILE *file;
    struct masks masks;
};

/* Masked, and safe on a terminal. To be freed. */
static char *publishable(struct page *page, const char *format, va_list arguments) {
    struct text raw = {0}, masked = {0};
    text_format_list(&raw, format, arguments);
    masks_apply(&page->masks, &masked, text_string(&raw));
    raw.length = 0;
    text_add_escaped(&raw, text_span(&masked));
    text_free(&masked);
    return text_take(&raw);
}

FORMAT_AT(2) static void code_line(struct page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = publishable(page, format, arguments);
    va_end(arguments);
    fprintf(page->file, "    %s\n", line);
    free(line);
}

/* `lead` is markup, and the rest is text. */
FORMAT_AT(3) static void paragraph(struct page *page, const char *lead, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = publishable(page, format, arguments);
    va_end(arguments);
    fprintf(page->file, "\n%s", lead);
    for (const char *at = line; *at; at++)
        fprintf(page->file, "%s%c", strchr("\\`*_[]<>&|~#@$!", *at) || strncmp(at, "://", 3) == 0 ? "\\" : "", *at);
    fputs("\n", page->file);
    free(line);
}

static void open_block(struct page *page, const char *caption) {
    fprintf(page->file, "\n%s\n\n", caption);
}

static void print_finding(struct page *page, const struct finding *finding, const struct run *run) {
    struct text processes = {0};
    fprintf(page->file, "\n### %s: `%s`\n", severity_name(finding->severity), finding_id(finding));
    paragraph(page, "**Cause:** ", "%s", finding->title);
    if (finding->site)
        paragraph(page, "**At:** ", "%s", finding->site->label);
    open_block(page, "**Evidence:**");
    finding_add_processes(&processes, finding, run);
    if (processes.length)
        code_line(page, "In %s", text_string(&processes));
    for (size_t i = 0; i < finding->evidence.count; i++)
        code_line(page, "%s", finding->evidence.items[i]);
    for (size_t i = 0; i < finding->fix.count; i++) {
        const struct fix_step *step = &finding->fix.items[i];
        if (step->is_command && (!i || !step[-1].is_command))
            fputs("\n", page->file);
        if (step->is_command)
            code_line(page, "%s", step->text);
        else
            paragraph(page, i ? "" : "**Fix:** ", "%s", step->text);
    }
    text_free(&processes);
}

static void print_processes(struct page *page, const struct analysis *analysis) {
    struct alike alike = {0};
    struct text text = {0};
    for (size_t i = 0; i < analysis->processes.count; i++, text.length = 0) {
        const struct process_analysis *result = &analysis->processes.items[i];
        process_add_ending(&text, result->process);
        alike_add(&alike, result->process->rank, process_ended_badly(result->process));
        alike_add_fact(&alike, text_span(&text));
        alike_add_figure(&alike, UNIT_COUNT, (double)result->counts.calls);
        alike_add_figure(&alike, UNIT_COUNT, (double)result->counts.errors);
    }
    alike_finish(&alike, MAX_PROCESSES);
    open_block(page, "## Processes");
    for (size_t i = 0; i < alike.groups.count; i++, text.length = 0) {
        const struct process_analysis *result = &analysis->processes.items[alike.groups.items[i].shown->index];
        alike_add_lead(&text, &alike.groups.items[i]);
        process_add_command(&text, result->process);
        if (result->process->rank != NO_RANK)
            text_format(&text, " (rank %d)", result->process->rank);
        text_add(&text, ": ");
        process_add_ending(&text, result->process);
        code_line(page, "%s; %s, %s GPU calls, %s failed", text_string(&text),
                  unit_duration(result->process->end_ns - result->process->start_ns).text,
                  unit_count((int64_t)result->counts.calls).text, unit_count((int64_t)result->counts.errors).text);
    }
    if (alike.rest.members.count) {
        alike_add_rest(&text, &alike);
        code_line(page, "%s", text_string(&text));
    }
    text_free(&text);
    alike_free(&alike);
}

static void print_machine(struct page *page, const struct process_analysis *result) {
    const struct note *identity = result->process->identity;
    open_block(page, "## Machine");
    code_line(page, "processor: %s", or_unknown(note_text(identity, FIELD(process, machine))));
    code_line(page, "NVIDIA kernel module: %s", or_unknown(note_text(identity, FIELD(process, kernel_driver))));
    code_line(page, "driver's CUDA version: %s", unit_cuda_version(result->driver_version).text);
    for (size_t i = 0; i < result->devices.all.count && i < MAX_ROWS; i++) {
        const struct device *device = result->devices.all.items[i];
        if (device->name && device->major >= 0)
            code_line(page, "device %d: %s, compute capability %d.%d, %s, peak use %s", device->index, device->name,
                      (int)device->major, (int)device->minor, unit_bytes(device->memory).text,
                      unit_bytes(device->usage.peak_bytes).text);
    }
    open_block(page, "## Environment");
    for (const char *entry = NULL; (entry = note_next(identity, FIELD(variables, env), entry));)
        if (!span_starts(span_of(entry), "GPUTRACE_RUN="))
            code_line(page, "%s", entry);
}

static void print_libraries(struct page *page, const struct libraries *libraries) {
    open_block(page, "## Libraries");
    for (size_t i = 0, rows = 0; i < libraries->all.count && rows < MAX_ROWS; i++) {
        const struct library *library = libraries->all.items[i];
        rows += !library->superseded;
        if (!library->failed)
            code_line(page, "%s %s %s", library->name, or_unknown(library_version(library)), or_unknown(library->path));
        else if (!library->superseded)
            code_line(page, "%s failed: %s", library->name, library->error);
    }
}

static void print_caveat(void *page, const char *sentence) {
    paragraph(page, "**Incomplete trace:** ", "%s", sentence);
}

void findings_print_markdown(FILE *file, const struct findings *findings, const struct analysis *analysis) {
    struct page page = {file, masks_of(analysis->run)};
    struct text totals = {0};
    findings_add_totals(&totals, findings);
    all_clear_add_text(&totals, findings, analysis);
    fprintf(file,
            "# gputrace diagnosis\n\n%s Made by gputrace " GPUTRACE_VERSION ", with the home folder shown as `~` and "
            "the host's name as `HOST`.\n",
            text_string(&totals));
    run_caveats(analysis->run, print_caveat, &page);
    if (findings->all.count)
        fputs("\n## Findings\n", file);
    const struct process_analysis *chosen = analysis->processes.items;
    for (size_t i = 0; i < findings->all.count; i++)
        print_finding(&page, findings->all.items[i], analysis->run);
    for (size_t i = 0; findings->all.count && i < analysis->processes.count; i++)
        if (analysis->processes.items[i].process == findings->all.items[0]->process)
            chosen = &analysis->processes.items[i];
    print_processes(&page, analysis);
    if (chosen)
        print_machine(&page, chosen);
    print_libraries(&page, &analysis->libraries);
    text_free(&totals);
    masks_free(&page.masks);
}
