#include "shim/record/function.h"

#include "common/api_rows.h"
#include "common/format.h"
#include "common/gpu_library.h"
#include "common/varint.h"
#include "shim/base/guest.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/process/trace.h"

static struct function *functions[MAX_FUNCTIONS];
static unsigned function_count;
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
    unsigned covered = 0, floats = 0, others = 0, pointers = 0;
    for (struct span members = row.members; members.length;) {
        struct field field = take_field(&members);
        covered += field.type.size * field.count;
        pointers += field.type.kind == VALUE_POINTER;
        *(field.type.kind == VALUE_FLOAT ? &floats : &others) += field.count;
    }
    uint8_t *mask = covered < row.size ? arena_allocate(row.size) : NULL;
    uint8_t *key_mask = pointers ? arena_allocate(row.size) : NULL;
    while (row.members.length) {
        struct field field = take_field(&row.members);
        if (mask)
            memset(mask + field.offset, 0xff, (size_t)field.type.size * field.count);
        if (key_mask && field.type.kind != VALUE_POINTER)
            memset(key_mask + field.offset, 0xff, (size_t)field.type.size * field.count);
    }
    capture->field_mask = mask;
    capture->key_mask = key_mask;
    return others ? 0 : floats;
}

static struct element element_of(struct value_type type, unsigned size) {
    return (struct element){(uint16_t)size, type.kind == VALUE_HANDLE, type.kind == VALUE_POINTER};
}

static const struct element *describe_variant(struct span members, unsigned version) {
    struct element *choices = arena_allocate(VARIANT_CHOICES * sizeof *choices);
    while (choices && members.length) {
        struct span member = span_cut(&members, ';');
        int64_t selector = span_number(span_cut(&member, ','));
        struct value_type type = value_type_parse(member);
        if (selector < VARIANT_CHOICES)
            choices[selector] = element_of(type, type_row(type, version).size);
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
    capture->element = element_of(parameter->type, row.size);
    if (span_is(row.kind, "struct"))
        floats = describe_struct(row, capture);
    if (span_is(row.kind, "variant"))
        capture->variant = describe_variant(row.members, version);

    bool by_value = parameter->access == ACCESS_VALUE || parameter->access == ACCESS_COPY;
    capture->place = arch_place_argument(placement, by_value ? row.size : 8, by_value ? floats : 0);
    capture->mask = by_value ? mask_of(row.size) : UINT64_MAX;
    if (parameter->access == ACCESS_VALUE)
        return VARINT_MAX;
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

static enum key_more more_of(const struct function *function, int index) {
    const struct parameter *parameter = &function->signature->parameters[index];
    const struct capture *capture = &function->captures[index];
    if (parameter->access == ACCESS_VALUE || parameter->access == ACCESS_OUT)
        return MORE_NOTHING;
    if (capture->field_mask || capture->key_mask)
        return MORE_OTHER;
    if (parameter->access == ACCESS_COPY)
        return capture->place.indirect || capture->place.scattered || capture->element.size > LARGEST_STEP
                   ? MORE_OTHER
                   : MORE_STRUCT;
    return parameter->count_kind != COUNT_TERMINATED && parameter->written == NO_PARAMETER ? MORE_ARRAY : MORE_OTHER;
}

static void plan_key(struct function *function) {
    const struct signature *signature = function->signature;
    struct key_step *steps = function->key_steps;
    function->seed = hash_mix(1, function->id);
    steps[0] = (struct key_step){.more = MORE_NO_ARGUMENT, .is_last = true, .width = 1};
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        enum keeping keeping =
            signature->role && i == signature->subject ? KEPT_NOTHING : signature_keeping(signature, i);
        bool is_value = parameter->access == ACCESS_VALUE, is_last = i + 1 == signature->parameter_count;
        enum key_more more = more_of(function, i);
        const struct capture *capture = &function->captures[i];
        bool is_one_number = parameter->count_kind == COUNT_ONE && !capture->field_mask &&
                             (capture->element.size == 4 || capture->element.size == 8);
        steps[i] = (struct key_step){
            .mask = capture->mask,
            .factor = is_value && keeping == KEPT_VALUE ? hash_mix(2, (uint64_t)i) | 1 : 0,
            .offset = capture->place.offset,
            .more = (uint8_t)(!more && is_last ? MORE_END : more),
            .parameter = (uint8_t)i,
            .is_last = is_last,
            .is_kept = keeping != KEPT_NOTHING,
            .is_host_only = parameter->access == ACCESS_HOST_IN,
            .count_step = (uint8_t)(parameter->count_kind == COUNT_PARAMETER ? parameter->count + 1 : 0),
            .width = 1,
            .small_output = (uint8_t)(is_one_number ? capture->element.size : 0),
            .count = (uint16_t)parameter->count,
            .element = capture->variant ? (struct element){0} : capture->element,
        };
        function->descriptors |= (uint64_t)(is_value && keeping == KEPT_CONTENT) << i;
        function->may_list_descriptors |=
            !is_value && keeping != KEPT_NOTHING && (capture->element.is_handle || capture->variant);
        function->sizes |= (uint64_t)parameter_is_size(parameter) << i;
    }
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
    function->kernel_parameter = function->stream_parameter = NO_PARAMETER;
    function->from_parameter = function->to_parameter = NO_PARAMETER;
    function->config_parameter = NO_PARAMETER;
    for (int8_t i = 0; i < function->signature->parameter_count; i++) {
        const struct parameter *parameter = &function->signature->parameters[i];
        bool is_address = parameter->access == ACCESS_VALUE && parameter->type.kind == VALUE_POINTER;
        if (globs_match("f func kernel", ' ', parameter->name))
            function->kernel_parameter = i;
        if (globs_match("CUstream cudaStream_t", ' ', parameter->c_type))
            function->stream_parameter = i;
        if (is_address && globs_match("src srcHost srcDevice", ' ', parameter->name))
            function->from_parameter = i;
        if (is_address && globs_match("dst dstHost dstDevice", ' ', parameter->name))
            function->to_parameter = i;
        if (globs_match("CUlaunchConfig cudaLaunchConfig_t", ' ', parameter->type.name)) {
            function->config_parameter = (uint8_t)i;
            function->config_stream_offset =
                function_field_offset(function, i, function->signature->family == FAMILY_DRIVER ? "hStream" : "stream");
        }
    }
}

/* Returns the most bytes that its arguments can take, without arrays whose length an argument gives. */
static unsigned describe_parameters(struct function *function, unsigned result_size) {
    const struct signature *signature = function->signature;
    struct placement placement = {0};
    unsigned fixed_bytes = 0, output_bytes = 0;
    arch_place_result(&placement, result_size);
    for (int i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        unsigned most = describe_parameter(parameter, function->library->version, function->longest_read, &placement,
                                           &function->captures[i]);
        function->largest_event += most;
        function->outputs |= (uint64_t)(parameter->access == ACCESS_OUT) << i;
        output_bytes += parameter->access == ACCESS_OUT ? most : 0;
        fixed_bytes += parameter->access == ACCESS_OUT || more_of(function, i) == MORE_ARRAY ? 2 * VARINT_MAX : most;
    }
    function->has_small_outputs = output_bytes && output_bytes <= LARGEST_SMALL_OUTPUTS;
    function->latest_overhead =
        (uint8_t)(sizeof(struct latest_call) + (function->has_small_outputs ? output_bytes : 0) + sizeof(uint64_t) - 1);
    function->stack_bytes = (uint16_t)placement.stack_bytes;
    function->has_vectors = placement.vectors != 0;
    return fixed_bytes;
}

/* Side by side with their key's steps, so that the functions which a step calls lie in few pages. */
static struct function *allocate_function(size_t steps) {
    enum {
        CHUNK_SIZE = 64 << 10
    };
    static char *next;
    static size_t left;
    size_t size = (sizeof(struct function) + steps * sizeof(struct key_step) + 63) & ~(size_t)63;
    if (size > left)
        left = (next = pages_map(CHUNK_SIZE)) ? CHUNK_SIZE : 0;
    if (size > left)
        return NULL;
    left -= size;
    return (struct function *)((next += size) - size);
}

struct function *function_create(struct span row, const struct library *library, bool recorded,
                                 struct watchers watchers) {
    const struct signature *signature = function_count < MAX_FUNCTIONS ? parse_signature(row) : NULL;
    size_t count = signature ? (size_t)signature->parameter_count + 1 : 0;
    struct capture *captures = signature ? arena_allocate(count * sizeof *captures) : NULL;
    struct function *function = captures ? allocate_function(count) : NULL;
    if (!function)
        return NULL;
    bool has_object = signature->role != ROLE_NONE;

    struct type_row result = type_row(signature->result, library->version);
    *function = (struct function){
        .id = function_count++,
        .parameter_count = (uint8_t)signature->parameter_count,
        .captures = captures,
        .traits = signature->traits,
        .role = (uint8_t)signature->role,
        .subject = (uint8_t)signature->subject,
        .key = (int8_t)signature->key,
        .changes_state = has_object || signature->traits & (TRAITS_END_OF_CONTEXT | TRAIT_RETAINS),
        .follows_objects = has_object && !(signature->traits & (TRAIT_MEMORY | TRAIT_MAPS | TRAIT_UNMAPS)) &&
                           signature->parameters[signature->subject].type.kind == VALUE_HANDLE,
        .observers = watchers.all,
        .repeat_observers = watchers.of_repeats,
        .returns_status = signature->traits & TRAIT_STATUS,
        .is_of_cuda = signature->family <= FAMILY_RUNTIME,
        .recorded = recorded && !(signature->traits & TRAIT_REGISTRATION),
        .largest_event = 2 * VARINT_MAX,
        .longest_read = longest_read(signature),
        .result_mask = span_is(result.kind, "struct") ? 0 : mask_of(result.size),
        .not_ready = not_ready_status(signature, library->version),
        .library = library,
        .signature = signature,
    };
    unsigned fixed_bytes = describe_parameters(function, result.size);
    function->subject_size = has_object ? (uint8_t)function->captures[signature->subject].element.size : 0;
    find_standard_parameters(function);
    plan_key(function);
    function_choose_way(function, fixed_bytes);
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
