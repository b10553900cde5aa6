#include "tools/base/shell_words.h"

#include "tools/base/alloc.h"
#include "tools/base/text.h"

#include <pwd.h>
#include <unistd.h>

static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-=:,@%";

char *shell_quote(const char *text) {
    if (*text && *text != '=' && !text[strspn(text, harmless)])
        return string_copy(text);
    struct text word = {0};
    text_add_escaped(&word, span_of(text));
    bool is_printable = word.length == strlen(text);
    word.length = 0;
    text_add(&word, is_printable ? "'" : "$'");
    for (const char *at = text; *at; at++) {
        if (!is_printable && !strchr(harmless, *at))
            text_format(&word, "\\%03o", (unsigned char)*at);
        else if (*at == '\'')
            text_add(&word, "'\\''");
        else
            text_add_char(&word, *at);
    }
    text_add_char(&word, '\'');
    return text_take(&word);
}

char *shell_quote_path(const char *path) {
    char *safe = string_format("%s%s", *path == '-' ? "./" : "", path), *word = shell_quote(safe);
    free(safe);
    return word;
}

char *shell_expand_home(const char *path) {
    if (*path != '~')
        return string_copy(path);
    size_t length = strcspn(path, "/");
    char *user = string_format("%.*s", (int)length - 1, path + 1);
    const char *home = *user ? NULL : getenv("HOME");
    if (!home || !*home) {
        const struct passwd *account = *user ? getpwnam(user) : getpwuid(getuid());
        home = account ? account->pw_dir : NULL;
    }
    free(user);
    return home ? string_format("%s%s", home, path + length) : string_copy(path);
}
