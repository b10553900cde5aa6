#include "tools/diagnose/limits.h"

#include "tools/analysis/geometry.h"
#include "tools/base/pattern.h"
#include "tools/libraries/data_type.h"
#include "tools/state/attribute.h"

#include <ctype.h>
#include <stdio.h>

#define UNKNOWN INT64_MIN

enum {
    SHARED_WITHOUT_ASKING = 48 << 10
};

static const struct limit limits[] = {
#define LIMIT(functions, when, what, value, relation, ...) \
    {functions, when, what, value, RELATION_##relation, __VA_ARGS__},
#include "common/api/limits.def"
#undef LIMIT
};

struct subject {
    const struct objects *objects;
    struct arguments arguments;
    const struct note *device, *failure;
    int64_t allowed_shared;
};

static int64_t multiply(int64_t a, int64_t b) {
    int64_t product;
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static int64_t add(int64_t a, int64_t b) {
    int64_t sum;
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static int64_t noted(const struct note *note, const char *key) {
    struct number_field field;
    snprintf(field.key, sizeof field.key, "%s", key);
    return note_number(note, &field, UNKNOWN);
}

/* A driver that does not know an attribute may answer 0. */
static int64_t noted_limit(const struct note *note, const char *key) {
    return noted(note, key) > 0 ? noted(note, key) : UNKNOWN;
}

static int64_t of_kernel(const struct subject *subject, const char *key) {
    if (strcmp(key, "max_dynamic_shared") != 0)
        return noted_limit(subject->failure, key);
    int64_t told = noted_limit(subject->failure, key);
    return subject->allowed_shared >= 0 ? subject->allowed_shared : told != UNKNOWN ? told : SHARED_WITHOUT_ASKING;
}

static int64_t of_launch(const struct subject *subject, const char *owner, const char *key) {
    struct value config = argument_named(&subject->arguments, "config");
    if (strcmp(owner, "launch") == 0)
        return argument_integer(&subject->arguments, "sharedMem|sharedMemBytes",
                                value_integer(value_field(config, "dynamicSmemBytes"),
                                              value_integer(value_field(config, "sharedMemBytes"), UNKNOWN)));
    if (argument_find(&subject->arguments, "config") >= 0 && !value_is_known(config))
        return UNKNOWN;
    struct geometry geometry = geometry_of_launch(subject->arguments.call);
    return (strcmp(owner, "grid") == 0 ? geometry.grid : geometry.block)[*key - 'x'];
}

static int64_t product_of(struct value value) {
    int64_t product = value_integer(value, UNKNOWN);
    for (size_t i = 1; value.is_list && i < value.count; i++)
        product = multiply(product, value_integer(value_element(value, i), UNKNOWN));
    return product;
}

/* "owner.key[0]", of which only the owner is needed. */
struct term {
    char owner[64], key[sizeof(struct number_field)];
    bool takes_first;
};

static struct term term_of(struct span text) {
    struct term term = {.takes_first = text.length && text.text[text.length - 1] == ']'};
    text.length -= term.takes_first ? strlen("[0]") : 0;
    struct span owner = span_cut(&text, '.');
    snprintf(term.owner, sizeof term.owner, "%.*s", (int)owner.length, owner.text);
    snprintf(term.key, sizeof term.key, "%.*s", (int)text.length, text.text);
    return term;
}

static struct value argument_of(const struct subject *subject, const struct term *term) {
    return *term->key ? object_argument(objects_argument(subject->objects, &subject->arguments, term->owner), term->key)
                      : argument_named(&subject->arguments, term->owner);
}

static int64_t evaluate_term(const struct subject *subject, struct span text) {
    if (isdigit((uint8_t)*text.text))
        return (int64_t)span_number(text);
    struct term term = term_of(text);
    if (strcmp(term.owner, "device") == 0)
        return noted_limit(subject->device, term.key);
    if (strcmp(term.owner, "kernel") == 0)
        return of_kernel(subject, term.key);
    if (name_matches(term.owner, "grid|block|launch"))
        return of_launch(subject, term.owner, term.key);
    int64_t plain = product_of(argument_named(&subject->arguments, term.owner));
    if (strcmp(term.key, "bytes") == 0)
        return data_type_of_cuda(plain) ? (int64_t)(data_type_of_cuda(plain)->bits + 7) / 8 : UNKNOWN;
    if (strcmp(term.key, "uneven") == 0)
        return plain > 0 ? plain / (plain & -plain) : UNKNOWN;
    struct value value = argument_of(subject, &term);
    return term.takes_first ? value_integer(value, UNKNOWN) : product_of(value);
}

static int64_t evaluate(const struct subject *subject, const char *expression) {
    int64_t sum = 0, product = 1;
    for (struct span rest = span_of(expression);;) {
        product = multiply(product, evaluate_term(subject, span_cut(&rest, ' ')));
        struct span joint = span_cut(&rest, ' ');
        if (span_is(joint, "*"))
            continue;
        sum = add(sum, product);
        product = 1;
        if (!joint.length || (span_is(joint, "or") && sum != UNKNOWN))
            return sum;
        sum = span_is(joint, "or") ? 0 : sum;
    }
}

static bool holds(const struct subject *subject, const char *condition) {
    struct span rest = span_of(condition);
    struct term term = term_of(span_cut(&rest, ' '));
    span_cut(&rest, ' ');
    struct value value = argument_of(subject, &term);
    return isdigit((uint8_t)*rest.text) ? value_integer(value, UNKNOWN) == (int64_t)span_number(rest)
                                        : value_is_known(value) && span_matches(value_name(value), rest.text);
}

static bool is_broken(struct breach breach) {
    if (breach.value == UNKNOWN || breach.bound < 0) /* a negative bound is itself the wrong argument */
        return false;
    return breach.limit->relation == RELATION_MOST    ? breach.value > breach.bound
           : breach.limit->relation == RELATION_LEAST ? breach.value < breach.bound
                                                      : breach.bound > 0 && breach.value % breach.bound;
}

static const struct note *device_note(const struct catalog *catalog, int index) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(catalog, NOTE(device), &at));)
        if (index < 0 || note_number(note, FIELD(device, index), -1) == index)
            return note;
    return NULL;
}

struct breach limits_check(const struct model *model, const struct call *call, int64_t allowed_shared) {
    const struct catalog *catalog = &model->process->catalog;
    struct subject subject = {.objects = &model->objects,
                              .device = device_note(catalog, call->device),
                              .failure = catalog_failure(catalog, call->lane, call->serial),
                              .allowed_shared = allowed_shared};
    char name[128];
    snprintf(name, sizeof name, " %s ", call->function->name);
    arguments_decode(&subject.arguments, call);
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits) && subject.arguments.are_known;
         limit++) {
        if (!strstr(limit->functions, name) || (*limit->when && !holds(&subject, limit->when)))
            continue;
        struct breach breach = {limit, evaluate(&subject, limit->value), evaluate(&subject, limit->bound)};
        if (is_broken(breach))
            return breach;
    }
    return (struct breach){0};
}
