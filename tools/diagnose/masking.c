#include "tools/diagnose/masking.h"

#include "tools/base/pattern.h"
#include "tools/render/json.h"

#include <ctype.h>
#include <limits.h>

/* Returns whether it is new. */
static bool add(struct masks *masks, const char *secret, const char *replacement) {
    for (size_t i = 0; secret && i < masks->count; i++)
        if (strcmp(masks->items[i].secret, secret) == 0)
            return false;
    if (!secret || strlen(secret) <= 1)
        return false;
    *VECTOR_PUSH(*masks) = (struct mask){secret, replacement};
    return true;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void add_home(struct masks *masks, const char *path) {
    struct stat home, root;
    if (add(masks, path, "~") && stat(path, &home) == 0 && stat("/", &root) == 0 && !is_same_file(&home, &root))
        *VECTOR_PUSH(masks->homes) = home;
}

struct masks masks_of(const struct run *run) {
    struct masks masks = {0};
    for (size_t i = 0; i < run->all.count; i++) {
        const struct note *identity = run->all.items[i]->identity;
        for (const char *home = NULL; (home = note_next(identity, FIELD(process, home), home));)
            add_home(&masks, home);
        add_home(&masks, note_text(identity, FIELD(process, real_home)));
        add(&masks, note_text(identity, FIELD(process, host)), "HOST");
        add(&masks, note_variable(identity, "MASTER_ADDR"), "HOST");
    }
    /* The trace itself may lie in the home folder of whoever reads it. */
    add_home(&masks, getenv("HOME"));
    return masks;
}

void masks_free(struct masks *masks) {
    map_free(&masks->places, free);
    free(masks->homes.items);
    free(masks->items);
}

struct place {
    bool exists, is_home;
};

static const struct place *look_at(struct masks *masks, struct span path) {
    struct place *place = map_get(&masks->places, map_key(path));
    if (place)
        return place;
    char *copy = string_format("%.*s", (int)path.length, path.text);
    struct stat status;
    map_put(&masks->places, map_key(path), place = allocate(sizeof *place));
    place->exists = stat(copy, &status) == 0;
    for (size_t i = 0; place->exists && i < masks->homes.count; i++)
        place->is_home |= is_same_file(&status, &masks->homes.items[i]);
    free(copy);
    return place;
}

/* Links and mounts give a home folder any number of names. This is the length of one at `at`, if this machine has it.
 */
static size_t match_other_name(struct masks *masks, const char *start, const char *at) {
    if (*at != '/' || !masks->homes.count || (at > start && !strchr(" \"'`=:,;([", at[-1])))
        return 0;
    for (size_t length = 0; at[length] == '/' && length < PATH_MAX;) {
        length += 1 + strcspn(at + length + 1, "/ \"'`:,;)]");
        const struct place *place = look_at(masks, (struct span){at, length});
        if (place->is_home || !place->exists)
            return place->is_home ? length : 0;
    }
    return 0;
}

/* The length of the secret at `at`, if it stands there as a whole. A host also goes by the first label of its name. */
static size_t match(const struct mask *mask, const char *start, const char *at) {
    bool is_folder = mask->secret[0] == '/';
    size_t length = strlen(mask->secret);
    while (length > 1 && mask->secret[length - 1] == '/')
        length--;
    if (strncmp(at, mask->secret, length) != 0)
        length = is_folder || isdigit((unsigned char)mask->secret[0]) ? 0 : strcspn(mask->secret, ".");
    bool is_whole = length > 1 && strncmp(at, mask->secret, length) == 0 && !isalnum((unsigned char)at[length]) &&
                    (is_folder || at == start || !isalnum((unsigned char)at[-1]));
    return is_whole ? length : 0;
}

void masks_apply(struct masks *masks, struct text *result, const char *text) {
    for (const char *at = text; *at;) {
        size_t longest = match_other_name(masks, text, at);
        const char *best = longest ? "~" : NULL;
        for (size_t i = 0; i < masks->count; i++) {
            size_t length = *at == masks->items[i].secret[0] ? match(&masks->items[i], text, at) : 0;
            if (length > longest) {
                longest = length;
                best = masks->items[i].replacement;
            }
        }
        if (best)
            text_add(result, best);
        else
            text_add_char(result, *at);
        at += best ? longest : 1;
    }
}

static void add_character(struct text *text, unsigned long character) {
    int following = character < 0x80 ? 0 : character < 0x800 ? 1 : 2;
    text_add_char(text, (char)((following ? 0xff80 >> following : 0) | character >> 6 * following));
    while (following--)
        text_add_char(text, (char)(0x80 | (character >> 6 * following & 0x3f)));
}

/* Decodes the string that the text starts with, and gives its length with both quotes. */
static size_t read_string(struct text *value, struct span json) {
    size_t at = 1;
    for (value->length = 0; at + 1 < json.length && json.text[at] != '"'; at++) {
        char digits[5] = "";
        if (json.text[at] == '\\' && json.text[++at] == 'u' && at + 4 < json.length) {
            add_character(value, strtoul(memcpy(digits, json.text + at + 1, 4), NULL, 16));
            at += 4;
        } else {
            text_add_char(value, json.text[at]);
        }
    }
    return at < json.length ? at + 1 : json.length;
}

void masks_apply_to_json(struct masks *masks, struct text *result, struct span json) {
    struct text value = {0}, masked = {0};
    struct json quoted = {0};
    bool is_own_word = false; /* such as "gpu-idle", on a host that is called gpu */
    for (size_t at = 0, length; at < json.length; at += length) {
        bool is_string = json.text[at] == '"';
        length = is_string ? read_string(&value, (struct span){json.text + at, json.length - at}) : 1;
        bool is_key = is_string && at + length < json.length && json.text[at + length] == ':';
        if (is_key)
            is_own_word = name_matches(text_string(&value), "id|severity|kind");
        if (!is_string || is_key || is_own_word) {
            text_add_span(result, (struct span){json.text + at, length});
            is_own_word &= json.text[at] != ',';
            continue;
        }
        masked.length = quoted.text.length = 0;
        quoted.after_value = false;
        masks_apply(masks, &masked, text_string(&value));
        json_span(&quoted, NULL, text_span(&masked));
        text_add_span(result, text_span(&quoted.text));
    }
    json_free(&quoted);
    text_free(&masked);
    text_free(&value);
}
