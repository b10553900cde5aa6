#include "shim/record/secrets.h"

static const char mask[] = "***";

bool secrets_name_one(struct span name) {
    char lower[96];
    size_t length = name.length < sizeof lower ? name.length : sizeof lower;
    for (size_t i = 0; i < length; i++) {
        char character = name.text[name.length - length + i];
        lower[i] = (char)(character >= 'A' && character <= 'Z' ? character | 0x20 : character);
    }
    /* "tokenizer" and "max-tokens" are everyday options of training scripts. */
    return globs_match("*token *token[-_.]* *key *key[-_.]* *secret* *passw* *passphrase* *[-_.]pass *[-_.]pwd "
                       "*credential* *auth *auth[-_.]* *authorization* *bearer*",
                       ' ', (struct span){lower, length});
}

static void add_without_url_password(struct text *text, struct span word) {
    const char *scheme_end = memmem(word.text, word.length, "://", 3), *end = word.text + word.length;
    const char *at = scheme_end ? memrchr(scheme_end, '@', (size_t)(end - scheme_end)) : NULL;
    if (at)
        text_format(text, "%.*s://%s%.*s", (int)(scheme_end - word.text), word.text, mask, (int)(end - at), at);
    else
        text_add(text, word);
}

/* Returns whether it masked the word's value. Any `=` may follow the name, as in --env=TOKEN=abc. */
static bool add_word(struct text *text, struct span word, bool *secret_follows) {
    for (struct span rest = word; memchr(rest.text, '=', rest.length);)
        if (secrets_name_one(span_cut(&rest, '='))) {
            add_without_url_password(text, (struct span){word.text, (size_t)(rest.text - word.text)});
            text_add(text, span_of(mask));
            return true;
        }
    add_without_url_password(text, word);
    *secret_follows = word.length && !memchr(word.text, '=', word.length) &&
                      (word.text[0] == '-' || word.text[word.length - 1] == ':') && secrets_name_one(word);
    return false;
}

/* An argument may itself be a command line, as after `sh -c`. A value may hold spaces, so it takes all the rest. */
void secrets_add_masked(struct text *text, struct span argument, bool *secret_follows) {
    while (argument.length) {
        if (*secret_follows) {
            *secret_follows = false;
            text_add(text, span_of(mask));
            return;
        }
        const char *end = argument.text + argument.length;
        struct span word = span_cut(&argument, ' ');
        if (add_word(text, word, secret_follows))
            return;
        if (word.text + word.length < end)
            text_add(text, span_of(" "));
    }
}
