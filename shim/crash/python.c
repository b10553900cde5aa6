#include "shim/crash/python.h"

#include "shim/base/files.h"
#include "shim/bind/module.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_FRAMES = 100,
    MOST_THREADS = 100000,
    LONGEST_STRING = 1024,
    DUMP_CAPACITY = 256 << 10
};

static void *function_in(const struct module *python, const char *name) {
    return dynamic_address(&python->dynamic, span_of(name));
}

static const struct module *find_interpreter(void) {
    for (unsigned i = 0; module_by_index(i); i++) {
        const struct module *module = module_by_index(i);
        int (*is_initialised)(void) = module->end ? function_in(module, "Py_IsInitialized") : NULL;
        if (is_initialised && is_initialised())
            return module;
    }
    return NULL;
}

/* The oldest thread of the oldest interpreter: both lists start with the newest. */
static void *main_thread_state(const struct module *python) {
    void *(*first_interpreter)(void) = function_in(python, "PyInterpreterState_Head");
    void *(*next_interpreter)(void *) = function_in(python, "PyInterpreterState_Next");
    void *(*first_thread)(void *) = function_in(python, "PyInterpreterState_ThreadHead");
    void *(*next_thread)(void *) = function_in(python, "PyThreadState_Next");
    if (!first_interpreter || !next_interpreter || !first_thread || !next_thread || !first_interpreter())
        return NULL;
    void *interpreter = first_interpreter();
    while (next_interpreter(interpreter))
        interpreter = next_interpreter(interpreter);
    void *state = first_thread(interpreter);
    for (int i = 0; state && next_thread(state) && i < MOST_THREADS; i++)
        state = next_thread(state);
    return state;
}

static void add_character(struct text *text, uint32_t code) {
    /* Python keeps the bytes of a file name that is not UTF-8 as lone surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        text_format(text, "%c", code < ' ' ? '?' : (char)code);
        return;
    }
    int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text_format(text, "%c", (char)((0xff80 >> more & 0xff) | code >> 6 * more));
    while (more--)
        text_format(text, "%c", (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static void add_unescaped(struct text *text, struct span dumped) {
    for (size_t i = 0; i < dumped.length; i++) {
        const char *at = dumped.text + i;
        size_t digits = *at != '\\' ? 0 : at[1] == 'x' ? 2 : at[1] == 'u' ? 4 : at[1] == 'U' ? 8 : 0;
        uint32_t code = (uint8_t)*at;
        if (digits && strspn(at + 2, "0123456789abcdef") >= digits) {
            code = 0;
            for (size_t d = 0; d < digits; d++)
                code = 16 * code + (uint32_t)(at[2 + d] <= '9' ? at[2 + d] - '0' : at[2 + d] - 'a' + 10);
            i += 1 + digits;
        }
        add_character(text, code);
    }
}

/* A line reads:   File "train.py", line 3 in step */
static bool add_dumped_frame(struct note *note, struct span line) {
    static const char before_file[] = "  File \"", before_line[] = "\", line ";
    const char *end = line.text + line.length, *file = line.text + strlen(before_file);
    const char *number =
        span_starts(line, before_file) ? memmem(file, (size_t)(end - file), before_line, strlen(before_line)) : NULL;
    const char *function = number ? memmem(number, (size_t)(end - number), " in ", 4) : NULL;
    if (!function)
        return false;
    text_format(note_begin_field(note, FIELD(crash, python)), "%ld\t",
                span_number(span_of(number + strlen(before_line))));
    add_unescaped(&note->body, (struct span){function + 4, (size_t)(end - function - 4)});
    text_add(&note->body, span_of("\t"));
    add_unescaped(&note->body, (struct span){file, (size_t)(number - file)});
    note_end_field(note);
    return true;
}

/* By the function behind faulthandler, which 3.6 to 3.8, 3.11 and 3.12 export. */
static bool add_dumped_stack(struct note *note, void (*dump)(int, void *), void *state) {
    int file = (int)syscall(SYS_memfd_create, "gputrace", 1 /* close on exec */);
    if (file < 0)
        return false;
    dump(file, state);
    struct text dumped = text_open(DUMP_CAPACITY);
    long size = dumped.capacity ? syscall(SYS_pread64, file, dumped.bytes, dumped.capacity - 1, 0) : 0;
    file_close(file);
    bool found = false;
    for (struct span rest = {dumped.bytes, size > 0 ? (size_t)size : 0}; rest.length;)
        found |= add_dumped_frame(note, span_cut(&rest, '\n'));
    text_close(&dumped);
    return found;
}

/* Where 3.13 lists its offsets, in words from the start of _PyRuntime. */
enum {
    AT_VERSION = 1,
    AT_CURRENT_FRAME = 23,
    AT_PREVIOUS_FRAME = 29,
    AT_CODE = 30,
    AT_OWNER = 33,
    AT_FILE_NAME = 35,
    AT_FUNCTION_NAME = 36,
    AT_STRING_STATE = 68,
    AT_STRING_LENGTH = 69,
    AT_ASCII_SIZE = 70,
    OWNED_BY_C_STACK = 3,
    UTF8_FIELDS_SIZE = 16,
};

static const char *pointer_at(const char *object, uint64_t offset) {
    return *(const char *const *)(object + offset);
}

struct string_layout {
    uint64_t state, length, ascii_size, other_size;
};

static void add_string(struct text *text, const struct string_layout *layout, const char *string) {
    enum {
        COMPACT = 1 << 5,
        ASCII = 1 << 6
    };
    uint8_t state = (uint8_t)string[layout->state];
    size_t width = state >> 2 & 7, length = (size_t)pointer_at(string, layout->length);
    const char *characters = string + (state & ASCII ? layout->ascii_size : layout->other_size);
    for (size_t i = 0; (state & COMPACT) && width <= 4 && i < length && i < LONGEST_STRING; i++) {
        uint32_t code = 0;
        memcpy(&code, characters + i * width, width);
        add_character(text, code);
    }
}

struct frame_layout {
    int (*line_of)(const void *frame);
    uint64_t current, previous, code, owner; /* the owner is 0 where every frame is one of Python code */
    uint64_t file_name, function_name;
    struct string_layout string;
};

static bool find_layout(struct frame_layout *layout, const struct module *python) {
    const uint64_t *at = function_in(python, "_PyRuntime");
    if (at && memcmp(at, "xdebugpy", 8) == 0 && at[AT_VERSION] >> 16 == 0x030d) {
        *layout = (struct frame_layout){
            .line_of = function_in(python, "PyUnstable_InterpreterFrame_GetLine"),
            .current = at[AT_CURRENT_FRAME],
            .previous = at[AT_PREVIOUS_FRAME],
            .code = at[AT_CODE],
            .owner = at[AT_OWNER],
            .file_name = at[AT_FILE_NAME],
            .function_name = at[AT_FUNCTION_NAME],
            .string = {at[AT_STRING_STATE], at[AT_STRING_LENGTH], at[AT_ASCII_SIZE],
                       at[AT_ASCII_SIZE] + UTF8_FIELDS_SIZE},
        };
        return layout->line_of;
    }
    /* 3.9 and 3.10 have the first of these and not the second. Their headers fix the offsets. */
    if (!function_in(python, "PyFrame_GetBack") || function_in(python, "Py_Version"))
        return false;
    *layout = (struct frame_layout){
        .line_of = function_in(python, "PyFrame_GetLineNumber"),
        .current = 24,
        .previous = 24,
        .code = 32,
        .file_name = 104,
        .function_name = 112,
        .string = {.state = 32, .length = 16, .ascii_size = 48, .other_size = 72},
    };
    return layout->line_of;
}

static bool add_walked_stack(struct note *note, const struct module *python, const char *state) {
    struct frame_layout layout;
    if (!find_layout(&layout, python))
        return false;
    int count = 0;
    const char *frame = pointer_at(state, layout.current);
    for (; frame && count < MOST_FRAMES; frame = pointer_at(frame, layout.previous)) {
        if (layout.owner && frame[layout.owner] == OWNED_BY_C_STACK)
            continue;
        const char *code = pointer_at(frame, layout.code);
        int line = layout.line_of(frame);
        text_format(note_begin_field(note, FIELD(crash, python)), "%d\t", line > 0 ? line : 0);
        add_string(&note->body, &layout.string, pointer_at(code, layout.function_name));
        text_add(&note->body, span_of("\t"));
        add_string(&note->body, &layout.string, pointer_at(code, layout.file_name));
        note_end_field(note);
        count++;
    }
    return count;
}

static bool add_stack(struct note *note, const struct module *python, void *state) {
    void (*dump)(int, void *) = function_in(python, "_Py_DumpTraceback");
    return state && (dump ? add_dumped_stack(note, dump, state) : add_walked_stack(note, python, state));
}

void python_describe_stack(struct note *note) {
    const struct module *python = find_interpreter();
    void *(*own_state)(void) = python ? function_in(python, "PyGILState_GetThisThreadState") : NULL;
    if (!own_state)
        return;
    if (add_stack(note, python, own_state()))
        note_text(note, FIELD(crash, python_thread), "crashed");
    else if (add_stack(note, python, main_thread_state(python)))
        note_text(note, FIELD(crash, python_thread), "main");
}
