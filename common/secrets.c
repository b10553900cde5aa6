#include "common/secrets.h"

#include "common/block.h"
#include "common/glob.h"
#include "common/plain_text.h"

enum {
    LONGEST_ITEM = 64,
    MOST_SPACES = 2,
    LONGEST_NAME = 96,
    LONGEST_SMALL_NUMBER = 5,
    LONGEST_COUNT = 16,
    SHORTEST_TOKEN = 16,
};

static const char mask[] = SECRETS_MASK, path_marks[] = "-_.+,~%{}";

static const char secret_words[] = "*token *key *secret passw* *password *passwd pass passphrase passcode dbpass "
                                   "keypass storepass requirepass *pwd pw psk "
                                   "credential cred auth authorization bearer cookie otp pat signature sig dsn webhook";
static const char doubtful_words[] = "*keys secrets credentials creds cookies";

/* Single letters after which a password is as likely as anything, and a PIN that is not PyTorch's. */
static const char doubtful_options[] = "-[pPkt]", secret_options[] = "pin *[-_.]pin";

/* Anything else after -p may be a password, as MySQL takes it. */
static const char options_with_p[] = "-p? -p?? -pa[rst]* -port* -pr* -pl* -pool* -pe[er]*";

static const char issuers_prefixes[] =
    "hf_*[A-Z0-9]* sk-* sk_* gh[opsu]_* github_pat_* glpat-* xox?-* nvapi-* AKIA* ASIA* AIza* eyJ* *==";

static const char verbatim_variables[] =
    "PATH LD_LIBRARY_PATH LD_PRELOAD PYTHONPATH CONDA_PREFIX VIRTUAL_ENV CUDA_HOME CUDA_PATH CUDNN_PATH "
    "*_VISIBLE_DEVICES "
    "SLURM_*_GPUS GPUTRACE_DIR GPUTRACE_RUN GPUTRACE_MAX_SIZE GPUTRACE_??CLUDE GPUTRACE_CUPTI",
                  job_variables[] = "MASTER_ADDR TORCHELASTIC_RUN_ID PMIX_NAMESPACE OMPI_MCA_*jobid SLURM_*ID",
                  lists_of_settings[] = "PYTORCH_*CONF *XLA_FLAGS NVIDIA_REQUIRE_* NCCL_ALGO NCCL_PROTO *_ARCH_LIST";

static bool is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool has(struct span text, char c) {
    return text.length && memchr(text.text, c, text.length);
}

static bool starts_camel_word(struct span name, size_t i) {
    return name.text[i] <= 'Z' && name.text[i - 1] >= 'a';
}

/* The last word says what the value is, and the others only what it is about. */
enum secrecy secrets_judge_name(struct span name) {
    enum secrecy secrecy = globs_match(doubtful_options, ' ', name) ? SECRECY_POSSIBLE : SECRECY_NONE;
    char lower[LONGEST_NAME];
    for (size_t i = 0; i < name.length;) {
        struct span word = {lower, 0};
        for (; i < name.length && is_letter(name.text[i]) && word.length < sizeof lower &&
               !(word.length && starts_camel_word(name, i));
             i++)
            lower[word.length++] = (char)(name.text[i] | 0x20);
        if (!word.length)
            i++;
        else if (globs_match(secret_words, ' ', word))
            secrecy = SECRECY_CERTAIN;
        else if (secrecy > SECRECY_COUNT || globs_match(doubtful_words, ' ', word))
            secrecy = SECRECY_POSSIBLE;
        else if (glob_matches(span_of("*tokens"), word))
            secrecy = SECRECY_COUNT;
    }
    return globs_match(secret_options, ' ', name) ? SECRECY_CERTAIN : secrecy;
}

static bool is_harmless_under(enum secrecy secrecy, struct span value) {
    bool is_number = !glob_matches(span_of("*[!0-9._eKMBTk-]*"), value) &&
                     value.length <= (secrecy == SECRECY_COUNT ? LONGEST_COUNT : LONGEST_SMALL_NUMBER);
    return !value.length ||
           (secrecy != SECRECY_CERTAIN && (is_number || globs_match("[Tt]rue [Ff]alse [Nn]one", ' ', value)));
}

static void put(const struct secrets_output *output, struct span text) {
    output->add(output->text, text);
}

static bool exists(const struct secrets_output *output, struct span path) {
    return output->exists && output->exists(path);
}

/* A colon is for a port or an index. Before a word it may part a user from a password. */
static bool is_plain_word(struct span value) {
    for (struct span rest = value; rest.length;)
        if (span_cut(&rest, ',').length > LONGEST_ITEM)
            return false;
    size_t spaces = 0;
    for (size_t i = 0; i < value.length; i++)
        spaces += value.text[i] == ' ';
    if (spaces > MOST_SPACES || ((spaces || has(value, ':')) && secrets_judge_name(value)))
        return false;
    return text_is_plain(value, spaces ? "-_. " : "-_.,+:^<>[]{}%*") && !globs_match(issuers_prefixes, ' ', value) &&
           !globs_match(
               "*[!:]:[!0-9:]* *:[0-9][0-9][0-9][0-9][0-9][0-9]* *:[0-9]*[A-Za-z][A-Za-z][A-Za-z][A-Za-z][A-Za-z]*",
               ' ', value);
}

/* A folder may be named after a setting, as in lr=0.1. */
static bool is_plain_part(struct span part) {
    for (struct span rest = part; rest.length;) {
        bool is_named = has(rest, '=');
        struct span piece = span_cut(&rest, '=');
        if (!text_is_plain(piece, path_marks) || (is_named && (secrets_judge_name(piece) || !rest.length)))
            return false;
    }
    return true;
}

static void add_path(const struct secrets_output *output, struct span path, bool is_local) {
    size_t kept = 0, existing = 0;
    for (struct span rest = path; rest.length; kept = (size_t)(rest.text - path.text)) {
        struct span part = span_cut(&rest, '/'), so_far = {path.text, (size_t)(rest.text - path.text)};
        if (is_local && existing == kept && exists(output, so_far))
            existing = so_far.length;
        else if (!is_plain_part(part) || globs_match(issuers_prefixes, ' ', part))
            break;
    }
    /* A key in base64 has slashes too, and its first part may look like a word. */
    if (kept < path.length && !globs_match("/* ./* ../* ~/*", ' ', path))
        kept = existing;
    put(output, (struct span){path.text, kept});
    put(output, span_of(kept < path.length ? mask : ""));
}

static void add_url(const struct secrets_output *output, struct span url) {
    struct span scheme = span_cut(&url, '/');
    span_cut(&url, '/');
    const char *end = url.text + url.length, *at = memrchr(url.text, '@', url.length);
    size_t length = 0;
    while (length < url.length && !strchr("?#;", url.text[length]))
        length++;
    bool has_query = length < url.length;
    struct span place = at ? (struct span){at + 1, 0} : (struct span){url.text, 0};
    const char *place_end = has_query ? url.text + length : end;
    while (place.text + place.length < place_end && place.text[place.length] != '/')
        place.length++;
    put(output, scheme);
    put(output, span_of(at ? "//" SECRETS_MASK "@" : "//"));
    if (place.text > place_end || !text_is_plain(place, "-_.:[]") ||
        glob_matches(span_of("*[!:0-9]:*[!0-9]*"), place)) {
        put(output, span_of(mask));
        return;
    }
    put(output, place);
    add_path(output, (struct span){place.text + place.length, (size_t)(place_end - place.text) - place.length}, false);
    if (has_query)
        put(output, span_of("?" SECRETS_MASK));
}

static bool is_url(struct span value) {
    struct span rest = value, scheme = span_cut(&rest, '/');
    return span_starts(rest, "/") && glob_matches(span_of("[a-z]*:"), scheme) && text_is_plain(scheme, "+-.:");
}

static bool is_name(struct span name) {
    return name.length <= LONGEST_NAME && text_is_plain(name, "-_.+~/@,<>") &&
           !globs_match(issuers_prefixes, ' ', name);
}

/* A name may stand before each of `assigners`, as in --env=TOKEN=abc. */
static void add_value(const struct secrets_output *output, struct span value, enum secrecy secrecy,
                      const char *assigners) {
    for (size_t i = 0; !secrecy && !is_url(value) && i < value.length; i++) {
        if (!strchr(assigners, value.text[i]))
            continue;
        if (!is_name((struct span){value.text, i}))
            break;
        secrecy = secrets_judge_name((struct span){value.text, i});
        put(output, (struct span){value.text, i + 1});
        value = (struct span){value.text + i + 1, value.length - i - 1};
        i = (size_t)-1;
    }
    if (secrecy)
        put(output, is_harmless_under(secrecy, value) ? value : span_of(mask));
    else if (is_url(value))
        add_url(output, value);
    else if (is_plain_word(value))
        put(output, value);
    else if (has(value, '/') || glob_matches(span_of("*.[a-z]*"), value) || exists(output, value))
        add_path(output, value, true);
    else
        put(output, span_of(mask));
}

void secrets_add_value(const struct secrets_output *output, struct span value, enum secrecy secrecy) {
    add_value(output, value, secrecy, "=");
}

bool secrets_is_token(struct span word) {
    return word.length >= SHORTEST_TOKEN && !text_is_plain(word, "_") &&
           (globs_match(issuers_prefixes, ' ', word) || glob_matches(span_of("*[0-9]*[0-9]*"), word));
}

void secrets_add_argument(const struct secrets_output *output, struct span argument, struct command_line *line) {
    struct span value = argument, name = span_cut(&value, '=');
    bool is_option = glob_matches(span_of("--[A-Za-z]*"), name) && is_name(name);
    if (is_option && name.length == argument.length)
        put(output, argument);
    else if (glob_matches(span_of("-p*[!a-z_-]*"), name) ||
             (span_starts(name, "-p") && name.length > 2 && !globs_match(options_with_p, ' ', name)))
        put(output, span_of("-p" SECRETS_MASK));
    else
        secrets_add_value(output, argument, is_option ? SECRECY_NONE : line->named);
    bool may_be_name = name.length == argument.length && (is_option || !exists(output, name));
    /* An option may take several keys. */
    if (!(line->named == SECRECY_CERTAIN && line->in_option && !span_starts(argument, "-") && may_be_name)) {
        line->named = may_be_name ? secrets_judge_name(name) : SECRECY_NONE;
        line->in_option = is_option;
    }
}

/* In "bad token: 'abc'" and "Bearer abc" a word names the next. In "the key is missing" it does not. */
void secrets_add_prose(const struct secrets_output *output, struct span message) {
    enum secrecy named = SECRECY_NONE;
    bool is_assigned = false, names_symbol = false;
    for (size_t start = 0, i = 0; i <= message.length; i++) {
        bool is_in_url = i < message.length && is_url((struct span){message.text + start, i - start});
        if (i < message.length && !strchr(is_in_url ? " '\"" : " '\"`()[]{}<>,;|", message.text[i]))
            continue;
        struct span word = {message.text + start, i - start};
        while (word.length && strchr(".:=!?", word.text[word.length - 1]))
            word.length--;
        struct span rest = {word.text + word.length, i - start - word.length + (i < message.length)};
        start = i + 1;
        bool is_scheme = globs_match("Bearer Basic", ' ', word);
        bool is_plain = text_is_plain(word, globs_match("*::* *:True *:False", ' ', word) ? "_:=" : "-_.+*/#&%@!");
        is_plain |= names_symbol && span_starts(word, "_Z") && !glob_matches(span_of("*[!A-Za-z0-9_]*"), word);
        if (word.length && !is_scheme && named && (is_assigned || glob_matches(span_of("*[0-9]*[0-9]*[0-9]*"), word)))
            add_value(output, word, named, "");
        else if (is_plain && !globs_match(issuers_prefixes, ' ', word))
            put(output, word);
        else
            add_value(output, word, SECRECY_NONE, "=");
        put(output, rest);
        if (word.length) {
            named = is_scheme ? SECRECY_CERTAIN : secrets_judge_name(word);
            is_assigned = is_scheme;
            names_symbol = span_is(word, "symbol");
        }
        is_assigned |=
            has(rest, ':') || has(rest, '=') || (named && !word.length && (has(rest, '\'') || has(rest, '"')));
    }
}

static void add_settings(const struct secrets_output *output, struct span list) {
    for (size_t start = 0, i = 0; i <= list.length; i++) {
        if (i < list.length && !strchr(",; ", list.text[i]))
            continue;
        struct span item = {list.text + start, i - start};
        if (span_starts(item, "--") && is_name(item))
            put(output, item);
        else
            add_value(output, item, SECRECY_NONE, "=:");
        put(output, (struct span){list.text + i, i < list.length});
        start = i + 1;
    }
}

/* So that jobs stay apart. */
static void add_hash(const struct secrets_output *output, struct span value) {
    uint64_t hash = checksum(value.text, value.length);
    put(output, span_of(mask));
    for (int shift = 28; shift >= 0; shift -= 4)
        put(output, (struct span){&"0123456789abcdef"[hash >> shift & 15], 1});
}

void secrets_add_variable(const struct secrets_output *output, struct span name, struct span value) {
    bool has_url = value.length && memmem(value.text, value.length, "://", 3);
    if (globs_match(verbatim_variables, ' ', name) && !has_url)
        put(output, value);
    else if (globs_match(job_variables, ' ', name) && !is_plain_word(value))
        add_hash(output, value);
    else if (globs_match(lists_of_settings, ' ', name) && !has_url)
        add_settings(output, value);
    else
        secrets_add_value(output, value, secrets_judge_name(name));
}

void secrets_add_message(const struct secrets_output *output, struct span message) {
    for (size_t start = 0, i = 0; i <= message.length; i++) {
        if (i < message.length && !strchr(" \t\"'`()", message.text[i]))
            continue;
        struct span word = {message.text + start, i - start};
        bool is_mangled = span_starts(word, "_Z");
        if (is_url(word) || glob_matches(span_of("-*[A-Za-z0-9_]=?*"), word))
            secrets_add_value(output, word, SECRECY_NONE);
        else if (has(word, '/'))
            add_path(output, word, true);
        else
            put(output, !is_mangled && secrets_is_token(word) ? span_of(mask) : word);
        put(output, (struct span){message.text + i, i < message.length});
        start = i + 1;
    }
}
