#include "tools/convert/import/functions.h"

#include "common/api_rows.h"
#include "tools/base/text.h"
#include "tools/trace/limits.h"

#include <ctype.h>

enum {
    MOST_OPERATORS = LIMIT_FUNCTIONS / 2,
    LONGEST_NAME = 120,
    NEWEST_VERSION = 9999,
    STATUS_NOT_READY = 600,
    COPY_TO_DEVICE = 1, /* the bits of a cudaMemcpyKind */
    COPY_FROM_DEVICE = 2,
    COPY_DEFAULT = 4,
};

#define STREAM ";stream,cudaStream_t,value,handle"
#define COUNT ";count,size_t,value,u64"

/* An operator has a parameter for each of these that is known, so one name can have several rows. */
enum {
    PRECISION = INPUTS
};
static const char *const input_names[] = {"shapes",       "types", "strides",  "elements",
                                          "element_type", "ranks", "precision"};

static const char *parameters_of(uint64_t traits) {
    return traits & TRAIT_LAUNCH         ? ";gridDim,dim3,copy,dim3;blockDim,dim3,copy,dim3" STREAM
           : traits & TRAIT_COPY         ? COUNT ";kind,int,value,cudaMemcpyKind;pageable,bool,value,u8" STREAM
           : traits & TRAIT_MEMSET       ? COUNT STREAM
           : traits & TRAIT_GRAPH_LAUNCH ? STREAM
                                         : "";
}

static void add_extent(struct bytes *bytes, const uint32_t extent[3]) {
    bytes_add_number(bytes, 3 * sizeof *extent + 1);
    bytes_add(bytes, extent, 3 * sizeof *extent);
}

void functions_add_arguments(struct bytes *bytes, const struct imported_function *function,
                             const struct recorded_work *work) {
    if (!work || !(function->traits & TRAITS_DEVICE_WORK))
        return;
    if (function->traits & TRAIT_LAUNCH) {
        add_extent(bytes, work->grid);
        add_extent(bytes, work->block);
    } else if (function->traits & (TRAIT_COPY | TRAIT_MEMSET)) {
        bytes_add_number(bytes, work->bytes);
    }
    if (function->traits & TRAIT_COPY) {
        bytes_add_number(bytes, !work->from_side || !work->to_side
                                    ? COPY_DEFAULT
                                    : (work->to_side == SIDE_DEVICE ? COPY_TO_DEVICE : 0) |
                                          (work->from_side == SIDE_DEVICE ? COPY_FROM_DEVICE : 0));
        bytes_add_number(bytes, work->from_side == SIDE_PAGEABLE || work->to_side == SIDE_PAGEABLE);
    }
    bytes_add_number(bytes, work->stream);
}

static void add_string(struct bytes *bytes, struct span text) {
    bytes_add_number(bytes, 1); /* its pointer */
    bytes_add_number(bytes, text.length + 1);
    bytes_add(bytes, text.text, text.length);
}

/* Only a kernel's name tells how a product of fp32 was computed. */
static const char *precision_of(const char *kernel) {
    return strstr(kernel, "tf32") || strstr(kernel, "tensorop_s")                ? "tf32"
           : strstr(kernel, "sgemm") || strstr(kernel, "gemm_f32f32_f32f32_f32") ? "fp32"
                                                                                 : "";
}

static void add_type(struct functions *functions, const char *name) {
    struct span row = api_type(span_of(name), NEWEST_VERSION);
    char *text = string_format("%.*s", (int)row.length, row.text);
    draft_start_note(&functions->note, NOTE(type), 0);
    draft_add_text_field(&functions->note, FIELD(type, row), text);
    draft_write(&functions->note, functions->writer, SLOT_NOTES);
    free(text);
}

/* `rest` is the row from its family on. */
static const struct imported_function *add_function(struct functions *functions, uint64_t key, const char *name,
                                                    char *rest) {
    static const char *const types[] = {"dim3", "cudaMemcpyKind", "cudaError_t", "CUresult"};
    for (size_t i = 0; !functions->all.count && i < COUNT_OF(types); i++)
        add_type(functions, types[i]);
    struct text row = {0};
    for (const char *at = *name ? name : "unknown"; *at && row.length < LONGEST_NAME; at++)
        text_add_char(&row, isalnum((uint8_t)*at) || strchr(":.", *at) ? *at : '_');
    text_format(&row, ";-;%s", rest);
    struct imported_function *function = allocate(sizeof *function);
    function->id = (unsigned)functions->all.count;
    function->traits = signature_traits(text_span(&row));
    function->has_status = function->traits & TRAIT_STATUS;
    map_put(&functions->all, key, function);
    draft_start_note(&functions->note, NOTE(function), 0);
    draft_add_number_field(&functions->note, FIELD(function, id), function->id);
    draft_add_text_field(&functions->note, FIELD(function, row), text_string(&row));
    draft_add_number_field(&functions->note, FIELD(function, not_ready), STATUS_NOT_READY);
    draft_write(&functions->note, functions->writer, SLOT_NOTES);
    text_free(&row);
    free(rest);
    return function;
}

/* AMD's runtime follows NVIDIA's name for name. */
static struct span row_named(const char *name) {
    char *own = string_format("%s%s", strncmp(name, "hip", 3) ? "" : "cuda", name + (strncmp(name, "hip", 3) ? 0 : 3));
    struct span row = api_function(span_of(own), 0);
    free(own);
    return row;
}

/* Without its arguments, a call can say nothing of memory or of a context. */
static void add_effects(struct text *text, struct span row, bool has_status) {
    for (struct span rest = api_field(row, 4); rest.length;) {
        struct span word = span_cut(&rest, ',');
        if (!span_is(word, "memory") && (has_status || !span_is(word, "status")))
            text_format(text, "%.*s,", (int)word.length, word.text);
    }
}

const struct imported_function *functions_of_call(struct functions *functions, const struct recorded_call *call,
                                                  const struct recorded_work *work) {
    static const struct {
        const char *words;
        uint64_t trait;
    } by_work[] = {{"launch", TRAIT_LAUNCH},
                   {"copy,asynchronous", TRAIT_COPY},
                   {"memset", TRAIT_MEMSET},
                   {"graph", TRAIT_GRAPH_LAUNCH}};
    uint64_t key = (uint64_t)(work ? work->kind + 1 : 0) << 32 | call->name;
    const struct imported_function *known = map_get(&functions->all, call->name);
    if ((known && (!work || known->traits & TRAITS_DEVICE_WORK)) || (known = map_get(&functions->all, key)) ||
        functions->all.count == LIMIT_FUNCTIONS - 1)
        return known;
    const char *name = recording_text(functions->recording, call->name);
    struct span row = row_named(name), family = api_field(row, 2), result = api_field(row, 3);
    enum family library = signature_family(row);
    if (library != FAMILY_RUNTIME && library != FAMILY_DRIVER)
        row = (struct span){0}, family = span_of("runtime");
    uint64_t traits = signature_traits(row);
    bool has_status = functions->recording->has_statuses && traits & TRAIT_STATUS;
    bool takes_its_work = work && !(traits & TRAITS_DEVICE_WORK); /* a function that the table lacks, say */
    struct text rest = {0};
    result = has_status ? result : span_of("void,void");
    text_format(&rest, "%.*s;%.*s;", (int)family.length, family.text, (int)result.length, result.text);
    add_effects(&rest, row, has_status);
    text_format(&rest, "%s;%s", takes_its_work ? by_work[work->kind].words : "",
                parameters_of(takes_its_work ? by_work[work->kind].trait : traits));
    return add_function(functions, takes_its_work ? key : call->name, name, text_take(&rest));
}

const struct imported_function *functions_of_operator(struct functions *functions, const struct recorded_scope *scope,
                                                      const struct recorded_work *longest, struct bytes *arguments) {
    const struct recording *recording = functions->recording;
    struct span inputs[COUNT_OF(input_names)];
    recording_split_inputs(recording, scope->inputs, inputs);
    inputs[PRECISION] = span_of(scope->inputs ? precision_of(recording_text(recording, longest->name)) : "");
    uint64_t key = (uint64_t)1 << 40 | scope->name;
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        key |= (uint64_t)(inputs[i].length > 0) << (41 + i);
    const struct imported_function *function = map_get(&functions->all, key);
    if (!function && functions->all.count >= MOST_OPERATORS)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (inputs[i].length)
            add_string(arguments, inputs[i]);
    bytes_add_number(arguments, longest->stream);
    if (function)
        return function;
    struct text rest = {0};
    text_format(&rest, ";void,void;%s;",
                recording_text_starts(recording, scope->name, RANGE_OF_COLLECTIVE) ? "collective" : "compute");
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (inputs[i].length)
            text_format(&rest, ";%s,const char *,in,char,nul", input_names[i]);
    text_add(&rest, STREAM);
    return add_function(functions, key, recording_text(recording, scope->name), text_take(&rest));
}

uint64_t functions_kernel(struct functions *functions, const struct recorded_work *work) {
    uintptr_t id_plus_one = (uintptr_t)map_get(&functions->kernels, work->name);
    if (id_plus_one || !work->name)
        return id_plus_one;
    map_put(&functions->kernels, work->name, (void *)(id_plus_one = functions->kernels.count + 1));
    draft_start_note(&functions->note, NOTE(kernel), 0);
    draft_add_number_field(&functions->note, FIELD(kernel, id), (int64_t)id_plus_one - 1);
    draft_add_text_field(&functions->note, FIELD(kernel, name), recording_text(functions->recording, work->name));
    draft_write(&functions->note, functions->writer, SLOT_NOTES);
    return id_plus_one;
}

void functions_finish(struct functions *functions) {
    map_free(&functions->all, free);
    map_free(&functions->kernels, NULL);
    draft_free(&functions->note);
}
