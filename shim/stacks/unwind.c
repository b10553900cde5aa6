#include "shim/stacks/unwind.h"

#include "common/count.h"
#include "shim/arch/arch.h"
#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/bind/module.h"
#include "shim/stacks/guard.h"

#include <unwind.h>

/* .eh_frame_hdr in the one encoding that linkers write. Offsets count from its start. */
struct unwind_index {
    uint8_t encodings[4];
    int32_t frames;
    uint32_t count;
    struct {
        int32_t function, description;
    } entries[];
};

static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};

/* The start of a function's unwind information, as compilers encode it. */
struct description {
    uint32_t length, common_part;
    int32_t function;
    uint32_t function_size;
};

struct description_bases {
    const void *text, *data, *function;
};

/* libgcc's own would ask the loader, whose lock may be held. */
__attribute__((used)) const void *_Unwind_Find_FDE(const void *address, struct description_bases *bases) {
    const struct module *module = module_at(address);
    const struct unwind_index *index = module ? module->unwind_index : NULL;
    if (!index || memcmp(index->encodings, usual_encodings, sizeof usual_encodings) != 0 || !index->count)
        return NULL;
    const char *origin = (const char *)index;
    size_t low = 0;
    for (size_t high = index->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *((const char *)address < origin + index->entries[middle].function ? &high : &low) = middle;
    }
    const struct description *description = (const void *)(origin + index->entries[low].description);
    *bases = (struct description_bases){.function = origin + index->entries[low].function};
    /* Code for the large model has wider fields, so its size is not checked. */
    bool is_usual = (const char *)&description->function + description->function == bases->function;
    uintptr_t offset = (uintptr_t)address - (uintptr_t)bases->function;
    return offset < (is_usual && description->function_size ? description->function_size : INT32_MAX) ? description
                                                                                                      : NULL;
}

/* libgcc aborts on unwind information that it does not understand. */
__attribute__((used)) void __wrap_abort(void) {
    guard_give_up();
}

bool unwind_knows(const void *address) {
    return _Unwind_Find_FDE(address, &(struct description_bases){0}) != NULL;
}

struct walk {
    uint64_t registers[ARCH_REGISTER_COUNT];
    struct backtrace *backtrace;
    bool has_started;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
    struct walk *walk = argument;
    struct backtrace *backtrace = walk->backtrace;
    int is_exact = 0;
    uint64_t address = arch_plain_address(_Unwind_GetIPInfo(context, &is_exact));
    if (walk->has_started && address) {
        backtrace->stack_pointers[backtrace->count] = _Unwind_GetCFA(context);
        backtrace->addresses[backtrace->count++] = address;
    }
    /* The walk's own frames come first, up to the one that arch_call_as made. */
    walk->has_started |= is_exact;
    if (walk->has_started) {
        walk->registers[ARCH_PROGRAM_COUNTER] = address ? address - !is_exact : 0;
        walk->registers[ARCH_STACK_POINTER] = _Unwind_GetCFA(context);
        walk->registers[ARCH_FRAME_POINTER] = _Unwind_GetGR(context, ARCH_FRAME_POINTER);
    }
    return backtrace->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void walk_described_frames(void *walk) {
    _Unwind_Backtrace(visit_frame, walk);
}

/* For code without unwind information, such as a JIT compiler's. */
static bool follow_frame_pointer(uint64_t *registers) {
    enum {
        LARGEST_FRAME = 64 << 10
    };
    uint64_t frame = registers[ARCH_FRAME_POINTER], saved[2];
    if (!registers[ARCH_PROGRAM_COUNTER] || frame - registers[ARCH_STACK_POINTER] > LARGEST_FRAME ||
        !peek(NULL, saved, (const void *)frame, sizeof saved))
        return false;
    registers[ARCH_FRAME_POINTER] = saved[0];
    registers[ARCH_PROGRAM_COUNTER] = arch_plain_address(saved[1]);
    registers[ARCH_STACK_POINTER] = frame + sizeof saved;
    return peek_is_readable(NULL, (const void *)registers[ARCH_PROGRAM_COUNTER], 1);
}

static void walk_stack(void *argument) {
    struct walk *walk = argument;
    struct backtrace *backtrace = walk->backtrace;
    /* A call through a bad pointer has made no frame yet. */
    if (!peek_is_readable(NULL, (const void *)backtrace->addresses[0], 1)) {
        arch_undo_call(walk->registers);
        backtrace->addresses[backtrace->count++] = walk->registers[ARCH_PROGRAM_COUNTER]--;
    }
    while (backtrace->count < MOST_FRAMES) {
        uint64_t start[ARCH_REGISTER_COUNT];
        memcpy(start, walk->registers, sizeof start);
        walk->has_started = false;
        arch_call_as(start, walk_described_frames, walk);
        if (backtrace->count == MOST_FRAMES || !follow_frame_pointer(walk->registers))
            break;
        backtrace->addresses[backtrace->count++] = walk->registers[ARCH_PROGRAM_COUNTER]--;
    }
}

void unwind_from(const uint64_t *registers, struct backtrace *backtrace) {
    struct walk walk = {.backtrace = backtrace};
    memcpy(walk.registers, registers, sizeof walk.registers);
    backtrace->addresses[0] = registers[ARCH_PROGRAM_COUNTER];
    backtrace->count = 1;
    guard_run(walk_stack, &walk, 0);
}

/* A return address can be the first byte of the next function. */
static const char *instruction_of(const struct backtrace *backtrace, unsigned frame) {
    return (const char *)backtrace->addresses[frame] - (frame || !backtrace->starts_exactly);
}

bool backtrace_passes_through(const struct backtrace *backtrace, const char *function) {
    for (unsigned i = 0; i < backtrace->count; i++) {
        const struct module *module = module_at(instruction_of(backtrace, i));
        const ElfW(Sym) *symbol = module ? dynamic_definition(&module->dynamic, span_of(function)) : NULL;
        if (symbol &&
            (uintptr_t)instruction_of(backtrace, i) - (module->dynamic.base + symbol->st_value) < symbol->st_size)
            return true;
    }
    return false;
}

void backtrace_describe(const struct backtrace *backtrace, struct note *note) {
    const struct module *own = module_at(usual_encodings), *listed[64];
    int listed_count = 0;
    for (unsigned i = 0; i < backtrace->count; i++) {
        const struct module *module = module_at(instruction_of(backtrace, i));
        bool exact = !i && backtrace->starts_exactly;
        if (module == own && !exact)
            continue;
        int index = 0;
        while (index < listed_count && listed[index] != module)
            index++;
        if (!module || index == (int)COUNT_OF(listed)) {
            note_format(note, FIELD(backtrace, frame), "-1 %lu %d", backtrace->addresses[i], exact);
            continue;
        }
        if (index == listed_count) {
            listed[listed_count++] = module;
            note_format(note, FIELD(backtrace, module), "%s %s", *module->build_id ? module->build_id : "-",
                        module->library ? module->library->path : module->path);
        }
        note_format(note, FIELD(backtrace, frame), "%d %lu %d", index, backtrace->addresses[i] - module->dynamic.base,
                    exact);
    }
}

void backtrace_describe_caller(struct note *note) {
    struct backtrace *backtrace = pages_map(sizeof *backtrace);
    if (!backtrace)
        return;
    uint64_t registers[ARCH_REGISTER_COUNT] = {0};
    arch_current_registers(registers);
    unwind_from(registers, backtrace);
    backtrace_describe(backtrace, note);
    pages_unmap(backtrace, sizeof *backtrace);
}
