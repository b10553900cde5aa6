#include "tools/crash/kept_call.h"

#include "tools/views/call_view.h"

static void keep_arguments(struct kept_call *kept, const struct model *model, const struct call *call) {
    struct arguments arguments;
    arguments_decode(&arguments, call);
    for (int i = 0; i < arguments.signature->parameter_count; i++) {
        struct json value = {.plain = true};
        struct text name = {0};
        text_add_escaped(&name, arguments.signature->parameters[i].name);
        call_write_argument(&value, model, &arguments, i);
        *VECTOR_PUSH(kept->arguments) = (struct kept_argument){text_take(&name), text_take(&value.text)};
    }
}

static char *status_of(const struct call *call) {
    if (call->outcome != CALL_RETURNED || !(call_traits(call) & TRAIT_STATUS))
        return NULL;
    struct span name = value_name(call_result(call));
    return name.length ? string_format("%.*s", (int)name.length, name.text)
                       : string_format("status %d", (int32_t)call->result);
}

void kept_calls_add(struct kept_calls *calls, const struct model *model, const struct call *call) {
    const char *library = note_text(call->function->library, FIELD(library, path));
    struct json json = {0};
    struct text line = {0};
    call_write(&json, NULL, model, call);
    call_add_text(&line, model, call);
    struct kept_call *kept = VECTOR_PUSH(*calls);
    *kept = (struct kept_call){
        .id = call->id,
        .tid = call->tid,
        .depth = call->depth,
        .start_ns = call->start_ns,
        .failed = call->failed,
        .stack = call_stack(call),
        .layer = call_layer(call),
        .function = string_copy(call->function->name),
        .library = library ? string_copy(library) : NULL,
        .status = status_of(call),
        .json = text_take(&json.text),
        .line = text_take(&line),
    };
    keep_arguments(kept, model, call);
    suspects_find(&kept->suspects, &model->objects, call);
}

static void release(struct kept_call *call) {
    for (size_t i = 0; i < call->arguments.count; i++) {
        free(call->arguments.items[i].name);
        free(call->arguments.items[i].value);
    }
    free(call->arguments.items);
    suspects_free(&call->suspects);
    free(call->function);
    free(call->library);
    free(call->status);
    free(call->json);
    free(call->line);
}

void kept_calls_drop_first(struct kept_calls *calls) {
    release(calls->items);
    memmove(calls->items, calls->items + 1, --calls->count * sizeof *calls->items);
}

void kept_calls_free(struct kept_calls *calls) {
    for (size_t i = 0; i < calls->count; i++)
        release(&calls->items[i]);
    free(calls->items);
}
