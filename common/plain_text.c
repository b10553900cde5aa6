#include "common/plain_text.h"

enum {
    LONGEST_RUN = 32,
    LONGEST_WORD = 15,
    LONGEST_NUMBER = 14,
    LONGEST_CODE = 9, /* such as 8x7B or enp65s0f0, too short to be a key */
    SHORTEST_HASH = 8,
    FEWEST_LETTERS_TO_JUDGE = 9,
    LEAST_LIKELIHOOD = -6,
    MOST_CONSONANTS = 5,
};

enum kind {
    MARK,
    LOWER,
    UPPER,
    DIGIT
};

static enum kind kind_of(char c) {
    return c >= 'a' && c <= 'z' ? LOWER : c >= 'A' && c <= 'Z' ? UPPER : c >= '0' && c <= '9' ? DIGIT : MARK;
}

/* Of letters and digits. Random text changes between their kinds every other character, and cannot be spoken. */
static bool run_is_plain(struct span run) {
    size_t parts = 0, part_length = 0, consonants = 0, digits = 0, hexadecimals = 0;
    if (run.length < SHORTEST_HASH)
        return true;
    for (size_t i = 0; i < run.length; i++) {
        enum kind kind = kind_of(run.text[i]), before = i ? kind_of(run.text[i - 1]) : MARK;
        bool starts_part = kind != before && !(before == UPPER && kind == LOWER && part_length == 1);
        parts += starts_part;
        part_length = starts_part ? 1 : part_length + 1;
        consonants = kind == DIGIT || strchr("aeiouy", run.text[i] | 0x20) ? 0 : starts_part ? 1 : consonants + 1;
        digits += kind == DIGIT;
        hexadecimals += kind == DIGIT || strchr("abcdef", run.text[i] | 0x20);
        if (part_length > (kind == DIGIT ? LONGEST_NUMBER : LONGEST_WORD) ||
            (consonants > MOST_CONSONANTS && run.length > LONGEST_CODE))
            return false;
    }
    bool is_hexadecimal = hexadecimals == run.length && digits < run.length;
    return !is_hexadecimal && run.length <= LONGEST_RUN &&
           (run.length <= LONGEST_CODE || 3 * parts <= run.length + (run.length <= LONGEST_WORD));
}

/* In bits, against random text: by how common each letter is in names, and by changes of kind within a word. */
static bool is_likely_typed(struct span text) {
    static const signed char commonness[] = {1, -1, 0, 0,  2, -1, -1, 0, 1,  -3, -2, 1,  0,
                                             1, 1,  0, -3, 1, 1,  1,  0, -2, -2, -2, -1, -3};
    int likelihood = 0, letters = 0;
    for (size_t i = 0; i < text.length; i++) {
        enum kind kind = kind_of(text.text[i]), before = i ? kind_of(text.text[i - 1]) : MARK;
        bool starts_word =
            i + 2 < text.length && kind_of(text.text[i + 1]) == LOWER && kind_of(text.text[i + 2]) == LOWER;
        bool is_by_digit = before == DIGIT || (i + 1 < text.length && kind_of(text.text[i + 1]) == DIGIT);
        /* As in 8x7B and v2. */
        if ((kind == LOWER || kind == UPPER) && !(is_by_digit && strchr("xvB", text.text[i]))) {
            letters++;
            likelihood += commonness[(text.text[i] | 0x20) - 'a'] - 2 * (before == DIGIT);
        }
        likelihood -= 4 * (kind == UPPER && before == LOWER && !starts_word);
    }
    return letters < FEWEST_LETTERS_TO_JUDGE || likelihood > LEAST_LIKELIHOOD;
}

bool text_is_plain(struct span text, const char *marks) {
    for (size_t start = 0, i = 0; i <= text.length; i++) {
        if (i < text.length && kind_of(text.text[i]) != MARK)
            continue;
        if (!run_is_plain((struct span){text.text + start, i - start}) ||
            (i < text.length && !strchr(marks, text.text[i])))
            return false;
        start = i + 1;
    }
    return is_likely_typed(text);
}
