/* cuFFT's transforms. The plan has the sizes, and the call only the direction. */
#include "tools/libraries/module.h"

#include <math.h>

enum {
    DIRECTION_INVERSE = 1,
    REAL_32 = 0, /* of cudaDataType */
    REAL_64 = 1,
    COMPLEX_32 = 4,
    COMPLEX_64 = 5,
};

/* By cufftType. */
static const struct {
    int64_t type, input, output;
} types[] = {
    {0x29, COMPLEX_32, COMPLEX_32}, {0x2a, REAL_32, COMPLEX_32}, {0x2c, COMPLEX_32, REAL_32},
    {0x69, COMPLEX_64, COMPLEX_64}, {0x6a, REAL_64, COMPLEX_64}, {0x6c, COMPLEX_64, REAL_64},
};

static struct dims sizes_of(const struct object *plan) {
    static const char *const names[] = {"nx", "ny", "nz"};
    struct dims sizes = dims_of(object_argument(plan, "n"));
    for (size_t i = 0; i < COUNT_OF(names) && sizes.count == i; i++)
        if (value_is_known(object_argument(plan, names[i])))
            sizes.items[sizes.count++] = value_integer(object_argument(plan, names[i]), -1);
    return sizes;
}

static void describe_transform(struct op_draft *draft, const struct objects *objects,
                               const struct arguments *arguments) {
    const struct object *plan = objects_argument(objects, arguments, "plan|handle");
    const struct data_type *input = data_type_of_cuda(value_integer(object_argument(plan, "inputtype"), -1));
    const struct data_type *output = data_type_of_cuda(value_integer(object_argument(plan, "outputtype"), -1));
    int64_t type = value_integer(object_argument(plan, "type"), -1);
    for (size_t i = 0; !input && i < COUNT_OF(types); i++) {
        if (types[i].type == type) {
            input = data_type_of_cuda(types[i].input);
            output = data_type_of_cuda(types[i].output);
        }
    }
    bool is_real = input && output && data_type_is_complex(input) != data_type_is_complex(output);
    if (is_real ? data_type_is_complex(input) : argument_integer(arguments, "direction", 0) == DIRECTION_INVERSE)
        op_draft_set_kind(draft, "fft_inverse");
    struct dims sizes = sizes_of(plan);
    int64_t batch = value_integer(object_argument(plan, "batch"), sizes.count ? 1 : -1);
    op_add_dims(draft, "size", &sizes);
    op_add_number(draft, "batch", batch)->is_usual = batch == 1;
    op_add_type(draft, "dtype", input);
    op_add_type(draft, "output_type", output)->is_usual = input == output;

    /* FFTW's convention: 5 N log2 N, and half of that for real data. */
    double points = (double)dims_product(&sizes, 0, sizes.count);
    if (points > 0 && batch >= 0 && input && output)
        draft->shape.flops = round((is_real ? 2.5 : 5) * points * log2(points) * (double)batch);
    draft->workspace_required =
        argument_integer(arguments, "workSize", value_integer(object_argument(plan, "workSize"), -1));
}

static const struct op_pattern operations[] = {
    {"cufftExec@(C2R|Z2D)|cufftXtExecDescriptor@(C2R|Z2D)", PURPOSE_EXECUTE, describe_transform, "fft_inverse"},
    {"cufft?(Xt)Exec*", PURPOSE_EXECUTE, describe_transform, "fft_forward"},
    {"cufftGetSize", PURPOSE_WORKSPACE, describe_transform, "fft_forward"},
    {0},
};

static const struct optional_parameters optional[] = {{"*Many*", "inembed|onembed"}, {0}};

static const struct status_meaning statuses[] = {
    {"CUFFT_ALLOC_FAILED", SYMPTOM_LIBRARY_NO_MEMORY | SYMPTOM_VAGUE, 0, NULL},
    {"CUFFT_@(INTERNAL_ERROR|EXEC_FAILED|SETUP_FAILED|INVALID_DEVICE)", SYMPTOM_VAGUE, 0, NULL},
    {"CUFFT_MISSING_DEPENDENCY", SYMPTOM_PART_MISSING, 0,
     "cuFFT could not load a library that it needs: `gputrace libs` lists the attempts."},
    {"CUFFT_@(NVRTC|NVJITLINK)_FAILURE", 0, 0,
     "cuFFT could not build its kernel. `gputrace libs` shows whether NVRTC and nvJitLink are older than cuFFT."},
    {"CUFFT_INVALID_SIZE", 0, 0, "A size or the batch is not positive, or is one that this type does not support."},
    {"CUFFT_INVALID_PLAN", 0, 0, "The plan was not made, has been destroyed, or belongs to another context."},
    {"CUFFT_NO_WORKSPACE", 0, 0, "After cufftSetAutoAllocation(plan, 0), the plan needs cufftSetWorkArea."},
    {"CUFFT_@(INVALID_TYPE|UNALIGNED_DATA|INCOMPLETE_PARAMETER_LIST)", 0, 0, bad_argument_advice},
    {0},
};

/* PyTorch caches up to 4096 plans on each device. */
static const struct allowance allowances[] = {{"cufft@(Create|Plan*)", 40000, false}, {0}};

static const struct function_text refusals[] = {
    {"*Callback*", "the plan has a callback, whose code the trace does not hold"},
    {"cufftXt@(*Descriptor*|Malloc|Memcpy|Free|SetWorkArea)", "its data is spread over several GPUs"},
    {0},
};

static const struct sequence sequences[] = {{"cufft?(Xt)@(Exec|MakePlan|Set*Callback)*", "*Callback*", "plan|handle"},
                                            {0}};

const struct library_module module_CUFFT = {
    .operations = operations,
    .optional = optional,
    .statuses = statuses,
    .allowances = allowances,
    .reproducible = "cufft!(*Device*)",
    .refusals = refusals,
    .sequences = sequences,
};
