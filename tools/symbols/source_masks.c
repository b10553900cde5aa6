/*
 * Code stays, and the words of strings and comments are judged as the arguments of a command are. A name such as
 * `token` also masks the strings that it is given, however harmless they look:
 *
 *     login(user="ada", password="swordfish")    becomes    login(user="ada", password="***")
 */
#include "tools/symbols/source_masks.h"

#include "common/secrets.h"
#include "tools/base/pattern.h"

#include <ctype.h>

enum {
    SHORTEST_PIN = 4
};

struct scan {
    struct text *text;
    struct secrets_output output;
    const char *comment; /* what starts one */
};

/* What the names so far say of the values that follow. */
struct context {
    enum secrecy named; /* by the last name or string */
    bool is_named_by_string;
    enum secrecy given; /* of the value that such a name is being given */
    int depth, given_at_depth;
    char last_sign;
};

static void add_code(const struct scan *scan, struct span code);

static void add_to_text(void *text, struct span more) {
    text_add_span(text, more);
}

static struct span take(struct span *rest, size_t length) {
    struct span taken = {rest->text, length < rest->length ? length : rest->length};
    *rest = (struct span){rest->text + taken.length, rest->length - taken.length};
    return taken;
}

static bool is_one_of(char c, const char *signs) {
    return c && strchr(signs, c);
}

static size_t length_until(struct span text, const char *signs) {
    size_t length = 0;
    while (length < text.length && !is_one_of(text.text[length], signs))
        length++;
    return length;
}

static size_t name_length(struct span text) {
    size_t length = 0;
    while (length < text.length && (isalnum((uint8_t)text.text[length]) || text.text[length] == '_'))
        length++;
    return length;
}

static bool is_only_signs(struct span word) {
    for (size_t i = 0; i < word.length; i++)
        if (!ispunct((uint8_t)word.text[i]))
            return false;
    return true;
}

/* Returns what the last word says of a value after it. In an f-string, braces hold code. */
static enum secrecy add_words(const struct scan *scan, struct span words, bool has_code) {
    struct command_line line = {0};
    while (words.length) {
        struct span word = take(&words, length_until(words, " \t\"'\\(){}"));
        if (is_only_signs(word))
            text_add_span(scan->text, word);
        else
            secrets_add_argument(&scan->output, word, &line);
        bool is_code = has_code && span_starts(words, "{") && !span_starts(words, "{{");
        bool is_pair = span_starts(words, "\\n") || span_starts(words, "\\t") || span_starts(words, "{{");
        text_add_span(scan->text, take(&words, is_pair ? 2 : 1));
        if (is_code) {
            add_code(scan, take(&words, length_until(words, "}")));
            line = (struct command_line){0};
        }
    }
    return line.named;
}

static void add_string(const struct scan *scan, struct span *code, struct context *context, bool has_code) {
    struct span quote = take(code, 1);
    size_t length = 0;
    while (length < code->length && code->text[length] != *quote.text)
        length += 1 + (code->text[length] == '\\');
    struct span content = take(code, length);
    text_add_span(scan->text, quote);
    context->named = SECRECY_NONE;
    context->is_named_by_string = true;
    /* Attention has tensors that are called key and token, and they move to devices. */
    if (context->given && !span_matches(content, "cpu|cuda|cuda:[0-9]"))
        secrets_add_value(&scan->output, content, context->given);
    else
        context->named = add_words(scan, content, has_code);
    text_add_span(scan->text, take(code, 1));
}

/* Also a number. A line that ends a string of several lines has that string's words where its code seems to be. */
static void add_name(const struct scan *scan, struct span name, struct span rest, struct context *context) {
    bool is_number = isdigit((uint8_t)*name.text), is_used = rest.length && is_one_of(*rest.text, "(<.");
    if (is_number && context->given && is_one_of(context->last_sign, "=:") && name.length >= SHORTEST_PIN)
        secrets_add_value(&scan->output, name, context->given);
    else
        text_add_span(scan->text, !is_used && secrets_is_token(name) ? span_of(SECRETS_MASK) : name);
    if (!is_number && !(rest.length && is_one_of(*rest.text, "\"'"))) {
        context->named = secrets_judge_name(name);
        context->is_named_by_string = false;
    }
}

/* A value lasts until its argument, its brackets or its statement ends. */
static void follow_sign(struct context *context, char sign) {
    context->depth -= is_one_of(sign, ")]}");
    bool ends_argument = sign == ',' && context->depth == context->given_at_depth && context->depth > 0;
    if (sign == ';' || ends_argument || context->depth < context->given_at_depth)
        context->given = SECRECY_NONE;
    bool gives = is_one_of(sign, context->is_named_by_string ? "=:,+%" : "=:({");
    if (gives && context->named > context->given) {
        context->given = context->named;
        context->given_at_depth = context->depth;
    }
    context->depth += is_one_of(sign, "([{");
    if (!is_one_of(sign, " \t[]"))
        context->named = SECRECY_NONE;
    if (!is_one_of(sign, " \t"))
        context->last_sign = sign;
}

static void add_code(const struct scan *scan, struct span code) {
    struct context context = {0};
    struct span name = {0}; /* that was taken last, as the f before a string */
    while (code.length) {
        struct span prefix = name;
        name = take(&code, name_length(code));
        if (name.length) {
            add_name(scan, name, code, &context);
        } else if (is_one_of(*code.text, "\"'`")) {
            add_string(scan, &code, &context, prefix.length && span_matches(prefix, "?([rR])[fF]?([rR])"));
        } else if (span_starts(code, scan->comment) || span_starts(code, "/*")) {
            text_add_span(scan->text, take(&code, strlen(scan->comment)));
            add_words(scan, take(&code, code.length), false);
        } else {
            follow_sign(&context, *code.text);
            text_add_span(scan->text, take(&code, 1));
        }
    }
}

void source_add_masked(struct text *text, struct span line, const char *file) {
    const char *comment = name_matches(file, "*.py|*.pyw|*.jl") ? "#" : name_matches(file, "*.[fF]90") ? "!" : "//";
    add_code(&(struct scan){text, {add_to_text, text, NULL}, comment}, line);
}
