#include "tools/libraries/operands.h"

#include "tools/libraries/module.h"

#include <strings.h>

int64_t operand_stated_bytes(const struct arguments *arguments, int parameter) {
    struct span name = arguments->signature->parameters[parameter].name;
    if (span_is(name, "dweightSpace"))
        name = span_of("weightSpace");
    if (span_is(name, "dweights"))
        name = span_of("weight");
    if (span_is(name, "states") || span_is(name, "weights"))
        name.length--;
    for (int i = 0; i < arguments->signature->parameter_count; i++) {
        struct span other = arguments->signature->parameters[i].name;
        if (other.length > name.length && strncasecmp(other.text, name.text, name.length) == 0 &&
            span_matches((struct span){other.text + name.length, other.length - name.length}, "?(s)Size?(InBytes)")) {
            int64_t bytes = value_integer(argument_value(arguments, i), -1);
            return bytes < 0 ? -1 : bytes;
        }
    }
    return -1;
}

void operands_find(struct operands *operands, const struct objects *objects, const struct arguments *arguments) {
    const struct signature *signature = arguments->signature;
    const struct library_module *module = module_of(signature->family);
    *operands = (struct operands){0};
    for (int i = 0; arguments_are_own(arguments) && i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        if (parameter->access != ACCESS_VALUE || parameter->type.kind != VALUE_POINTER || !arguments->raw[i].value)
            continue;
        struct operand *operand = VECTOR_PUSH(*operands);
        *operand = (struct operand){.parameter = i,
                                    .name = parameter->name,
                                    .address = arguments->raw[i].value,
                                    .bytes = operand_stated_bytes(arguments, i),
                                    .alignment = -1};
        if (operand->bytes < 0 && module->size_operand)
            module->size_operand(operand, objects, arguments);
    }
    if (module->add_operands)
        module->add_operands(operands, objects, arguments);
}

void operand_make_host_result(struct operand *operand) {
    operand->may_be_on_host = true;
    operand->bytes = 2 * sizeof(double);
}

void operand_make_pivots(struct operand *operand, int64_t rows, int64_t count, int64_t width) {
    operand->bytes = rows < 0 ? -1 : checked_product(count, width);
    operand->kind = operand->bytes < 0 ? OPERAND_INDICES : OPERAND_RAMP;
    operand->each_bytes = width;
    operand->ramp = (struct ramp){count, .base = 1, .modulo = rows, .most = -1,
                                  .caveat = "The pivots are not captured. Here they swap no rows."};
}

void operand_make_pointers(struct operand *operand, int64_t count, int64_t each_bytes) {
    operand->bytes = checked_product(count, sizeof(void *));
    operand->kind = operand->bytes < 0 || each_bytes < 0 ? OPERAND_INDICES : OPERAND_POINTERS;
    operand->each_bytes = each_bytes;
    operand->alignment = sizeof(void *);
}
