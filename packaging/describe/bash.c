#include "packaging/describe/describe.h"

static void print_option_names(const struct option *option, const char *separator) {
    if (option->letter)
        printf("-%c%s", option->letter, separator);
    printf("--%s", option->name);
}

/* Lists what may follow each option that takes a value. Where it lists nothing, bash offers file names. */
static void print_values(const struct command *command) {
    struct option_list options = options_of(command);
    for (const struct option *option = options.items; option < options.items + options.count; option++) {
        if (option->kind == OPTION_FLAG)
            continue;
        printf("    %s:", command->name);
        char *separator = string_format("|%s:", command->name);
        print_option_names(option, separator);
        free(separator);
        char *choices = option_choices(option);
        printf(") values='%s' ;;\n", choices ? choices : "");
        free(choices);
    }
}

static void print_options(const struct command *command) {
    struct option_list options = options_of(command);
    printf("    %s) wraps=%d words='", command->name, (command->flags & COMMAND_WRAPS) != 0);
    for (size_t i = 0; i < options.count; i++)
        printf("--%s ", options.items[i].name);
    puts("' ;;");
}

void completion_print_bash(void) {
    puts("# Completion of gputrace for bash.\n"
         "_gputrace_takes_value() {\n"
         "    case $1:$2 in");
    for (const struct command *const *command = all_commands; *command; command++)
        print_values(*command);
    puts("    *) return 1 ;;\n"
         "    esac\n"
         "}\n\n"
         "_gputrace() {\n"
         "    local command=${COMP_WORDS[1]} typed=${COMP_WORDS[COMP_CWORD]} words values wraps=0 at\n"
         "    COMPREPLY=()\n"
         "    case $command in");
    for (const struct command *const *command = all_commands; *command; command++)
        print_options(*command);
    printf("    esac\n"
           "    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then\n"
           "        mapfile -t COMPREPLY < <(compgen -W '");
    for (const struct command *const *command = all_commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("--help --version' -- \"$typed\")\n"
         "        return\n"
         "    fi\n"
         "    for ((at = 2; at < COMP_CWORD; at++)); do\n"
         "        if _gputrace_takes_value \"$command\" \"${COMP_WORDS[at]}\"; then\n"
         "            [[ ${COMP_WORDS[++at]} == = ]] && ((at++))\n"
         "            ((at < COMP_CWORD)) && continue\n"
         "            mapfile -t COMPREPLY < <(compgen -W \"${values//|/ }\" -- \"${typed#=}\")\n"
         "            return\n"
         "        fi\n"
         "        [[ ${COMP_WORDS[at]} == -- ]] && words= && ((at++)) && break\n"
         "        [[ $wraps == 1 && ${COMP_WORDS[at]} != -* ]] && words= && break\n"
         "    done\n"
         "    if [[ $typed == -* && $words ]]; then\n"
         "        mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$typed\")\n"
         "    elif ((wraps)) && declare -F _command_offset >/dev/null; then\n"
         "        _command_offset \"$at\"\n"
         "    elif ((wraps && at == COMP_CWORD)); then\n"
         "        mapfile -t COMPREPLY < <(compgen -c -- \"$typed\")\n"
         "    fi\n"
         "}\n\n"
         "complete -o default -F _gputrace gputrace");
}
