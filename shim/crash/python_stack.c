#include "shim/crash/python_stack.h"

#include "shim/stacks/python.h"

static bool add_stack(struct note *note, const struct interpreter *python, const char *state) {
    struct python_frame frames[MOST_PYTHON_FRAMES];
    bool found = false;
    for (unsigned i = 0, count = state ? python_walk(python, state, frames) : 0; i < count; i++) {
        int line = python_line(python, frames[i]);
        if (!line)
            continue;
        struct text *field = note_begin_field(note, FIELD(crash, python));
        text_format(field, "%d\t", line);
        python_add_name(python, frames[i].code, field);
        text_add(field, span_of("\t"));
        python_add_file(python, frames[i].code, field);
        note_end_field(note);
        found = true;
    }
    return found;
}

void python_describe_stack(struct note *note) {
    const struct interpreter *python = interpreter_find();
    if (!python || !python->minor || !python->is_initialised())
        return;
    if (add_stack(note, python, interpreter_own_state(python)))
        note_text(note, FIELD(crash, python_thread), "crashed");
    else if (add_stack(note, python, interpreter_main_state(python)))
        note_text(note, FIELD(crash, python_thread), "main");
}
