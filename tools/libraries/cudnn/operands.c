#include "tools/libraries/cudnn/cudnn.h"
#include "tools/libraries/cudnn/cudnn_numbers.h"
#include "tools/libraries/cudnn/plan.h"
#include "tools/libraries/cudnn/tensor.h"

enum {
    ATTR_TENSOR_BYTE_ALIGNMENT = 900,
    ATTR_PACK_UNIQUE_IDS = 1000,
    ATTR_PACK_DATA_POINTERS = 1001,
    ATTR_PACK_WORKSPACE = 1003,
    MOST_VISITS = 1 << 16,
};

/* In the legacy API a buffer follows its descriptor, except for these. */
static const struct {
    const char *buffers, *descriptors;
} described_elsewhere[] = {
    {"?(d)h[xy]", "hDesc"},
    {"?(d)c[xy]", "cDesc"},
    {"@(result@(Running|Save)*|saved*|estimated*)",
     "normMeanVarDesc|bnScaleBiasMeanVarDesc|dBnScaleBiasDesc|bnScaleBiasDiffDesc"},
    {"reorderedFilterData", "filterDesc"},
};

static const char undescribed[] = "@(?(d)grid|?(d)theta|costs|colBuffer|biasData|reorderedBiasData)";

static const struct object *descriptor_of(const struct operand *operand, const struct objects *objects,
                                          const struct arguments *arguments, size_t *copies) {
    int found = NO_PARAMETER;
    for (size_t i = 0; found < 0 && i < COUNT_OF(described_elsewhere); i++)
        if (span_matches(operand->name, described_elsewhere[i].buffers))
            found = argument_find(arguments, described_elsewhere[i].descriptors);
    for (int i = operand->parameter; found < 0 && i-- > 0;)
        if (span_matches(parameter_base_type(&arguments->signature->parameters[i]),
                         "cudnn@(Tensor|Filter|RNNData|SeqData)Descriptor_t"))
            found = i;
    /* The old RNN functions take a descriptor for each time step, and the first is the largest. */
    struct value handles = argument_value(arguments, found);
    *copies = handles.count;
    return objects_named(objects, arguments, found, 0);
}

static void size_sequences(struct operand *operand) {
    const struct object *object = operand->descriptor;
    const struct data_type *type = data_type_of_cudnn(value_integer(object_argument(object, "dataType"), -1));
    int64_t steps = checked_product(value_integer(object_argument(object, "maxSeqLength"), -1),
                                    value_integer(object_argument(object, "batchSize"), -1));
    int64_t elements = checked_product(steps, value_integer(object_argument(object, "vectorSize"), -1));
    operand->alignment = type ? (int64_t)(type->bits + 7) / 8 : -1;
    operand->bytes = checked_product(elements, operand->alignment);
}

void operand_size_cudnn(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    struct span type = arguments->signature->parameters[operand->parameter].c_type;
    struct tensor tensor;
    size_t copies;
    if (span_is(operand->name, "devSeqLengths")) {
        operand->kind = OPERAND_SEQ_LENGTHS;
        operand->descriptor = objects_argument(objects, arguments, "xDesc");
        operand->alignment = sizeof(int32_t);
        operand->bytes = checked_product(value_integer(object_argument(operand->descriptor, "batchSize"), -1), 4);
    } else if (span_matches(type, "const int*")) {
        operand->kind = OPERAND_INDICES;
    } else if (span_is(operand->name, "paddingFill")) {
        operand->kind = OPERAND_SCALAR;
    } else if (span_matches(type, "?(const )void \\*") && !span_matches(operand->name, undescribed)) {
        operand->descriptor = descriptor_of(operand, objects, arguments, &copies);
        if (object_setting(operand->descriptor, "cudnnSetRNNDataDescriptor")) {
            size_sequences(operand);
        } else if (tensor_decode(&tensor, operand->descriptor) && tensor.type) {
            operand->bytes = checked_product(tensor_bytes(&tensor), (int64_t)copies);
            operand->alignment = tensor.type->bits / 8;
        }
    }
}

struct search {
    int64_t id;
    const struct object *tensor;
    struct span role; /* the attribute that names the tensor */
    unsigned visits;
};

static bool find_tensor(struct search *search, const struct object *object) {
    for (size_t i = 0; object && i < object->settings.count; i++) {
        const struct record *record = object->settings.items[i];
        for (size_t c = 0; c < record->children.count && search->visits++ < MOST_VISITS; c++) {
            const struct object *child = record->children.items[c].object;
            struct value id = object_attribute(child, ATTR_TENSOR_UNIQUE_ID);
            if (value_is_known(id) && value_integer(id, 0) == search->id) {
                search->tensor = child;
                search->role = record_attribute_name(record);
                return true;
            }
            if (find_tensor(search, child))
                return true;
        }
    }
    return false;
}

/* "DY" for CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY. */
static struct span last_word(struct span name) {
    if (span_matches(name, "*_DESC"))
        name.length -= strlen("_DESC");
    struct span word = span_of("tensor");
    while (name.length)
        word = span_cut(&name, '_');
    if (span_matches(word, "?*DESC"))
        word.length -= strlen("DESC");
    return word;
}

static void size_packed_tensor(struct operand *operand, const struct object *graph, int64_t id) {
    struct search search = {.id = id};
    struct tensor tensor;
    if (!find_tensor(&search, graph))
        return;
    operand->name = last_word(search.role);
    operand->descriptor = search.tensor;
    if (tensor_decode(&tensor, search.tensor))
        operand->bytes = tensor_bytes(&tensor);
    if (value_integer(object_attribute(search.tensor, ATTR_TENSOR_IS_BY_VALUE), 0))
        operand->kind = OPERAND_SCALAR;
    else if (span_matches(search.role, "*@(RAGGED_OFFSET|PAGE_TABLE|SEQ_LEN|SEQUENCE|_OVERRIDE|TOKEN_)*"))
        operand->kind = OPERAND_INDICES;
    if (operand->kind != OPERAND_SCALAR)
        operand->alignment = value_integer(object_attribute(search.tensor, ATTR_TENSOR_BYTE_ALIGNMENT), -1);
}

void operands_add_variant_pack(struct operands *operands, const struct objects *objects,
                               const struct arguments *arguments) {
    const struct object *pack = objects_argument(objects, arguments, "variantPack");
    struct plan plan;
    if (!pack)
        return;
    plan_decode(&plan, objects_argument(objects, arguments, "executionPlan"));
    struct operand blank = {
        .parameter = argument_find(arguments, "variantPack"), .name = span_of("tensor"), .bytes = -1, .alignment = -1};
    struct value ids = object_attribute(pack, ATTR_PACK_UNIQUE_IDS);
    struct value pointers = object_attribute(pack, ATTR_PACK_DATA_POINTERS);
    for (size_t i = 0; i < pointers.count; i++) {
        struct operand operand = blank;
        operand.address = (uint64_t)value_integer(value_element(pointers, i), 0);
        if (i < ids.count)
            size_packed_tensor(&operand, plan.graph, value_integer(value_element(ids, i), 0));
        if (operand.address)
            *VECTOR_PUSH(*operands) = operand;
    }
    blank.name = span_of("workspace");
    blank.address = (uint64_t)value_integer(object_attribute(pack, ATTR_PACK_WORKSPACE), 0);
    blank.bytes = plan.workspace;
    if (blank.address)
        *VECTOR_PUSH(*operands) = blank;
}
