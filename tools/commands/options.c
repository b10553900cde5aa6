#include "tools/commands/options.h"

#include "tools/base/message.h"
#include "tools/base/shell_words.h"
#include "tools/render/order.h"
#include "tools/render/units.h"

#include <ctype.h>
#include <unistd.h>

enum {
    MAX_WORD = 32,
    HELP_WIDTH = 100,
    OPTION_WIDTH = 26,
};

void options_list(struct option_list *list, const struct command *command, struct invocation *invocation) {
    *list = (struct option_list){0};
    for (const struct option *option = command->options; option && option->name; option++)
        list->items[list->count++] = *option;
    if (command->flags & COMMAND_JSON)
        list->items[list->count++] =
            (struct option){"json", 0, OPTION_FLAG, &invocation->json, NULL, "print JSON Lines"};
    if (command->flags & COMMAND_SELECTS) {
        list->items[list->count++] = (struct option){"rank",         0,
                                                     OPTION_NUMBERS, &invocation->selection.ranks,
                                                     "LIST",         "only these ranks of a job, such as 0,4-7"};
        list->items[list->count++] = (struct option){"all-runs",  0,
                                                     OPTION_FLAG, &invocation->selection.all_runs,
                                                     NULL,        "every run in a folder, not just the newest"};
    }
    const struct option of_window[] = {
        {"since", 0, OPTION_DURATION, &invocation->stretch.since_ns, "TIME",
         "only from this long after the run's start, such as 90s"},
        {"until", 0, OPTION_DURATION, &invocation->stretch.until_ns, "TIME", "only up to this time"},
        {"steps", 0, OPTION_NUMBERS, &invocation->stretch.steps, "A-B",
         "only these steps, as `gputrace steps` numbers them"},
        {"step-at", 0, OPTION_TEXT, &invocation->stretch.step_at, "PLACE",
         "begin a step at each run of this FILE:LINE or NVTX range"},
    };
    for (size_t i = 0; command->flags & COMMAND_WINDOWS && i < COUNT_OF(of_window); i++)
        list->items[list->count++] = of_window[i];
    list->items[list->count++] = (struct option){"help", 'h', OPTION_FLAG, &list->help, NULL, "show this help"};
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    size_t a_length = strnlen(a, MAX_WORD), b_length = strnlen(b, MAX_WORD), costs[MAX_WORD + 1][MAX_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i && j ? costs[i - 1][j - 1] + (a[i - 1] != b[j - 1]) : i + j;
            if (i && costs[i - 1][j] + 1 < best)
                best = costs[i - 1][j] + 1;
            if (j && costs[i][j - 1] + 1 < best)
                best = costs[i][j - 1] + 1;
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] && costs[i - 2][j - 2] + 1 < best)
                best = costs[i - 2][j - 2] + 1;
            costs[i][j] = best;
        }
    }
    return costs[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->typed);
    bool is_prefix = length > 1 && span_starts(span_of(candidate), suggestion->typed);
    size_t distance = is_prefix ? 1 : edit_distance(suggestion->typed, candidate);
    if (distance <= (length > 4 ? 2U : 1U) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

static const struct option *find_option(const struct command *command, const struct option_list *list,
                                        const char *word) {
    bool is_long = word[1] == '-';
    char name[MAX_WORD + 1];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 1 + is_long, "="), word + 1 + is_long);
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < list->count; i++) {
        const struct option *option = &list->items[i];
        if (is_long ? strcmp(option->name, name) == 0
                    : option->letter == word[1] && (option->kind != OPTION_FLAG || !word[2]))
            return option;
        suggestion_consider(&suggestion, option->name);
    }
    if (suggestion.best)
        fail("unknown option '%s': did you mean '--%s'?", word, suggestion.best);
    fail("unknown option '%s': `gputrace %s --help` lists the options", word, command->name);
}

static bool is_choice(const char *choices, const char *value) {
    for (struct span rest = span_of(choices); rest.length;)
        if (span_is(span_cut(&rest, '|'), value))
            return true;
    return false;
}

/* Option values live as long as the program. */
static char *keep(char *value) {
    static VECTOR(char *) kept;
    return *VECTOR_PUSH(kept) = value;
}

/* "OFF" is "off", "250 ms" is "250ms" and "0, 4" is "0,4". "1 2" stays, so that it is refused. */
static const char *tidy(const char *typed) {
    char *value = keep(string_copy(typed)), *end = value;
    for (const char *at = typed; *at; at++)
        if (*at != ' ' || (end > value && isdigit((unsigned char)end[-1]) && isdigit((unsigned char)at[1])))
            *end++ = (char)tolower((unsigned char)*at);
    *end = '\0';
    return value;
}

static bool means_no(const char *value) {
    return is_choice("0|false|no|off|none", value);
}

static bool means_yes(const char *value) {
    return is_choice("1|true|yes|on", value);
}

char *option_choices(const struct option *option) {
    if (option->kind == OPTION_ORDER)
        return order_words(((const struct order *)option->target)->table);
    return option->kind == OPTION_CHOICE ? string_copy(option->argument) : NULL;
}

static const char *choose(const struct option *option, const char *typed) {
    const char *value = tidy(typed), *meant = means_no(value) ? "off" : means_yes(value) ? "auto" : value;
    const char *choices = keep(option_choices(option));
    if (!is_choice(choices, value) && !is_choice(choices, value = meant))
        fail("--%s needs one of %s, not '%s'", option->name, choices, typed);
    return value;
}

static void set_option(const struct option *option, const char *typed) {
    const char *value = tidy(typed);
    switch (option->kind) {
    case OPTION_FLAG:
        if (!means_yes(value) && !means_no(value))
            fail("--%s takes no value but true or false, not '%s'", option->name, typed);
        *(bool *)option->target = means_yes(value);
        break;
    case OPTION_DURATION:
        if (!duration_parse(value, option->target))
            fail("--%s needs a time such as 250us, 1.5ms or 2s, not '%s'", option->name, typed);
        break;
    case OPTION_NUMBER:
        if (!number_list_is_valid(value) || strpbrk(value, ",-"))
            fail("--%s needs a whole number, not '%s'", option->name, typed);
        *(int64_t *)option->target = span_number(span_of(value));
        break;
    case OPTION_NUMBERS:
        if (!number_list_is_valid(value))
            fail("--%s needs numbers such as 3 or 0,4-7, not '%s'", option->name, typed);
        *(const char **)option->target = value;
        break;
    case OPTION_CHOICE:
        *(const char **)option->target = choose(option, typed);
        break;
    case OPTION_ORDER:
        ((struct order *)option->target)->word = choose(option, typed);
        break;
    case OPTION_TEXT:
        *(const char **)option->target =
            is_choice("FILE|FOLDER", option->argument) ? keep(shell_expand_home(typed)) : typed;
        break;
    }
}

/* Returns how many more words it used. */
static int take_option(const struct option *option, char **words) {
    const char *word = words[0], *equals = strchr(word, '=');
    const char *attached = word[1] == '-' ? (equals ? equals + 1 : NULL) : word[2] ? word + 2 : NULL;
    if (option->kind == OPTION_FLAG) {
        set_option(option, attached ? attached : "true");
        return 0;
    }
    if (!attached && !words[1])
        fail("--%s needs a value: %s", option->name, option->argument);
    set_option(option, attached ? attached : words[1]);
    return !attached;
}

bool options_parse(const struct command *command, struct invocation *invocation, int count, char **words) {
    struct option_list list;
    options_list(&list, command, invocation);
    size_t operands = 0;
    bool only_operands = false;
    for (int i = 0; i < count && !list.help; i++) {
        if (only_operands || words[i][0] != '-' || !words[i][1]) {
            bool may_expand = !(command->flags & COMMAND_WRAPS) && access(words[i], F_OK) != 0;
            words[operands++] = may_expand ? keep(shell_expand_home(words[i])) : words[i];
            only_operands |= (command->flags & COMMAND_WRAPS) != 0;
        } else if (strcmp(words[i], "--") == 0) {
            only_operands = true;
        } else {
            i += take_option(find_option(command, &list, words[i]), words + i);
        }
    }
    words[operands] = NULL;
    invocation->selection.paths = words;
    invocation->selection.path_count = operands;
    if (list.help)
        options_print_help(command);
    return !list.help;
}

struct terminal help_terminal(FILE *file) {
    struct terminal terminal = terminal_open(file);
    if (!terminal.width || terminal.width > HELP_WIDTH)
        terminal.width = HELP_WIDTH;
    return terminal;
}

void help_print_entry(const struct terminal *terminal, const char *name, int name_width, const char *text) {
    char *line = string_format("  %-*s  %s", name_width, name, text);
    terminal_wrap(terminal, STYLE_PLAIN, span_of(line), (size_t)name_width + 4);
    free(line);
}

void options_print_help(const struct command *command) {
    struct terminal terminal = help_terminal(stdout);
    struct invocation unused;
    struct option_list list;
    options_list(&list, command, &unused);
    terminal_line(&terminal, STYLE_BOLD, "Usage: gputrace %s [OPTIONS] %s", command->name, command->operands);
    for (struct span rest = span_of(command->details); rest.length;) {
        terminal_blank(&terminal);
        terminal_wrap(&terminal, STYLE_PLAIN, span_cut(&rest, '\n'), 0);
    }
    terminal_heading(&terminal, "Options");
    for (size_t i = 0; i < list.count; i++) {
        const struct option *option = &list.items[i];
        char letter[] = {'-', option->letter, ',', '\0'};
        char *name = string_format("%3s --%s %s", option->letter ? letter : "", option->name,
                                   option->argument ? option->argument : "");
        help_print_entry(&terminal, name, OPTION_WIDTH, option->help);
        free(name);
    }
}
