/* NCCL's collectives, sends and receives. */
#include "tools/libraries/nccl/nccl.h"

#include "tools/libraries/module.h"

const char *nccl_collective_name(const struct function *function) {
    return strcmp(function->name, "ncclBcast") == 0 ? "ncclBroadcast" : function->name;
}

static void describe_collective(struct op_draft *draft, const struct objects *objects,
                                const struct arguments *arguments) {
    const struct data_type *type = data_type_of_nccl(argument_integer(arguments, "datatype", -1));
    const struct object *communicator = objects_argument(objects, arguments, "comm");
    int64_t count = argument_integer(arguments, "count|sendcount|recvcount", -1);
    int64_t ranks = value_integer(object_argument(communicator, "nranks|ndev"), -1);
    draft->shape.tensor_bytes = type ? checked_product(count, type->bits / 8) : -1;
    op_add_number(draft, "count", count);
    op_add_type(draft, "dtype", type);
    op_add_number(draft, "bytes", draft->shape.tensor_bytes);
    if (argument_find(arguments, "op") >= 0) {
        char name[OP_WORD_SIZE];
        enum_short_name(name, sizeof name, argument_named(arguments, "op"), 0);
        op_add_word(draft, "reduction", name + (span_starts(span_of(name), "nccl") ? strlen("nccl") : 0));
    }
    op_add_argument(draft, "root", arguments, "root");
    op_add_argument(draft, "peer", arguments, "peer");
    op_add_number(draft, "ranks", ranks)->is_usual = ranks < 0;
}

static const struct optional_parameters optional[] = {{"ncclComm@(Destroy|Abort)", "*"}, {0}};

static const struct status_meaning statuses[] = {
    {"ncclUnhandledCudaError", SYMPTOM_VAGUE, 0, NULL},
    {"ncclInProgress", SYMPTOM_HARMLESS, 0, NULL},
    {"ncclInvalidArgument", 0, 0, bad_argument_advice},
    {"ncclInvalidUsage", SYMPTOM_MISUSE_OF_RANKS, 0, "NCCL says more when run with NCCL_DEBUG=INFO."},
    {"ncclSystemError|ncclRemoteError|ncclInternalError", 0, 0, "NCCL says more when run with NCCL_DEBUG=INFO."},
    {0},
};

static const struct function_text refusals[] = {{"*", "an NCCL call needs the job's other ranks"}, {0}};

const struct library_module module_NCCL = {
    .describe_other = describe_collective, .optional = optional, .statuses = statuses, .refusals = refusals};
