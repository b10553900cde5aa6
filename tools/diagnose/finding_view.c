#include "tools/diagnose/finding_view.h"

#include "common/gpu_library.h"
#include "tools/render/units.h"

void finding_add_processes(struct text *text, const struct finding *finding, const struct run *run) {
    const struct process *process = finding->process;
    if (!process || run->all.count == 1)
        return;
    text_format(text, "%s (pid %u", path_base(process->program), process->pid);
    if (process->rank != NO_RANK)
        text_format(text, ", rank %d", process->rank);
    text_add_char(text, ')');
    if (finding->process_count > 1)
        text_format(text, " and %zu more", finding->process_count - 1);
}

void finding_add_fix(struct text *text, const struct finding *finding) {
    for (size_t i = 0; i < finding->fix.count; i++)
        text_format(text, "%s%s", i ? "\n" : "", finding->fix.items[i].text);
}

void findings_add_totals(struct text *text, const struct findings *findings) {
    size_t left = findings->all.count;
    if (!left)
        text_add(text, "Nothing wrong was found");
    for (int severity = SEVERITY_ERROR; severity >= SEVERITY_NOTE; severity--) {
        size_t count = findings_count(findings, (enum severity)severity);
        if (count)
            text_format(text, "%s%zu %s%s",
                        left == findings->all.count ? ""
                        : left == count             ? " and "
                                                    : ", ",
                        count, severity_name((enum severity)severity), plural(count));
        left -= count;
    }
    text_add_char(text, '.');
}

/* A line that wraps goes on under its own first word. */
static void print_item(const struct terminal *terminal, enum style style, const char *lead, const char *item) {
    struct text line = {0};
    text_add(&line, lead);
    text_add_escaped(&line, span_of(item));
    terminal_wrap(terminal, style, text_span(&line), strlen(lead) + strspn(item, " "));
    text_free(&line);
}

static void print_title(const struct terminal *terminal, const struct finding *finding) {
    static const enum style styles[] = {STYLE_BOLD, STYLE_WARNING, STYLE_ERROR};
    terminal_line(terminal, styles[finding->severity], "%s: %s [%s]", severity_name(finding->severity), finding->title,
                  finding_id(finding));
}

static void print_details(const struct terminal *terminal, const struct finding *finding, const struct run *run) {
    const struct terminal unwrapped = terminal_unwrapped(terminal);
    struct text text = {0};
    char *source = finding->site ? sites_source(finding->site) : NULL;
    if (finding->site)
        terminal_line(&unwrapped, STYLE_PLAIN, "  At %s%s%s", finding->site->label, source ? ":  " : "",
                      source ? source : "");
    free(source);
    if (finding->layer)
        terminal_line(&unwrapped, STYLE_PLAIN, "  In %s %s", layer_noun(finding->layer), finding->layer->label);
    finding_add_processes(&text, finding, run);
    if (text.length)
        terminal_line(terminal, STYLE_PLAIN, "  In %s", text_string(&text));
    for (size_t i = 0; i < finding->evidence.count; i++) {
        const char *line = finding->evidence.items[i];
        print_item(terminal, STYLE_PLAIN, *line == ' ' ? "    " : "  - ", line);
    }
    for (size_t i = 0; i < finding->fix.count; i++) {
        const struct fix_step *step = &finding->fix.items[i];
        if (step->is_command)
            print_item(&unwrapped, STYLE_GOOD, "         ", step->text);
        else
            print_item(terminal, STYLE_PLAIN, i ? "       " : "  Fix: ", step->text);
    }
    text_free(&text);
}

void findings_print(const struct terminal *terminal, const struct findings *findings, const struct run *run,
                    enum severity least) {
    for (size_t i = 0; i < findings->all.count; i++) {
        const struct finding *finding = findings->all.items[i];
        /* As an error it is only the outcome of the one above it. */
        bool has_details =
            finding->severity >= least && !(finding->kind == FINDING_GPU_UNUSED && finding->severity == SEVERITY_ERROR);
        print_title(terminal, finding);
        if (has_details)
            print_details(terminal, finding, run);
        if (finding->severity >= least || i + 1 == findings->all.count)
            terminal_blank(terminal);
    }
}
