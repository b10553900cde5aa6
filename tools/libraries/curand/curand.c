/* cuRAND's generation. The generator's type stands as the algorithm. */
#include "tools/libraries/module.h"

/* By the type that the output points to, as a cudaDataType. */
static const struct data_type *output_type(const struct arguments *arguments) {
    static const struct {
        const char *pointer;
        int number;
    } types[] = {{"float *", 0}, {"double *", 1}, {"unsigned int *", 12}, {"unsigned long long *", 26}};
    int output = argument_find(arguments, "outputPtr");
    for (size_t i = 0; output >= 0 && i < COUNT_OF(types); i++)
        if (span_is(arguments->signature->parameters[output].c_type, types[i].pointer))
            return data_type_of_cuda(types[i].number);
    return NULL;
}

static bool is_on_host(const struct object *generator) {
    return generator && generator->creation && !(call_traits(&generator->creation->call) & TRAIT_BINDS_STREAM);
}

static void size_operand(struct operand *operand, const struct objects *objects, const struct arguments *arguments) {
    const struct data_type *type = output_type(arguments);
    if (type && span_is(operand->name, "outputPtr"))
        operand->bytes = checked_product(argument_integer(arguments, "n|num", -1), type->bits / 8);
    operand->may_be_on_host = is_on_host(objects_argument(objects, arguments, "generator"));
}

static void describe_generation(struct op_draft *draft, const struct objects *objects,
                                const struct arguments *arguments) {
    const struct object *generator = objects_argument(objects, arguments, "generator");
    op_draft_set_enum_algorithm(draft, object_argument(generator, "rng_type"));
    if (argument_find(arguments, "outputPtr") < 0)
        return;
    const struct data_type *type = output_type(arguments);
    int64_t count = argument_integer(arguments, "n|num", -1);
    op_add_number(draft, "count", count);
    op_add_type(draft, "dtype", type);
    draft->shape.tensor_bytes = type ? checked_product(count, type->bits / 8) : -1;
    if (is_on_host(generator))
        op_add_word(draft, "mode", "host");
}

static const struct op_pattern operations[] = {
    {"curandGenerate?(LongLong)", PURPOSE_EXECUTE, describe_generation, "random_bits"},
    {"curandGenerateUniform*", PURPOSE_EXECUTE, describe_generation, "random_uniform"},
    {"curandGenerateNormal*", PURPOSE_EXECUTE, describe_generation, "random_normal"},
    {"curandGenerateLogNormal*", PURPOSE_EXECUTE, describe_generation, "random_log_normal"},
    {"curandGeneratePoisson*", PURPOSE_EXECUTE, describe_generation, "random_poisson"},
    {"curandGenerateBinomial*", PURPOSE_EXECUTE, describe_generation, "random_binomial"},
    {"curandGenerateSeeds", PURPOSE_EXECUTE, describe_generation, "random_seeds"},
    {0},
};

static const struct status_meaning statuses[] = {
    {"CURAND_STATUS_ALLOCATION_FAILED", SYMPTOM_LIBRARY_NO_MEMORY | SYMPTOM_VAGUE, 0, NULL},
    {"CURAND_STATUS_@(INITIALIZATION_FAILED|LAUNCH_FAILURE|PREEXISTING_FAILURE)", SYMPTOM_VAGUE, 0, NULL},
    {"CURAND_STATUS_NOT_INITIALIZED", 0, 0, "The generator was not created."},
    {"CURAND_STATUS_LENGTH_NOT_MULTIPLE", 0, 0,
     "Normal numbers come in pairs, and quasi-random ones in whole sets of dimensions: round the count up."},
    {"CURAND_STATUS_@(TYPE_ERROR|OUT_OF_RANGE)", 0, 0, bad_argument_advice},
    {0},
};

const struct library_module module_CURAND = {
    .operations = operations,
    .created_types = "curandGenerator_t",
    .statuses = statuses,
    .size_operand = size_operand,
    .reproducible = "curand[A-Z]*",
};
