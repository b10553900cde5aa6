#include "common/gpu_library.h"
#include "tools/crash/crash_view.h"
#include "tools/render/units.h"
#include "tools/symbols/demangle.h"

#include <inttypes.h>

enum {
    NAME_WIDTH = 90,
    FIRST_FRAMES = 32,
    LAST_FRAMES = 6,
    LONGEST_CYCLE = 8,
};

void frame_add_text(struct text *text, const struct frame *frame, size_t name_width) {
    if (frame->symbol) {
        char *name = name_shorten(frame->symbol, name_width);
        text_add(text, name);
        free(name);
    } else if (frame->module) {
        text_format(text, "%s+0x%" PRIx64, path_base(frame->module), frame->offset);
    } else {
        text_format(text, "0x%" PRIx64 ", in no loaded file", frame->offset);
    }
    if (frame->inlined)
        text_add(text, " (inlined)");
    if (frame->file)
        text_format(text, " at %s", frame->file);
    if (frame->file && frame->line)
        text_format(text, ":%d", frame->line);
    if (frame->symbol && !frame->file)
        text_format(text, " in %s", path_base(frame->module));
}

static bool are_same(const struct frame *a, const struct frame *b) {
    return a->module == b->module && a->offset == b->offset && a->symbol == b->symbol;
}

/* How many frames from `at` on merely repeat those just before, as in a runaway recursion. */
static size_t repeats_from(const struct backtrace *backtrace, size_t at) {
    const struct frame *frames = backtrace->frames.items;
    for (size_t cycle = 1; cycle <= LONGEST_CYCLE && cycle <= at; cycle++) {
        size_t end = at;
        while (end < backtrace->frames.count && are_same(&frames[end], &frames[end - cycle]))
            end++;
        if (end - at > 3 * cycle)
            return end - at;
    }
    return 0;
}

static void print_unusable_modules(const struct terminal *terminal, const struct backtrace *backtrace) {
    for (size_t i = 0; i < backtrace->modules.count; i++) {
        const struct backtrace_module *module = &backtrace->modules.items[i];
        if (module->state == MODULE_CHANGED)
            terminal_line(terminal, STYLE_WARNING, "  %s has changed since the run, so its symbols are not used.",
                          module->path);
        else if (module->state == MODULE_MISSING && strchr(module->path, '/'))
            terminal_line(terminal, STYLE_WARNING, "  %s cannot be read here, so it has no symbols.", module->path);
    }
}

void backtrace_print(const struct terminal *terminal, const struct backtrace *backtrace, bool in_full) {
    size_t count = backtrace->frames.count, shown = 0;
    struct text line = {0}, escaped = {0};
    for (size_t i = 0; i < count;) {
        size_t repeated = in_full ? 0 : repeats_from(backtrace, i);
        size_t folded = !in_full && shown >= FIRST_FRAMES && count - i > LAST_FRAMES + 1 ? count - i - LAST_FRAMES : 0;
        if (repeated || folded) {
            terminal_line(terminal, STYLE_DIM, "       … %zu more frames%s (--full shows them)",
                          repeated ? repeated : folded, repeated ? " that repeat these" : "");
            i += repeated ? repeated : folded;
            continue;
        }
        const struct frame *frame = &backtrace->frames.items[i];
        line.length = escaped.length = 0;
        text_format(&line, "  #%-3zu ", i++);
        frame_add_text(&line, frame, in_full ? SIZE_MAX : NAME_WIDTH);
        if (in_full && frame->module)
            text_format(&line, " [%s+0x%" PRIx64 "]", frame->module, frame->offset);
        text_add_escaped(&escaped, text_span(&line));
        terminal_wrap(terminal, frame->symbol ? STYLE_PLAIN : STYLE_DIM, text_span(&escaped), 9);
        shown++;
    }
    text_free(&line);
    text_free(&escaped);
    print_unusable_modules(terminal, backtrace);
}

void backtrace_write(struct json *json, const struct backtrace *backtrace) {
    static const char *const states[] = {"found", "missing", "changed"};
    json_open(json, "frames", '[');
    for (size_t i = 0; i < backtrace->frames.count; i++) {
        const struct frame *frame = &backtrace->frames.items[i];
        json_open(json, NULL, '{');
        json_string(json, "module", frame->module);
        json_pointer(json, "offset", frame->offset);
        json_string(json, "symbol", frame->symbol);
        json_string(json, "file", frame->file);
        json_optional(json, "line", frame->line ? frame->line : -1);
        json_bool(json, "inlined", frame->inlined);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "modules", '[');
    for (size_t i = 0; i < backtrace->modules.count; i++) {
        const struct backtrace_module *module = &backtrace->modules.items[i];
        json_open(json, NULL, '{');
        json_string(json, "path", module->path);
        json_string(json, "build_id", module->build_id);
        json_string(json, "state", states[module->state]);
        json_close(json, '}');
    }
    json_close(json, ']');
}
