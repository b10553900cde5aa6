#include "shim/record/function.h"

#include "common/api_rows.h"
#include "common/gpu_library.h"
#include "common/varint.h"
#include "shim/base/guest.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/process/trace.h"

static struct function *functions[MAX_FUNCTIONS];
static unsigned function_count;
static uint8_t counter_count;
static struct map noted_types;

const struct function *function_by_id(uint64_t id) {
    return id < MAX_FUNCTIONS ? LOAD(functions[id]) : NULL;
}

struct type_row {
    struct span kind;
    unsigned size;
    struct span members;
};

static struct type_row type_row(struct value_type type, unsigned version) {
    struct span row = type.kind == VALUE_NAMED ? api_type(type.name, version) : (struct span){0};
    span_cut(&row, ';');
    span_cut(&row, ';');
    struct span size = span_cut(&row, ';'), kind = span_cut(&size, ',');
    return (struct type_row){kind, size.length ? (unsigned)span_number(size) : type.size, row};
}

struct field {
    struct span name;
    unsigned offset, count;
    struct value_type type;
};

static struct field take_field(struct span *members) {
    struct span member = span_cut(members, ';');
    struct field field;
    field.name = span_cut(&member, ',');
    field.offset = (unsigned)span_number(span_cut(&member, ','));
    field.type = value_type_parse(span_cut(&member, ','));
    field.count = member.length ? (unsigned)span_number(member) : 1;
    return field;
}

/* Returns the number of members if all are floating-point, since such a struct travels in vector registers. */
static unsigned describe_struct(struct type_row row, struct capture *capture) {
    unsigned covered = 0, floats = 0, others = 0;
    for (struct span members = row.members; members.length;) {
        struct field field = take_field(&members);
        covered += field.type.size * field.count;
        *(field.type.kind == VALUE_FLOAT ? &floats : &others) += field.count;
    }
    uint8_t *mask = covered < row.size ? arena_allocate(row.size) : NULL;
    while (mask && row.members.length) {
        struct field field = take_field(&row.members);
        memset(mask + field.offset, 0xff, (size_t)field.type.size * field.count);
    }
    capture->field_mask = mask;
    return others ? 0 : floats;
}

static const struct element *describe_variant(struct span members, unsigned version) {
    struct element *choices = arena_allocate(VARIANT_CHOICES * sizeof *choices);
    while (choices && members.length) {
        struct span member = span_cut(&members, ';');
        int64_t selector = span_number(span_cut(&member, ','));
        struct value_type type = value_type_parse(member);
        if (selector < VARIANT_CHOICES)
            choices[selector] = (struct element){(uint16_t)type_row(type, version).size, type.kind == VALUE_HANDLE};
    }
    return choices;
}

static uint64_t mask_of(unsigned size) {
    return size >= 8 ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

/* Returns the most bytes that it can add to an event. */
static unsigned describe_parameter(const struct parameter *parameter, unsigned version, unsigned longest_read,
                                   struct placement *placement, struct capture *capture) {
    struct type_row row = type_row(parameter->type, version);
    unsigned floats = parameter->type.kind == VALUE_FLOAT;
    capture->element = (struct element){(uint16_t)row.size, parameter->type.kind == VALUE_HANDLE};
    if (span_is(row.kind, "struct"))
        floats = describe_struct(row, capture);
    if (span_is(row.kind, "variant"))
        capture->variant = describe_variant(row.members, version);

    bool by_value = parameter->access == ACCESS_VALUE || parameter->access == ACCESS_COPY;
    capture->place = arch_place_argument(placement, by_value ? row.size : 8, by_value ? floats : 0);
    capture->mask = by_value ? mask_of(row.size) : UINT64_MAX;
    if (parameter->access == ACCESS_VALUE)
        return VARINT_MAX;
    if (parameter->count_kind == COUNT_ONE && !capture->field_mask && (row.size == 4 || row.size == 8))
        capture->small_output = (uint8_t)row.size;
    bool fixed = parameter->count_kind == COUNT_ONE || parameter->count_kind == COUNT_FIXED;
    return 2 * VARINT_MAX + (fixed                                       ? row.size * (unsigned)parameter->count
                             : parameter->count_kind == COUNT_TERMINATED ? LONGEST_READ
                                                                         : longest_read);
}

/* An event has to fit into a lane with room to spare. */
static uint16_t longest_read(const struct signature *signature) {
    unsigned arrays = 0;
    for (int i = 0; i < signature->parameter_count; i++)
        arrays += signature->parameters[i].count_kind == COUNT_PARAMETER;
    return arrays > MOST_LONG_READS ? LONGEST_READ / 2 : LONGEST_READ;
}

static struct step step_of(const struct parameter *parameter, const struct capture *capture) {
    struct step step = {capture->place.offset, STEP_OTHER, (unsigned)__builtin_clzll(capture->mask | 1) & 63, 1};
    if (parameter->access == ACCESS_VALUE || parameter->access == ACCESS_OUT)
        step.kind = STEP_NUMBER;
    if (parameter->access == ACCESS_COPY && !capture->place.indirect && !capture->place.scattered &&
        !capture->field_mask && capture->element.size <= LARGEST_STEP) {
        step.kind = STEP_BYTES;
        step.width = (uint8_t)capture->element.size;
    }
    return step;
}

/* Addresses and scaling factors differ between calls of one operation. */
static void find_shape_parameters(struct function *function) {
    for (int i = 0; i < function->signature->parameter_count; i++) {
        const struct parameter *parameter = &function->signature->parameters[i];
        bool is_scalar = parameter->type.kind == VALUE_BYTE && parameter->count_kind == COUNT_FIXED;
        if (i == function->signature->subject || i == function->stream_parameter ||
            parameter->type.kind == VALUE_POINTER || parameter->type.kind == VALUE_FLOAT)
            continue;
        if (parameter->access == ACCESS_VALUE)
            *(parameter->type.kind == VALUE_HANDLE ? &function->shape_handles : &function->shape_numbers) |= 1ULL << i;
        else if (parameter->access == ACCESS_IN && !is_scalar)
            function->shape_arrays |= 1ULL << i;
    }
}

static bool is_plain_setter(const struct function *function) {
    const struct signature *signature = function->signature;
    bool is_plain =
        signature->role == ROLE_SET && !signature->subject && signature->parameters[0].access == ACCESS_VALUE;
    for (int i = 1; i < signature->parameter_count; i++)
        is_plain &= function->shape_numbers >> i & 1;
    return is_plain;
}

static uint8_t take_counter(const struct function *function) {
    bool may_count = function->recorded && !settings.records_all && function->traits & (TRAIT_IDLE | TRAIT_POLL);
    return may_count && counter_count < LANE_COUNTERS ? ++counter_count : 0;
}

static void note_type(struct value_type type, unsigned version) {
    struct span text = type.kind == VALUE_NAMED ? api_type(type.name, version) : (struct span){0};
    if (!text.length || map_get(&noted_types, (uintptr_t)text.text))
        return;
    struct type_row row = type_row(type, version);
    while (span_is(row.kind, "struct") && row.members.length)
        note_type(take_field(&row.members).type, version);
    while (span_is(row.kind, "variant") && row.members.length) {
        struct span member = span_cut(&row.members, ';');
        span_cut(&member, ',');
        note_type(value_type_parse(member), version);
    }
    struct note note = note_begin(NOTE(type));
    note_format(&note, FIELD(type, row), "%.*s", SPAN_ARGUMENTS(text));
    trace_standing_note(&note);
    map_put(&noted_types, (uintptr_t)text.text, 1);
}

static int64_t not_ready_status(const struct signature *signature, unsigned version) {
    for (struct span members = type_row(signature->result, version).members; members.length;) {
        struct span member = span_cut(&members, ';');
        if (span_is(span_cut(&member, ','), family_descriptions[signature->family].not_ready))
            return span_number(member);
    }
    return -1;
}

static void note_function(const struct function *function, struct span row) {
    const struct signature *signature = function->signature;
    unsigned version = function->library->version;
    note_type(signature->result, version);
    for (int i = 0; i < signature->parameter_count; i++)
        note_type(signature->parameters[i].type, version);
    struct note note = note_begin(NOTE(function));
    note_number(&note, FIELD(function, id), function->id);
    note_number(&note, FIELD(function, library), function->library->id);
    note_number(&note, FIELD(function, version), version);
    if (function->counter)
        note_number(&note, FIELD(function, counter), function->counter - 1);
    if (function->not_ready >= 0)
        note_number(&note, FIELD(function, not_ready), function->not_ready);
    note_format(&note, FIELD(function, row), "%.*s", SPAN_ARGUMENTS(row));
    trace_standing_note(&note);
}

/* Without the room for parameters that it does not have. */
static const struct signature *parse_signature(struct span row) {
    struct signature *whole = pages_map(sizeof *whole), *kept = NULL;
    if (whole && signature_parse(row, whole)) {
        size_t size =
            offsetof(struct signature, parameters) + (size_t)whole->parameter_count * sizeof(struct parameter);
        kept = arena_allocate(size);
        if (kept)
            memcpy(kept, whole, size);
    }
    pages_unmap(whole, sizeof *whole);
    return kept;
}

static void find_standard_parameters(struct function *function) {
    function->kernel_parameter = function->stream_parameter = function->config_parameter = NO_PARAMETER;
    for (int i = 0; i < function->signature->parameter_count; i++) {
        const struct parameter *parameter = &function->signature->parameters[i];
        if (globs_match("f func kernel", ' ', parameter->name))
            function->kernel_parameter = i;
        if (globs_match("CUstream cudaStream_t", ' ', parameter->c_type))
            function->stream_parameter = i;
        if (globs_match("CUlaunchConfig cudaLaunchConfig_t", ' ', parameter->type.name))
            function->config_parameter = i;
    }
}

struct function *function_create(struct span row, const struct library *library, bool recorded, bool is_observed) {
    const struct signature *signature = function_count < MAX_FUNCTIONS ? parse_signature(row) : NULL;
    size_t captures_size = signature ? (size_t)signature->parameter_count * sizeof(struct capture) : 0;
    char *memory =
        signature ? arena_allocate(captures_size + sizeof(struct function) + _Alignof(struct function)) : NULL;
    if (!memory)
        return NULL;
    struct function *function = (struct function *)(((uintptr_t)memory + captures_size + 63) & ~(uintptr_t)63);
    bool has_object = signature->role != ROLE_NONE;

    struct type_row result = type_row(signature->result, library->version);
    *function = (struct function){
        .id = function_count++,
        .parameter_count = (uint8_t)signature->parameter_count,
        .captures = (struct capture *)memory,
        .traits = signature->traits,
        .role = (uint8_t)signature->role,
        .subject = (uint8_t)signature->subject,
        .key = (int8_t)signature->key,
        .changes_state = has_object || signature->traits & (TRAITS_END_OF_CONTEXT | TRAIT_RETAINS),
        .shapes_objects = has_object && !(signature->traits & (TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS)) &&
                          !(signature->role == ROLE_SET && signature->traits & TRAIT_BINDS_STREAM) &&
                          signature->parameters[signature->subject].type.kind == VALUE_HANDLE &&
                          signature->family > FAMILY_RUNTIME,
        .returns_status = signature->traits & TRAIT_STATUS,
        .resets_device = signature->traits & TRAIT_RESETS_DEVICE,
        .recorded = recorded && !(signature->traits & TRAIT_REGISTRATION),
        .largest_event = 2 * VARINT_MAX,
        .longest_read = longest_read(signature),
        .result_mask = span_is(result.kind, "struct") ? 0 : mask_of(result.size),
        .not_ready = not_ready_status(signature, library->version),
        .library = library,
        .signature = signature,
    };
    struct placement placement = {0};
    arch_place_result(&placement, result.size);
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        function->largest_event +=
            describe_parameter(parameter, library->version, function->longest_read, &placement, &function->captures[i]);
        function->steps[i] = step_of(parameter, &function->captures[i]);
        function->outputs |= (uint64_t)(parameter->access == ACCESS_OUT) << i;
    }
    function->subject_size = has_object ? (uint8_t)function->captures[signature->subject].element.size : 0;
    function->stack_bytes = placement.stack_bytes;
    find_standard_parameters(function);
    find_shape_parameters(function);
    function->is_plain_setter = is_plain_setter(function);
    function->counter = is_observed ? 0 : take_counter(function);
    STORE(functions[function->id], function);
    if (function->recorded)
        note_function(function, row);
    return function;
}

struct element function_element(const struct function *function, int parameter, const struct argument *arguments) {
    const struct capture *capture = &function->captures[parameter];
    if (!capture->variant)
        return capture->element;
    uint64_t selector = arguments[function->signature->parameters[parameter].selector].value;
    return selector < VARIANT_CHOICES ? capture->variant[selector] : (struct element){0};
}

int function_field_offset(const struct function *function, int parameter, const char *field) {
    struct type_row row = type_row(function->signature->parameters[parameter].type, function->library->version);
    while (row.members.length) {
        struct field found = take_field(&row.members);
        if (span_is(found.name, field))
            return (int)found.offset;
    }
    return -1;
}
