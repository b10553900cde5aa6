#include "tools/repro/buffers.h"

#include "tools/repro/object_name.h"
#include "tools/state/attribute.h"
#include "tools/state/stand_ins.h"

#include <inttypes.h>

enum {
    ALIGNMENT = 256, /* what cudaMalloc guarantees */
    SCALAR_BYTES = 16,
    MOST_BUFFERS = 2048,
    FIRST_ADDRESS = 4096,
    ADDRESS_BITS = 56,
};

struct buffer {
    struct operand operand;
    enum helper maker;
    bool is_plan_workspace;
    const char *answer;        /* the variable in which an earlier stage left its size, or NULL */
    const struct buffer *base; /* whose allocation holds it too, or NULL */
    const char *variable;      /* NULL until it is allocated */
};

bool address_is_wild(uint64_t address) {
    return address < FIRST_ADDRESS || address >> ADDRESS_BITS;
}

bool address_is_on_device(const struct program *program, uint64_t address) {
    const struct allocation *allocation = memory_find(program->memory, address, NULL);
    return allocation && allocation->kind != ALLOCATION_PINNED;
}

/* From the address to the end of its allocation, or -1. */
static int64_t room_at(const struct program *program, uint64_t address) {
    uint64_t start;
    const struct allocation *allocation = memory_find(program->memory, address, &start);
    int64_t room = allocation ? (int64_t)((uint64_t)allocation->bytes - (address - start)) : -1;
    return room > 0 ? room : -1;
}

static enum helper choose_maker(struct program *program, const struct operand *operand, bool may_be_host) {
    if (memory_find(program->memory, operand->address, NULL))
        return address_is_on_device(program, operand->address) ? HELPER_DEVICE_MEMORY : HELPER_PINNED_MEMORY;
    if (address_is_stand_in(operand->address))
        program_note(program, "The trace lacks some of its pointers, so those get aligned buffers of their own. "
                              "GPUTRACE_RECORD=work keeps them all.");
    if (may_be_host)
        return HELPER_HOST_MEMORY;
    if (!program->had_device_memory)
        return HELPER_ANY_MEMORY;
    if (program->has_all_memory && !address_is_stand_in(operand->address) && operand->bytes && !operand->is_freed_early)
        program_note(program,
                     "%.*s pointed to no live allocation that the trace knows. If it was freed or host memory, "
                     "that may be the fault, which this program does not repeat.",
                     SPAN(operand->name));
    return HELPER_DEVICE_MEMORY;
}

static struct buffer *add(struct program *program, struct operand operand, bool may_be_host) {
    int64_t room = room_at(program, operand.address);
    if (operand.bytes < 0 || operand.bytes >> ADDRESS_BITS)
        operand.bytes = operand.kind == OPERAND_SCALAR        ? SCALAR_BYTES
                        : room < 0 && operand.least_bytes > 0 ? operand.least_bytes
                                                              : room;
    if (operand.descriptor && room >= 0 && operand.bytes > room)
        program_note(program,
                     "%.*s had %" PRId64 " bytes left in its allocation, and its descriptor spans %" PRId64
                     ". That may be the fault, and here it has them all.",
                     SPAN(operand.name), room, operand.bytes);
    if (program->buffers.count >= MOST_BUFFERS)
        program_refuse(program, "it has too many buffers");
    struct buffer *buffer = *VECTOR_PUSH(program->buffers) = allocate(sizeof *buffer);
    buffer->operand = operand;
    buffer->maker =
        choose_maker(program, &operand, may_be_host || operand.kind == OPERAND_SCALAR || operand.may_be_on_host);
    return buffer;
}

/* Stages share a workspace, and one may take over the address of another that was freed. */
static struct buffer *latest_asked_at(const struct program *program, uint64_t address) {
    for (size_t i = program->buffers.count; i-- > 0;) {
        struct buffer *buffer = program->buffers.items[i];
        if (buffer->operand.address == address)
            return buffer->answer || buffer->operand.kind == OPERAND_SPARSE_RESULT ? buffer : NULL;
    }
    return NULL;
}

/* Of a copy or a memset. */
static bool may_be_on_host(const struct call *call, const struct operand *operand) {
    if (!address_is_stand_in(operand->address) || !call->kind)
        return true;
    enum copy_side side = span_starts(operand->name, "src") ? call->kind->row->from_side : call->kind->row->to_side;
    return side == SIDE_PAGEABLE || side == SIDE_PINNED;
}

void buffers_add(struct program *program, const struct arguments *arguments) {
    const struct signature *signature = arguments->signature;
    bool is_transfer = signature->traits & (TRAIT_COPY | TRAIT_MEMSET);
    struct operands operands;
    operands_find(&operands, program->objects, arguments);
    for (size_t i = 0; i < operands.count && !program->refusal; i++) {
        struct operand operand = operands.items[i];
        if (cuda_is_linear_transfer(arguments->call->function))
            operand.bytes = argument_integer(arguments, "count|ByteCount|N", -1);
        if (operand.may_take_result && program->changed)
            operand.kind = OPERAND_SPARSE_RESULT;
        const char *answer = operand.asked_as ? map_get(&program->answers, map_key(span_of(operand.asked_as))) : NULL;
        const struct buffer *earlier = latest_asked_at(program, operand.address);
        if (address_is_wild(operand.address) ||
            (answer && earlier && earlier->answer && strcmp(earlier->answer, answer) == 0))
            continue;
        struct buffer *buffer = add(program, operand, is_transfer && may_be_on_host(arguments->call, &operand));
        buffer->answer = answer;
        buffer->is_plan_workspace = span_is(operand.name, "workspace") && signature->family == FAMILY_CUDNN &&
                                    signature->parameters[operand.parameter].type.kind == VALUE_HANDLE;
    }
    free(operands.items);
}

static bool has_fixed_extent(const struct buffer *buffer) {
    return buffer->operand.bytes >= 0 && buffer->operand.kind != OPERAND_SCALAR && !buffer->is_plan_workspace &&
           !buffer->answer && !buffer->operand.stands_apart && buffer->operand.kind != OPERAND_SPARSE_RESULT;
}

static const char *allocation(struct program *program, enum helper maker, const char *bytes, uint64_t address) {
    const char *kind = maker == HELPER_DEVICE_MEMORY   ? "device"
                       : maker == HELPER_PINNED_MEMORY ? "pinned"
                       : maker == HELPER_HOST_MEMORY   ? "host"
                                                       : "any";
    unsigned skew = address % ALIGNMENT;
    program->helpers |= maker | (maker == HELPER_ANY_MEMORY ? HELPER_HOST_MEMORY : 0);
    if (maker != HELPER_HOST_MEMORY)
        program->families |= 1U << FAMILY_RUNTIME;
    if (maker == HELPER_DEVICE_MEMORY || maker == HELPER_PINNED_MEMORY)
        program->helpers |= HELPER_CHECK;
    if (!skew || maker == HELPER_HOST_MEMORY)
        return program_string(program, "%s_memory(%s)", kind, bytes);
    return program_string(program, "(char *)%s_memory(%s + %u) + %u", kind, bytes, skew, skew);
}

static const char *lengths_initialiser(struct program *program, struct value lengths) {
    struct text text = {0};
    for (size_t i = 0; i < lengths.count; i++) {
        text_add(&text, i ? ", " : "{");
        c_add_integer(&text, value_integer(value_element(lengths, i), 0));
    }
    text_add(&text, lengths.count ? "}" : "{0}");
    return *VECTOR_PUSH(program->strings) = text_take(&text);
}

static void fill_with_pointers(struct program *program, const struct buffer *buffer) {
    const char *count = program_string(program, "%" PRId64, buffer->operand.bytes / (int64_t)sizeof(void *));
    const char *each =
        allocation(program, HELPER_DEVICE_MEMORY, program_string(program, "%" PRId64, buffer->operand.each_bytes), 0);
    program_note(program, "The pointers in %s are not captured. Here each has an aligned matrix of its own.",
                 buffer->variable);
    program_line(program, "for (long i = 0; i < %s; i++)", count);
    program_line(program, "    CHECK(cudaMemcpy((void **)%s + i, &(void *){%s}, sizeof(void *), cudaMemcpyDefault));",
                 buffer->variable, each);
}

/* Zeros would be no matrix at all, and could fail in a way of their own. */
static void fill_with_ramp(struct program *program, const struct buffer *buffer) {
    const struct ramp *ramp = &buffer->operand.ramp;
    int64_t width = buffer->operand.each_bytes;
    const char *list = program_name(program, span_of("indices")), *element = "i";
    if (ramp->times > 1)
        element = program_string(program, "%s * %" PRId64, element, ramp->times);
    if (ramp->over > 1)
        element = program_string(program, "%s / %" PRId64, element, ramp->over);
    if (ramp->modulo)
        element = program_string(program, "%s %% %" PRId64, element, ramp->modulo);
    if (ramp->most >= 0)
        element = program_string(program, "%s < %" PRId64 " ? %s : %" PRId64, element, ramp->most, element, ramp->most);
    if (ramp->base)
        element = program_string(program, "%" PRId64 " + (%s)", ramp->base, element);
    if (buffer->operand.bytes / width < ramp->count)
        program_refuse(program, "%.*s is too short for its matrix", SPAN(buffer->operand.name));
    program_note(program, "%s", ramp->caveat);
    bool is_on_host = buffer->maker == HELPER_HOST_MEMORY;
    program->helpers |= HELPER_HOST_MEMORY;
    program_line(program, "int%d_t *%s = %s;", 8 * (int)width, list,
                 is_on_host ? buffer->variable
                            : program_string(program, "host_memory(%" PRId64 ")", ramp->count * width));
    program_line(program, "for (int64_t i = 0; i < %" PRId64 "; i++)", ramp->count);
    program_line(program, "    %s[i] = %s;", list, element);
    if (is_on_host)
        return;
    /* It fails where there is no device, and then nothing reads them. */
    program_line(program, "cudaMemcpy(%s, %s, %" PRId64 ", cudaMemcpyDefault);", buffer->variable, list,
                 ramp->count * width);
}

static void declare(struct program *program, struct buffer *buffer, const char *expression) {
    const struct operand *operand = &buffer->operand;
    struct span tensor = object_name(program, operand->descriptor, span_of(""));
    buffer->variable = program_name(program, tensor.length ? span_of(program_string(program, "%.*s_data", SPAN(tensor)))
                                                           : operand->name);
    program_line(program, "void *%s = %s;", buffer->variable, expression);
    if (operand->kind == OPERAND_INDICES)
        program_refuse(program, "%.*s holds indices, lengths or pointers, and buffers' contents are not captured",
                       SPAN(operand->name));
    if (operand->kind == OPERAND_POINTERS)
        fill_with_pointers(program, buffer);
    if (operand->kind == OPERAND_RAMP)
        fill_with_ramp(program, buffer);
    if (operand->kind == OPERAND_SCALAR && !span_is(operand->name, "result"))
        program_note(program, "The value of the scalar %s is not captured, and is 0 here.", buffer->variable);
    if (operand->kind != OPERAND_SEQ_LENGTHS)
        return;
    struct value lengths = object_argument(operand->descriptor, "seqLengthArray");
    if (!lengths.count || (int64_t)(lengths.count * lengths.size) != operand->bytes)
        program_refuse(program, "the trace lacks the lengths that %.*s holds", SPAN(operand->name));
    program->families |= 1U << FAMILY_RUNTIME;
    program_check(program, "cudaMemcpy(%s, ((int32_t[])%s), %" PRId64 ", cudaMemcpyHostToDevice)", buffer->variable,
                  lengths_initialiser(program, lengths), operand->bytes);
}

/* Another cuDNN or GPU may need more than the traced one did. */
static const char *ask_for_workspace(struct program *program) {
    const char *bytes = program_name(program, span_of("workspace_bytes"));
    program_line(program, "int64_t %s = 0;", bytes);
    program_check(program,
                  "cudnnBackendGetAttribute(%s, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, "
                  "&(int64_t){0}, &%s)",
                  program->plan, bytes);
    return bytes;
}

/* The stand-ins give a result with another number of entries than the traced one had. */
static const char *ask_for_entries(struct program *program, const struct operand *operand) {
    const char *entries = program_name(program, span_of("entries"));
    if (!program->changed) {
        program_refuse(program, "%.*s holds what an earlier call computed", SPAN(operand->name));
        return entries;
    }
    program_line(program, "int64_t %s = 0;", entries);
    program_check(program, "cusparseSpMatGetSize(%s, &(int64_t){0}, &(int64_t){0}, &%s)", program->changed, entries);
    return program_string(program, "%d * %s", SCALAR_BYTES, entries);
}

static const char *ask_for_size(struct program *program, const struct buffer *buffer) {
    if (buffer->is_plan_workspace && program->plan)
        return ask_for_workspace(program);
    if (buffer->operand.kind == OPERAND_SPARSE_RESULT)
        return ask_for_entries(program, &buffer->operand);
    if (buffer->answer)
        program_note(program,
                     "Workspaces have the sizes that the library asks for now, which may hide one that was too small.");
    return buffer->answer;
}

static bool lies_within(const struct buffer *buffer, uint64_t start, uint64_t end) {
    const struct operand *operand = &buffer->operand;
    return !buffer->variable && !buffer->base && has_fixed_extent(buffer) &&
           (operand->address == start || (operand->address < end && operand->address + operand->bytes > start));
}

/* Buffers that overlap, such as the C and D of a matmul, share one allocation. */
static void allocate_with_neighbours(struct program *program, struct buffer *first) {
    uint64_t start = first->operand.address, end = start + (uint64_t)first->operand.bytes;
    for (uint64_t extent = UINT64_MAX; extent != end - start;) {
        extent = end - start;
        for (size_t i = 0; i < program->buffers.count; i++) {
            struct buffer *other = program->buffers.items[i];
            if (!lies_within(other, start, end))
                continue;
            uint64_t other_end = other->operand.address + (uint64_t)other->operand.bytes;
            first = other->operand.address < start ? other : first;
            start = first->operand.address;
            end = other_end > end ? other_end : end;
        }
    }
    declare(program, first, allocation(program, first->maker, program_string(program, "%" PRIu64, end - start), start));
    for (size_t i = 0; i < program->buffers.count; i++) {
        struct buffer *other = program->buffers.items[i];
        if (lies_within(other, start, end))
            other->base = first;
    }
}

static const char *variable_of(struct program *program, struct buffer *buffer) {
    const struct operand *operand = &buffer->operand;
    if (buffer->variable)
        return buffer->variable;
    const char *asked = ask_for_size(program, buffer);
    if (asked)
        declare(program, buffer, allocation(program, buffer->maker, asked, operand->address));
    else if (operand->bytes < 0)
        program_refuse(program, "the trace does not show how much memory %.*s points to", SPAN(operand->name));
    else if (!has_fixed_extent(buffer))
        declare(
            program, buffer,
            allocation(program, buffer->maker, program_string(program, "%" PRId64, operand->bytes), operand->address));
    else if (!buffer->base)
        allocate_with_neighbours(program, buffer);
    if (!buffer->variable && buffer->base)
        declare(program, buffer,
                program_string(program, "(char *)%s + %" PRIu64, buffer->base->variable,
                               operand->address - buffer->base->operand.address));
    return buffer->variable ? buffer->variable : "NULL";
}

/* Of several buffers at one address, the one whose contents matter most stands for all. */
static int weight_of(const struct buffer *buffer) {
    enum operand_kind kind = buffer->operand.kind;
    return kind == OPERAND_INDICES ? 2 : kind == OPERAND_RAMP || kind == OPERAND_POINTERS;
}

const char *buffer_expression(struct program *program, uint64_t address) {
    struct buffer *asked = latest_asked_at(program, address), *found = asked;
    for (size_t i = 0; !asked && i < program->buffers.count; i++) {
        struct buffer *buffer = program->buffers.items[i];
        if (buffer->operand.address == address && (!found || weight_of(buffer) > weight_of(found)))
            found = buffer;
    }
    return found ? variable_of(program, found) : NULL;
}

int64_t buffer_asked_as(const struct program *program, struct span parameter) {
    for (size_t i = 0; i < program->buffers.count; i++) {
        const struct operand *operand = &program->buffers.items[i]->operand;
        if (operand->asked_as && span_is(parameter, operand->asked_as))
            return operand->bytes;
    }
    return -1;
}

const char *buffer_of_size(struct program *program, struct span name, uint64_t address, int64_t bytes) {
    return variable_of(program,
                       add(program, (struct operand){.name = name, .address = address, .bytes = bytes}, false));
}
