/* NCCL's collectives, sends and receives. */
#include "tools/model/op_rules.h"

void describe_collective(struct op_draft *draft, const struct objects *objects, const struct arguments *arguments) {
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
    if (argument_find(arguments, "root") >= 0)
        op_add_number(draft, "root", argument_integer(arguments, "root", -1));
    if (argument_find(arguments, "peer") >= 0)
        op_add_number(draft, "peer", argument_integer(arguments, "peer", -1));
    op_add_number(draft, "ranks", ranks)->is_usual = ranks < 0;
}
