#include "tools/repro/program.h"

#include "tools/base/pattern.h"

enum {
    LONGEST_BODY = 16 << 20,
    MOST_NOTES = 40
};

#define FORMATTED(name, format)                   \
    struct text name = {0};                       \
    va_list arguments;                            \
    va_start(arguments, format);                  \
    text_format_list(&(name), format, arguments); \
    va_end(arguments)

void program_free(struct program *program) {
    for (size_t i = 0; i < program->strings.count; i++)
        free(program->strings.items[i]);
    for (size_t i = 0; i < program->notes.count; i++)
        free(program->notes.items[i]);
    for (size_t i = 0; i < program->buffers.count; i++)
        free(program->buffers.items[i]);
    free(program->strings.items);
    free(program->notes.items);
    free(program->buffers.items);
    free(program->refusal);
    map_free(&program->name_uses, free);
    map_free(&program->variables, free);
    map_free(&program->answers, NULL);
    text_free(&program->prototypes);
    text_free(&program->body);
}

const char *program_string(struct program *program, const char *format, ...) {
    FORMATTED(text, format);
    return *VECTOR_PUSH(program->strings) = text_take(&text);
}

const char *program_name(struct program *program, struct span wish) {
    struct text name = {0};
    c_add_identifier(&name, wish);
    if (span_matches(text_span(&name), "@(status|check|main|i|started|runs|*_memory|now|*_+([0-9])|cu[a-z]*|linux|unix|"
                                       "int|char|long|short|float|double|const|default|case|if|else|for|do|void)"))
        text_add_char(&name, '_');
    uint64_t key = map_key(text_span(&name));
    size_t *uses = map_get(&program->name_uses, key);
    if (!uses)
        map_put(&program->name_uses, key, uses = allocate(sizeof *uses));
    if (++*uses > 1)
        text_format(&name, "_%zu", *uses);
    return *VECTOR_PUSH(program->strings) = text_take(&name);
}

void program_line(struct program *program, const char *format, ...) {
    FORMATTED(line, format);
    if (program->body.length > LONGEST_BODY)
        program_refuse(program, "it depends on too many calls");
    text_add(&program->body, "    ");
    c_add_wrapped(&program->body, text_span(&line), ", ", "              ");
    text_free(&line);
}

void program_check(struct program *program, const char *format, ...) {
    FORMATTED(call, format);
    program->helpers |= HELPER_CHECK;
    program_line(program, "CHECK(%s);", text_string(&call));
    text_free(&call);
}

void program_paragraph(struct program *program) {
    struct text *body = &program->body;
    if (body->length > 1 && body->bytes[body->length - 2] != '\n')
        text_add_char(body, '\n');
}

void program_note(struct program *program, const char *format, ...) {
    FORMATTED(note, format);
    bool is_new = program->notes.count < MOST_NOTES;
    for (size_t i = 0; is_new && i < program->notes.count; i++)
        is_new = !span_is(text_span(&note), program->notes.items[i]);
    if (is_new)
        *VECTOR_PUSH(program->notes) = text_take(&note);
    text_free(&note);
}

void program_refuse(struct program *program, const char *format, ...) {
    FORMATTED(reason, format);
    if (!program->refusal)
        program->refusal = text_take(&reason);
    text_free(&reason);
}

const char *program_type(struct program *program, struct span type) {
    /* Only C++ has NVIDIA's 16-bit floats. */
    if (span_matches(type, "?(const )__@(half|nv_bfloat16)"))
        return "uint16_t";
    if (span_matches(type, "?(const )__@(half|nv_bfloat16) \\**"))
        return span_starts(type, "const ") ? "const void *" : "void *";
    if (c_is_type(type))
        return program_string(program, "%.*s", SPAN(type));
    program_refuse(program, "the trace names a type, %.*s, that is not one of CUDA's", SPAN(type));
    return "int";
}
