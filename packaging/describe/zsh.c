#include "packaging/describe/describe.h"

/* For use between single quotes. */
static void print_escaped(const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_value(const struct option *option) {
    putchar(':');
    print_escaped(option->argument, ":");
    putchar(':');
    char *choices = option_choices(option);
    if (choices) {
        putchar('(');
        for (const char *at = choices; *at; at++)
            putchar(*at == '|' ? ' ' : *at);
        putchar(')');
        free(choices);
    } else {
        fputs(strstr(option->argument, "FOLDER") ? "_files -/"
              : strstr(option->argument, "FILE") ? "_files"
                                                 : " ",
              stdout);
    }
}

static void print_option(const struct option *option) {
    bool has_value = option->kind != OPTION_FLAG;
    printf("            ");
    if (option->letter)
        printf("{-%c%s,--%s%s}'[", option->letter, has_value ? "+" : "", option->name, has_value ? "=" : "");
    else
        printf("'--%s%s[", option->name, has_value ? "=" : "");
    print_escaped(option->help, "[]\\");
    putchar(']');
    if (has_value)
        print_value(option);
    puts("' \\");
}

static void print_command(const struct command *command) {
    bool wraps = command->flags & COMMAND_WRAPS;
    struct option_list options = options_of(command);
    printf("    %s)\n        _arguments -S %s\\\n", command->name, wraps ? "-A '-*' " : "");
    for (size_t i = 0; i < options.count; i++)
        print_option(&options.items[i]);
    puts(wraps ? "            '*:::command:_normal' ;;" : "            '*:trace:_files -g \"*" TRACE_SUFFIX "\"' ;;");
}

void completion_print_zsh(void) {
    puts("#compdef gputrace\n\nlocal -a gputrace_commands=(");
    for (const struct command *const *command = all_commands; *command; command++) {
        printf("    '%s:", (*command)->name);
        print_escaped((*command)->summary, "\\");
        puts("'");
    }
    puts(")\n\n"
         "if (( CURRENT == 2 )) || [[ $words[2] == help ]]; then\n"
         "    _describe command gputrace_commands\n"
         "    return\n"
         "fi\n\n"
         "shift words\n"
         "(( CURRENT-- ))\n"
         "case $words[1] in");
    for (const struct command *const *command = all_commands; *command; command++)
        print_command(*command);
    puts("esac");
}
