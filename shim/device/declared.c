/*
 * Reads the common part of the Itanium C++ ABI's grammar, and stops at anything else, such as a lambda.
 *
 * In _Z4normP6__halfPKS0_S2_i, the function `norm` takes (__half *, const __half *, const __half *, int). A type is
 * spelt out once, and then named by its place among those seen so far: S_, S0_, S1_ and so on. So each is remembered as
 * it ends, along with each prefix of a name. T_, T0_ and so on are the function's own template arguments.
 */
#include "shim/device/declared.h"

#include "common/count.h"

#include <string.h>

enum {
    DEEPEST = 24
};

struct list {
    unsigned count;
    struct declared items[128];
};

struct parser {
    const char *at; /* NULL once it has given up */
    unsigned depth;
    struct list seen, arguments;
};

static const struct declared other = {DECLARED_OTHER, 0};

static struct declared take_type(struct parser *parser);

static char next(const struct parser *parser) {
    return parser->at ? *parser->at : '\0';
}

static bool take(struct parser *parser, const char *start) {
    bool is_there = parser->at && strncmp(parser->at, start, strlen(start)) == 0;
    if (is_there)
        parser->at += strlen(start);
    return is_there;
}

static struct declared give_up(struct parser *parser) {
    parser->at = NULL;
    return other;
}

static struct declared add(struct list *list, struct declared type) {
    if (list->count < COUNT_OF(list->items))
        list->items[list->count++] = type;
    return type;
}

static int digit_of(char letter, unsigned base) {
    return letter >= '0' && letter <= '9'                ? letter - '0'
           : base > 10 && letter >= 'A' && letter <= 'Z' ? letter - 'A' + 10
                                                         : -1;
}

static unsigned take_number(struct parser *parser, unsigned base) {
    unsigned number = 0;
    for (int digit; (digit = digit_of(next(parser), base)) >= 0; parser->at++)
        number = number * base + (unsigned)digit;
    return number;
}

static struct declared take_reference(struct parser *parser, const struct list *list, unsigned base) {
    unsigned place = next(parser) == '_' ? 0 : take_number(parser, base) + 1;
    return take(parser, "_") && place < list->count ? list->items[place] : give_up(parser);
}

static void take_identifier(struct parser *parser) {
    take(parser, "L"); /* static */
    do {
        unsigned length = take_number(parser, 10);
        parser->at = length && strnlen(parser->at, length) == length ? parser->at + length : NULL;
    } while (take(parser, "B"));
}

/* Up to their E. `list` may be NULL. */
static void take_arguments(struct parser *parser, struct list *list) {
    if (list)
        list->count = 0;
    for (parser->depth++; parser->at && !take(parser, "E");) {
        struct declared argument = other;
        if (parser->depth > DEEPEST) {
            give_up(parser);
        } else if (take(parser, "J")) {
            take_arguments(parser, NULL);
        } else if (take(parser, "L")) {
            take_type(parser);
            parser->at = parser->at ? strchr(parser->at, 'E') : NULL;
            take(parser, "E");
        } else {
            argument = take_type(parser);
        }
        if (list)
            add(list, argument);
    }
    parser->depth--;
}

/* Remembers its prefixes, and not itself. Returns whether it ends with template arguments, which go to `list`. */
static bool take_name(struct parser *parser, struct list *list) {
    bool is_nested = take(parser, "N"), is_template = false, is_new = false;
    if (!take(parser, "St") && is_nested && take(parser, "S"))
        take_reference(parser, &parser->seen, 36);
    do {
        if (is_new)
            add(&parser->seen, other);
        is_new = true;
        if ((is_template = take(parser, "I")))
            take_arguments(parser, list);
        else
            take_identifier(parser);
    } while (parser->at && (is_nested ? !take(parser, "E") : next(parser) == 'I'));
    return is_template;
}

static struct declared take_compound_type(struct parser *parser) {
    if (next(parser) && strchr("rVK", next(parser))) {
        parser->at += strspn(parser->at, "rVK");
        return add(&parser->seen, take_type(parser));
    }
    if (take(parser, "P") || take(parser, "R")) {
        take_type(parser);
        return add(&parser->seen, (struct declared){DECLARED_POINTER, sizeof(void *)});
    }
    if (take(parser, "T"))
        return add(&parser->seen, take_reference(parser, &parser->arguments, 10));
    if (next(parser) == 'S' && parser->at[1] != 't') {
        parser->at++;
        struct declared known = take_reference(parser, &parser->seen, 36);
        if (!take(parser, "I"))
            return known;
        take_arguments(parser, NULL);
    } else {
        take_name(parser, NULL);
    }
    return add(&parser->seen, other);
}

static struct declared take_type(struct parser *parser) {
    static const char letters[] = "vbcahstijflmxyd";
    static const uint8_t sizes[] = {0, 1, 1, 1, 1, 2, 2, 4, 4, 4, 8, 8, 8, 8, 8};
    const char *letter = next(parser) ? strchr(letters, next(parser)) : NULL;
    if (letter) {
        parser->at++;
        return (struct declared){DECLARED_NUMBER, sizes[letter - letters]};
    }
    struct declared type = ++parser->depth > DEEPEST ? give_up(parser) : take_compound_type(parser);
    parser->depth--;
    return type;
}

unsigned declared_parameters(const char *name, struct declared *parameters, unsigned most) {
    struct parser parser = {.at = name};
    unsigned count = 0;
    if (!take(&parser, "_Z"))
        return 0;
    if (take_name(&parser, &parser.arguments))
        take_type(&parser); /* of its result */
    while (count < most && next(&parser) && next(&parser) != 'v') {
        parameters[count] = take_type(&parser);
        count += parser.at != NULL;
    }
    return count;
}
