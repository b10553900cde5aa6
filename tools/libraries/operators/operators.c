/* Products, convolutions and collectives get the kinds and the fields that their libraries' calls have. */
#include "tools/libraries/operators/operators.h"

#include "tools/base/pattern.h"

enum {
    MOST_INPUTS = 12,
    MOST_SHOWN = 3,
};

/* Each is a list with an item for each argument, as in "[[64,3],[]]" and "[float,Scalar]". */
struct inputs {
    struct span shapes[MOST_INPUTS], types[MOST_INPUTS], strides[MOST_INPUTS];
};

static struct span text_of(const struct arguments *arguments, const char *name) {
    struct value value = argument_named(arguments, name);
    return value.bytes && value.kind == VALUE_CHAR ? (struct span){(const char *)value.bytes, value.count}
                                                   : span_of("");
}

static void split(struct span *items, struct span list) {
    size_t count = 0, start = 1;
    int depth = 0;
    for (size_t i = 0; i < list.length && count < MOST_INPUTS; i++) {
        depth += (list.text[i] == '[') - (list.text[i] == ']');
        if (i && (!depth || (depth == 1 && list.text[i] == ','))) {
            items[count++] = (struct span){list.text + start, i - start};
            start = i + 1;
        }
    }
}

/* A list of tensors has none. */
static struct dims sizes_of(struct span list) {
    struct dims dims = {0};
    if (!span_starts(list, "[") || span_starts(list, "[[") || span_starts(list, "[]"))
        return dims;
    for (span_cut(&list, '['); list.length && dims.count < COUNT_OF(dims.items);) {
        struct span item = span_cut(&list, ',');
        if (span_starts(item, " "))
            span_cut(&item, ' ');
        dims.items[dims.count++] = span_number(item);
    }
    return dims;
}

static const struct data_type *type_named(struct span name) {
    static const struct {
        const char *names;
        struct data_type type;
    } types[] = {{"[Ff]loat", {"fp32", 32}},
                 {"[Dd]ouble", {"fp64", 64}},
                 {"?(c10::)Half", {"fp16", 16}},
                 {"?(c10::)BFloat16", {"bf16", 16}},
                 {"long?( int)|Long", {"int64", 64}},
                 {"[Ii]nt", {"int32", 32}},
                 {"unsigned char|Byte", {"uint8", 8}},
                 {"signed char|Char", {"int8", 8}},
                 {"[Bb]ool", {"bool", 8}},
                 {"?(c10::)Float8_e4m3*", {"fp8_e4m3", 8}},
                 {"?(c10::)Float8_e5m2*", {"fp8_e5m2", 8}}};
    for (size_t i = 0; name.length && i < COUNT_OF(types); i++)
        if (span_matches(name, types[i].names))
            return &types[i].type;
    return NULL;
}

/* A matrix that lies neither way is copied first. */
static char transposition(struct span strides) {
    struct dims dims = sizes_of(strides);
    return dims.count < 2 ? '\0' : dims.items[dims.count - 1] != 1 && dims.items[dims.count - 2] == 1 ? 'T' : 'N';
}

/* cuBLAS is column-major, so it gets the two matrices the other way round. */
static void describe_product(struct op_draft *draft, const struct inputs *inputs, size_t first, struct span precision) {
    struct dims a = sizes_of(inputs->shapes[first]), b = sizes_of(inputs->shapes[first + 1]);
    const struct data_type *type = type_named(inputs->types[first]);
    op_draft_set_kind(draft, "matmul");
    if (a.count < 2 || b.count != a.count)
        return;
    op_add_product(draft, b.items[b.count - 1], a.items[a.count - 2], a.items[a.count - 1],
                   dims_product(&a, 0, a.count - 2), type);
    char layout[] = {transposition(inputs->strides[first + 1]), transposition(inputs->strides[first]), '\0'};
    op_add_word(draft, "layout", layout[1] ? layout : "")->is_usual = !layout[0] || !layout[1];
    if (type && !strcmp(type->name, "fp32") && precision.length)
        op_add_word(draft, "compute_type", span_is(precision, "tf32") ? "tf32" : "fp32")->is_usual =
            !span_is(precision, "tf32");
}

static void add_tensor(struct op_draft *draft, const char *name, struct span shape) {
    struct dims dims = sizes_of(shape);
    if (dims.count)
        op_add_dims(draft, name, &dims);
}

static void add_type(struct op_draft *draft, struct span name) {
    if (type_named(name))
        op_add_type(draft, "dtype", type_named(name));
}

static void describe_tensors(struct op_draft *draft, const struct inputs *inputs) {
    static const char *const names[MOST_SHOWN] = {"a", "b", "c"};
    size_t count = 0, first = 0;
    for (size_t i = 0; i < MOST_INPUTS && count < MOST_SHOWN; i++) {
        if (!sizes_of(inputs->shapes[i]).count)
            continue;
        first = count ? first : i;
        add_tensor(draft, names[count++], inputs->shapes[i]);
    }
    add_type(draft, inputs->types[first]);
}

static void describe_convolution(struct op_draft *draft, const struct inputs *inputs, const char *ending) {
    static const struct {
        const char *ending, *kind;
        int x, w, y; /* their places among the arguments, or -1 */
    } forms[] = {{"", "conv_fwd", 0, 1, -1},
                 {"_backward", "conv_bwd", 1, 2, 0},
                 {"_backward_input", "conv_bwd_data", -1, 2, 1},
                 {"_backward_weight", "conv_bwd_filter", 2, -1, 1}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (strcmp(ending, forms[i].ending) != 0)
            continue;
        const int places[] = {forms[i].x, forms[i].w, forms[i].y};
        op_draft_set_kind(draft, forms[i].kind);
        for (size_t j = 0; j < COUNT_OF(places); j++)
            if (places[j] >= 0)
                add_tensor(draft, (const char *[]){"x", "w", "y"}[j], inputs->shapes[places[j]]);
        add_type(draft, inputs->types[1]);
        return;
    }
    describe_tensors(draft, inputs);
}

static void describe_collective(struct op_draft *draft, const struct inputs *inputs,
                                const struct arguments *arguments) {
    struct span elements = text_of(arguments, "elements"), ranks = text_of(arguments, "ranks");
    struct dims first = sizes_of(inputs->shapes[0]);
    const struct data_type *type = type_named(elements.length ? text_of(arguments, "element_type") : inputs->types[0]);
    int64_t count = elements.length ? span_number(elements) : first.count ? dims_product(&first, 0, first.count) : -1;
    if (count < 0)
        return;
    draft->shape.tensor_bytes = type ? checked_product(count, type->bits / 8) : -1;
    op_add_number(draft, "count", count);
    op_add_type(draft, "dtype", type);
    op_add_number(draft, "bytes", draft->shape.tensor_bytes);
    op_add_number(draft, "ranks", ranks.length ? span_number(ranks) : -1)->is_usual = !ranks.length;
}

void describe_operator(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
    struct inputs inputs = {0};
    const char *name = arguments->call->function->name, *colon = strrchr(name, ':');
    if (!process_is_imported(objects->process))
        return;
    split(inputs.shapes, text_of(arguments, "shapes"));
    split(inputs.types, text_of(arguments, "types"));
    split(inputs.strides, text_of(arguments, "strides"));
    name = colon ? colon + 1 + (colon[1] == '_') : name;
    name += span_starts(span_of(name), "cudnn_") ? strlen("cudnn_") : 0;
    op_draft_set_kind(draft, name);
    if (call_traits(arguments->call) & TRAIT_COLLECTIVE)
        describe_collective(draft, &inputs, arguments);
    else if (strstr(name, "mm") && name_matches(name, "mm|bmm|scaled_mm|addmm?(_|_activation)|baddbmm?(_)"))
        describe_product(draft, &inputs, strstr(name, "add") != NULL, text_of(arguments, "precision"));
    else if (span_starts(span_of(name), "convolution"))
        describe_convolution(draft, &inputs, name + strlen("convolution"));
    else
        describe_tensors(draft, &inputs);
}
