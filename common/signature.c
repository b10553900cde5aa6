#include "common/signature.h"

#include "common/count.h"
#include "common/varint.h"

typedef char word[20];

static const word families[] = {
    "",
#define LIBRARY(constant, product, form, newest, word, ...) word,
#include "common/api/libraries.def"
};
static const word traits[] = {
#define EFFECT(constant, word) word,
#include "common/api/effects.def"
};
static const word accesses[] = {"value", "copy", "in", "host-in", "out"};
static const word roles[] = {"", "create", "set", "get", "destroy"};

static int word_index(struct span text, const word *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (span_is(text, words[i]))
            return (int)i;
    return -1;
}

struct value_type value_type_parse(struct span text) {
    static const struct {
        char name[9];
        uint8_t kind, size;
    } builtins[] = {
        {"void", VALUE_VOID, 0},       {"i8", VALUE_SIGNED, 1},     {"i16", VALUE_SIGNED, 2},
        {"i32", VALUE_SIGNED, 4},      {"i64", VALUE_SIGNED, 8},    {"u8", VALUE_UNSIGNED, 1},
        {"u16", VALUE_UNSIGNED, 2},    {"u32", VALUE_UNSIGNED, 4},  {"u64", VALUE_UNSIGNED, 8},
        {"f32", VALUE_FLOAT, 4},       {"f64", VALUE_FLOAT, 8},     {"ptr", VALUE_POINTER, 8},
        {"char", VALUE_CHAR, 1},       {"handle", VALUE_HANDLE, 8}, {"byte", VALUE_BYTE, 1},
        {"handle32", VALUE_HANDLE, 4},
    };
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (span_is(text, builtins[i].name))
            return (struct value_type){builtins[i].kind, builtins[i].size, text};
    return (struct value_type){VALUE_NAMED, 4, text};
}

static int parse_index(struct span text) {
    if (!text.length)
        return NO_PARAMETER;
    int64_t index = span_number(text);
    return index >= 0 && index < MAX_PARAMETERS ? (int)index : MAX_PARAMETERS;
}

static bool parse_parameter(struct span text, struct parameter *parameter) {
    parameter->name = span_cut(&text, ',');
    parameter->c_type = span_cut(&text, ',');
    int access = word_index(span_cut(&text, ','), accesses, COUNT_OF(accesses));
    parameter->access = access < 0 ? ACCESS_VALUE : (enum access)access;
    parameter->type = value_type_parse(span_cut(&text, ','));
    struct span count = span_cut(&text, ',');
    parameter->count = 1;
    if (!count.length) {
        parameter->count_kind = COUNT_ONE;
    } else if (span_is(count, "nul")) {
        parameter->count_kind = COUNT_TERMINATED;
    } else if (count.text[0] == '#') {
        span_cut(&count, '#');
        parameter->count_kind = COUNT_PARAMETER;
        parameter->count = parse_index(count);
    } else {
        parameter->count_kind = COUNT_FIXED;
        parameter->count = (int)(span_number(count) & 0xffff);
    }
    parameter->written = parse_index(span_cut(&text, ','));
    parameter->selector = parse_index(span_cut(&text, ','));
    return access >= 0;
}

static bool indexes_are_in_range(const struct signature *signature) {
    int count = signature->parameter_count;
    for (int i = 0; i < count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        if (parameter->written >= count || parameter->selector >= count)
            return false;
        if (parameter->count_kind == COUNT_PARAMETER && (parameter->count < 0 || parameter->count >= count))
            return false;
    }
    return signature->subject < count && signature->key < count &&
           (signature->role == ROLE_NONE || signature->subject >= 0);
}

enum family signature_family(struct span row) {
    span_cut(&row, ';');
    span_cut(&row, ';');
    int family = word_index(span_cut(&row, ';'), families, COUNT_OF(families));
    return family < 0 ? FAMILY_NONE : (enum family)family;
}

uint64_t signature_traits(struct span row) {
    for (int field = 0; field < 4; field++)
        span_cut(&row, ';');
    uint64_t found = 0;
    for (struct span words = span_cut(&row, ';'); words.length;) {
        int trait = word_index(span_cut(&words, ','), traits, COUNT_OF(traits));
        found |= trait < 0 ? 0 : 1ULL << trait;
    }
    return found;
}

bool signature_parse(struct span row, struct signature *signature) {
    signature->family = signature_family(row);
    signature->traits = signature_traits(row);
    signature->name = span_cut(&row, ';');
    span_cut(&row, ';');
    span_cut(&row, ';');

    struct span result = span_cut(&row, ';');
    signature->result_c_type = span_cut(&result, ',');
    signature->result = value_type_parse(result);

    span_cut(&row, ';');
    struct span effect = span_cut(&row, ';');
    int role = word_index(span_cut(&effect, ','), roles, COUNT_OF(roles));
    signature->role = role < 0 ? ROLE_NONE : (enum role)role;
    signature->subject = parse_index(span_cut(&effect, ','));
    signature->key = parse_index(effect);

    for (signature->parameter_count = 0; row.length; signature->parameter_count++)
        if (signature->parameter_count == MAX_PARAMETERS ||
            !parse_parameter(span_cut(&row, ';'), &signature->parameters[signature->parameter_count]))
            return false;
    return signature->name.length && indexes_are_in_range(signature);
}

int signature_find(const struct signature *signature, const char *parameter) {
    for (int i = 0; i < signature->parameter_count; i++)
        if (span_is(signature->parameters[i].name, parameter))
            return i;
    return NO_PARAMETER;
}

bool row_applies(struct span row, unsigned version) {
    span_cut(&row, ';');
    struct span last = span_cut(&row, ';');
    struct span first = span_cut(&last, '-');
    return (!first.length || version >= span_number(first)) && (!last.length || version <= span_number(last));
}

enum keeping signature_keeping(const struct signature *signature, int index) {
    const struct parameter *parameter = &signature->parameters[index];
    bool is_factor = parameter->access == ACCESS_HOST_IN ||
                     (parameter->type.kind == VALUE_BYTE && parameter->count_kind == COUNT_FIXED);
    if (parameter->access == ACCESS_OUT || parameter->type.kind == VALUE_POINTER || is_factor)
        return KEPT_NOTHING;
    if (parameter->type.kind != VALUE_HANDLE)
        return KEPT_VALUE;
    static const char identities[][16] = {"CUstream", "cudaStream_t", "CUgraphExec", "cudaGraphExec_t"};
    for (size_t i = 0; i < sizeof identities / sizeof *identities; i++)
        if (span_is(parameter->c_type, identities[i]))
            return KEPT_VALUE;
    return signature->family > FAMILY_RUNTIME ? KEPT_CONTENT : KEPT_NOTHING;
}

static bool take_bytes(const uint8_t **at, const uint8_t *end, struct argument *argument) {
    uint64_t size_plus_one;
    if (!varint_take(at, end, &size_plus_one) || size_plus_one > (uint64_t)(end - *at) + 1)
        return false;
    if (size_plus_one) {
        argument->bytes = *at;
        argument->size = size_plus_one - 1;
        *at += argument->size;
    }
    return true;
}

bool arguments_split(const struct signature *signature, const uint8_t *at, const uint8_t *end,
                     struct argument *arguments) {
    bool whole = true;
    for (int i = 0; i < signature->parameter_count; i++) {
        enum access access = signature->parameters[i].access;
        arguments[i] = (struct argument){0};
        if (whole && access != ACCESS_COPY)
            whole = varint_take(&at, end, &arguments[i].value);
        if (whole && access != ACCESS_VALUE && access != ACCESS_OUT)
            whole = take_bytes(&at, end, &arguments[i]);
    }
    return whole;
}

uint8_t *arguments_join(const struct signature *signature, const struct argument *arguments, bool with_pointers,
                        uint8_t *at) {
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        bool is_pointer = parameter->access != ACCESS_VALUE || parameter->type.kind == VALUE_POINTER;
        if (parameter->access != ACCESS_COPY)
            at = varint_put(at, is_pointer && !with_pointers ? 0 : arguments[i].value);
        if (parameter->access != ACCESS_VALUE && parameter->access != ACCESS_OUT)
            at = varint_put_bytes(at, arguments[i].bytes, arguments[i].size);
    }
    return at;
}

void arguments_add_outputs(const struct signature *signature, const uint8_t *at, const uint8_t *end,
                           struct argument *arguments) {
    for (int i = 0; i < signature->parameter_count; i++)
        if (signature->parameters[i].access == ACCESS_OUT && !take_bytes(&at, end, &arguments[i]))
            return;
}
