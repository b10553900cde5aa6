/* Writes the manual pages and the completions into a `share` folder whose subfolders exist, or the fields. */
#include "packaging/describe/describe.h"
#include "tools/base/message.h"

#include <errno.h>

const struct command *const all_commands[] = {
#define COMMAND(name) &name##_command,
#include "tools/commands/commands.def"
#undef COMMAND
    NULL,
};

struct option_list options_of(const struct command *command) {
    static struct invocation unused;
    struct option_list list;
    options_list(&list, command, &unused);
    return list;
}

static void finish_file(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write: %s", strerror(errno));
}

static void start_file(char *path) {
    finish_file();
    if (!freopen(path, "w", stdout))
        fail("cannot write %s: %s", path, strerror(errno));
    free(path);
}

int main(int count, char **words) {
    if (count != 2)
        fail("usage: describe SHARE_FOLDER, or describe --fields < docs/fields.md");
    if (strcmp(words[1], "--fields") == 0) {
        fields_refresh(stdin);
        finish_file();
        return 0;
    }
    const char *share = words[1];
    start_file(string_format("%s/man/man1/gputrace.1", share));
    manual_print_overview();
    for (const struct command *const *command = all_commands; *command; command++) {
        start_file(string_format("%s/man/man1/gputrace-%s.1", share, (*command)->name));
        manual_print_command(*command);
    }
    start_file(string_format("%s/bash-completion/completions/gputrace", share));
    completion_print_bash();
    start_file(string_format("%s/zsh/site-functions/_gputrace", share));
    completion_print_zsh();
    finish_file();
    return 0;
}
