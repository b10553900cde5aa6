#include "common/version.h"
#include "packaging/describe/describe.h"

/* Words between backquotes become bold. */
static void print_escaped(struct span text) {
    bool bold = false;
    for (size_t i = 0; i < text.length; i++) {
        char character = text.text[i];
        if (character == '`')
            fputs((bold = !bold) ? "\\fB" : "\\fR", stdout);
        else if (character == '-' || character == '\\')
            fputs(character == '-' ? "\\-" : "\\e", stdout);
        else
            printf("%s%c", !i && strchr(".'", character) ? "\\&" : "", character);
    }
    putchar('\n');
}

static void print_line(char *text) {
    print_escaped(span_of(text));
    free(text);
}

static void print_paragraphs(const char *text) {
    for (struct span rest = span_of(text); rest.length;) {
        print_escaped(span_cut(&rest, '\n'));
        fputs(rest.length ? ".PP\n" : "", stdout);
    }
}

static void print_title(const char *name, const char *summary) {
    printf(".TH \"");
    for (const char *at = name; *at; at++)
        putchar(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    puts("\" 1 \"\" \"gputrace " GPUTRACE_VERSION "\" \"User Commands\"\n.nh\n.ad l\n.SH NAME");
    print_line(string_format("%s - %s", name, summary));
}

static void print_option(const struct option *option) {
    char letter[] = {'`', '-', option->letter, '`', ',', ' ', '\0'};
    puts(".TP");
    print_line(string_format("%s`--%s`%s%s", option->letter ? letter : "", option->name, option->argument ? " " : "",
                             option->argument ? option->argument : ""));
    print_escaped(span_of(option->help));
}

void manual_print_command(const struct command *command) {
    char *name = string_format("gputrace-%s", command->name);
    print_title(name, command->summary);
    free(name);
    puts(".SH SYNOPSIS");
    print_line(string_format("`gputrace %s` [OPTIONS] %s", command->name, command->operands));
    puts(".SH DESCRIPTION");
    print_paragraphs(command->details);
    puts(".SH OPTIONS");
    struct option_list options = options_of(command);
    for (size_t i = 0; i < options.count; i++)
        print_option(&options.items[i]);
    puts(".SH SEE ALSO\n.BR gputrace (1)");
}

void manual_print_overview(void) {
    print_title("gputrace", "record and explain a program's calls to CUDA, cuDNN, cuBLAS and NCCL");
    puts(".SH SYNOPSIS");
    print_paragraphs("`gputrace` COMMAND [OPTIONS] [TRACE...]\n"
                     "`LD_PRELOAD=libgputrace.so` PROGRAM [ARGUMENT...]");
    puts(".SH DESCRIPTION");
    print_paragraphs("The shim, `libgputrace.so`, records the GPU calls of an unchanged program, and its crash if it "
                     "has one. Each process writes one .gtrace file. `gputrace` reads these files.\n"
                     "Start with `gputrace run -- python train.py`. A TRACE is a file or a folder, by default "
                     "`GPUTRACE_DIR` or ./gputrace-out. A folder means its newest run.\n"
                     "`gputrace --version` gives the versions of the program and of the trace format.");
    puts(".SH COMMANDS");
    for (const struct command *const *command = all_commands; *command; command++) {
        printf(".TP\n.BR gputrace\\-%s (1)\n", (*command)->name);
        print_escaped(span_of((*command)->summary));
    }
    puts(".SH ENVIRONMENT");
    print_paragraphs("The shim takes its settings from variables. These options of `gputrace run` set them, and a "
                     "switch sets its variable to 1.");
    for (const struct option *option = run_command.options; option->name; option++)
        if (strstr(option->help, "GPUTRACE_"))
            print_option(option);
    puts(".SH EXIT STATUS");
    print_paragraphs("0 for success, 1 when `diagnose` finds an error, and 2 for bad usage or an unreadable trace. "
                     "`run` ends as its command did.");
}
