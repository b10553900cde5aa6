/*
 * Python prints an uncaught exception and keeps it in `sys.last_value`. Then, before it waits for other threads or
 * finalises anything, it looks whether the program has set PYTHONINSPECT. That call of getenv is the moment to read the
 * exception: the GIL is held, and unlike an audit hook or an exit handler it costs nothing and cannot be seen.
 */
#include "shim/frameworks/exception.h"

#include "shim/bind/slots.h"
#include "shim/frameworks/objects.h"
#include "shim/process/process.h"
#include "shim/process/trace.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_site.h"
#include "shim/store/file.h"

#include <errno.h>

enum {
    OLDEST_MINOR = 8,
    EXCEPTION_ARGUMENTS = 8,
    TYPE_SIZE = 16,
    FILE_OF_AN_OS_ERROR = 16, /* after what every exception has */
    MOST_ARGUMENTS = 8,
    RAW_CAPACITY = 16 << 10,
    LONGEST_MESSAGE = 800,
};

static void *real_getenv;

/* None of these runs code of the program's, as str() would. */
struct api {
    const char *(*from_sys)(const char *name);
    long (*tuple_size)(const char *tuple);
    const char *(*tuple_item)(const char *tuple, long index);
    long (*to_number)(const char *number, int *overflow);
    int (*is_subtype)(const char *type, const char *base);
    const char *(*to_text)(const char *string, long *length);
    void (*clear_error)(void);
    const char *const *any_exception, *const *os_error;
    const char *number_type, *tuple_type, *traceback_type;
};

static bool find_api(const struct interpreter *python, struct api *api) {
    static const char names[][28] = {"PySys_GetObject",  "PyTuple_Size",
                                     "PyTuple_GetItem",  "PyLong_AsLongAndOverflow",
                                     "PyType_IsSubtype", "PyUnicode_AsUTF8AndSize",
                                     "PyErr_Clear",      "PyExc_BaseException",
                                     "PyExc_OSError",    "PyLong_Type",
                                     "PyTuple_Type",     "PyTraceBack_Type"};
    void *found[COUNT_OF(names)];
    _Static_assert(sizeof found == sizeof *api, "one name for each member");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!(found[i] = dynamic_address(&python->module->dynamic, span_of(names[i]))))
            return false;
    memcpy(api, found, sizeof found);
    return true;
}

static void add_part(const struct interpreter *python, const struct api *api, const char *part, struct text *text) {
    int overflow = 0;
    bool is_number = object_type(python, part) == api->number_type;
    if (!is_number && !object_is_string(python, part))
        return;
    text_add(text, span_of(text->length ? ", " : ""));
    size_t start = text->length;
    long number = is_number ? api->to_number(part, &overflow) : 0;
    if (is_number && !overflow)
        text_format(text, "%ld", number);
    object_add_string(python, part, text);
    /* The start of a token that was cut off could pass for a word. */
    if (text->length - start >= LONGEST_PYTHON_NAME) {
        const char *space = memrchr(text->bytes + start, ' ', text->length - start);
        text_truncate(text, space ? (size_t)(space - text->bytes) : start);
    }
}

static void add_on_one_line(struct text *text, struct span more) {
    size_t start = text->length;
    text_add(text, more);
    for (char *at = text->bytes + start; (at = strpbrk(at, "\n\t"));)
        *at = ' ';
}

/*
 * TensorFlow's errors have no arguments. They keep a whole traceback in `_message`, and the cause after it. What comes
 * before that paragraph may name its first word as a secret, so it is masked along with it, and only then cut off.
 */
static void add_last_paragraph(const struct interpreter *python, const struct api *api, const char *exception,
                               struct text *text) {
    const char *message = object_attribute(python, exception, "_message");
    if (!object_is_string(python, message))
        return;
    long length = 0;
    const char *whole = api->to_text(message, &length), *start = whole;
    if (!start) {
        api->clear_error();
        return;
    }
    for (const char *gap; (gap = strstr(start, "\n\n")) && gap[strspn(gap, "\n")];)
        start = gap + 2;
    struct text raw = text_open(RAW_CAPACITY), masked = text_open(4 * RAW_CAPACITY);
    size_t before = start - whole < RAW_CAPACITY / 4 ? (size_t)(start - whole) : RAW_CAPACITY / 4;
    add_on_one_line(&raw, (struct span){start - before, before});
    process_add_prose(&masked, span_of(raw.bytes));
    size_t cut = masked.length, kept = strnlen(start, RAW_CAPACITY / 2);
    add_on_one_line(&raw, (struct span){start, kept});
    const char *space = start[kept] ? strrchr(raw.bytes, ' ') : raw.bytes + raw.length;
    text_truncate(&masked, 0);
    process_add_prose(&masked, (struct span){raw.bytes, space ? (size_t)(space - raw.bytes) : 0});
    if (masked.length > cut)
        text_add(text, span_of(masked.bytes + cut));
    text_close(&raw);
    text_close(&masked);
}

static void add_message(const struct interpreter *python, const struct api *api, const char *exception,
                        struct text *text) {
    struct text raw = text_open(RAW_CAPACITY);
    const char *arguments = object_field(python, exception, EXCEPTION_ARGUMENTS);
    long count = object_type(python, arguments) == api->tuple_type ? api->tuple_size(arguments) : 0;
    for (long i = 0; i < count && i < MOST_ARGUMENTS; i++)
        add_part(python, api, api->tuple_item(arguments, i), &raw);
    size_t own = (size_t)object_field(python, *api->any_exception, TYPE_SIZE) - python->layout.type - sizeof(char *);
    if (api->is_subtype(object_type(python, exception), *api->os_error))
        add_part(python, api, object_field(python, exception, own + FILE_OF_AN_OS_ERROR), &raw);
    size_t start = text->length;
    if (raw.length)
        process_add_prose(text, span_of(raw.bytes));
    else
        add_last_paragraph(python, api, exception, text);
    if (text->length - start > LONGEST_MESSAGE) {
        text_truncate(text, start + LONGEST_MESSAGE);
        text_add(text, span_of("…"));
    }
    text_close(&raw);
}

struct last_exception {
    const struct interpreter *python;
    const char *state, *traceback;
    bool is_uncaught;
};

/* A test runner or a console also leaves an exception there, but one that did not reach the program's first frame. */
static void judge(void *argument) {
    struct last_exception *last = argument;
    struct python_frame frames[MOST_PYTHON_FRAMES];
    if (python_walk(last->python, last->state, frames))
        return;
    unsigned count = last->traceback ? python_walk_traceback(last->python, last->traceback, frames) : 0;
    char buffer[32];
    struct text name = text_in(buffer, sizeof buffer);
    if (count)
        python_add_name(last->python, frames[count - 1].code, &name);
    last->is_uncaught = globs_match("<module> _run_module_as_main", ' ', span_of(name.bytes));
}

static void note_exception(void) {
    const struct interpreter *python = interpreter_find();
    struct api api;
    if (!python || python->minor < OLDEST_MINOR || !python->is_initialised() || !find_api(python, &api))
        return;
    struct last_exception last = {python, interpreter_own_state(python), NULL, false};
    int (*holds_gil)(void) = dynamic_address(&python->module->dynamic, span_of("PyGILState_Check"));
    if (!last.state || !holds_gil || !holds_gil())
        return;
    const char *exception = api.from_sys("last_value"), *traceback = api.from_sys("last_traceback");
    last.traceback = object_type(python, traceback) == api.traceback_type ? traceback : NULL;
    if (!exception || !api.is_subtype(object_type(python, exception), *api.any_exception) || !attempt(judge, &last) ||
        !last.is_uncaught)
        return;
    struct note note = note_begin(NOTE(exception));
    note_number(&note, FIELD(exception, site), python_site_of_traceback(python, last.traceback));
    object_add_type_name(python, exception, note_begin_field(&note, FIELD(exception, type)));
    note_end_field(&note);
    add_message(python, &api, exception, note_begin_field(&note, FIELD(exception, message)));
    note_end_field(&note);
    note_write(&note, true);
    note_discard(&note);
}

static char *on_getenv(const char *name) {
    if (strcmp(name, "PYTHONINSPECT") == 0 && trace_is_ours() && file_exists()) {
        int saved_errno = errno;
        note_exception();
        errno = saved_errno;
    }
    return ((char *(*)(const char *))real_getenv)(name);
}

void exception_see_object(struct module *module) {
    if (dynamic_definition(&module->dynamic, span_of("Py_RunMain")))
        slots_redirect(module, "getenv", on_getenv, &real_getenv);
}
