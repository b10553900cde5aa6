#include "tools/diagnose/masking.h"

#include <ctype.h>

static void add(struct masks *masks, const char *secret, const char *replacement) {
    for (size_t i = 0; secret && i < masks->count; i++)
        if (strcmp(masks->items[i].secret, secret) == 0)
            return;
    if (secret && strlen(secret) > 1)
        *VECTOR_PUSH(*masks) = (struct mask){secret, replacement};
}

struct masks masks_of(const struct run *run) {
    struct masks masks = {0};
    for (size_t i = 0; i < run->all.count; i++) {
        const struct note *identity = run->all.items[i]->identity;
        add(&masks, note_text(identity, "home"), "~");
        add(&masks, note_text(identity, "host"), "HOST");
        add(&masks, note_variable(identity, "MASTER_ADDR"), "HOST");
    }
    /* The trace itself may lie in the home folder of whoever reads it. */
    add(&masks, getenv("HOME"), "~");
    return masks;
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

void masks_apply(const struct masks *masks, struct text *result, const char *text) {
    for (const char *at = text; *at;) {
        const struct mask *best = NULL;
        size_t longest = 0;
        for (size_t i = 0; i < masks->count; i++) {
            size_t length = *at == masks->items[i].secret[0] ? match(&masks->items[i], text, at) : 0;
            if (length > longest) {
                longest = length;
                best = &masks->items[i];
            }
        }
        if (best)
            text_add(result, best->replacement);
        else
            text_add_char(result, *at);
        at += best ? longest : 1;
    }
}
