#include "shim/crash/unwind.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/bind/next.h"
#include "shim/bind/slots.h"
#include "shim/crash/signed_returns.h"

#include <dlfcn.h>
#include <libunwind.h>

#define LIBUNWIND "libunwind-" ARCH_NAME ".so.8"
#define SYMBOL(name) "_U" ARCH_NAME "_" name

enum {
    STACK_SIZE = 128 << 10,
    LONGEST_WAIT_MS = 300
};

/* The start of .eh_frame_hdr in the one encoding that linkers write. */
struct unwind_index {
    uint8_t encodings[4];
    int32_t frames;
    uint32_t count;
};
static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};

/* How libunwind's own description of a function starts: with where its unwind instructions lie. */
struct unwind_instructions {
    unw_word_t common_start, common_end, start, end;
};

static struct {
    unw_addr_space_t space;
    __typeof__(unw_init_remote) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int, void *);
} library;

static struct walk {
    bool taken;
    uint64_t registers[ARCH_REGISTER_COUNT];
    struct backtrace *backtrace;
    struct peek_cache readable;
    struct signing_marks marks;
    _Alignas(16) char stack[STACK_SIZE];
} walk;

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info, int in_full,
                          void *argument) {
    const struct module *module = module_at((const void *)address);
    struct unwind_index index;
    if (!module || !peek(&walk.readable, &index, module->unwind_index, sizeof index) ||
        memcmp(index.encodings, usual_encodings, sizeof usual_encodings) != 0)
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {.start_ip = module->start, .end_ip = module->end, .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    table.u.rti.segbase = (unw_word_t)module->unwind_index;
    table.u.rti.table_data = table.u.rti.segbase + sizeof index;
    table.u.rti.table_len = index.count;
    int result = library.search_table(space, address, &table, info, in_full, argument);
    if (ARCH_SIGNS_RETURNS && result == 0 && in_full) {
        const struct unwind_instructions *instructions = info->unwind_info;
        signing_marks_find(&walk.marks, &walk.readable, instructions->start, instructions->end);
    }
    return result;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *info, void *argument) {
    (void)space, (void)info, (void)argument;
}

static int no_dynamic_code(unw_addr_space_t space, unw_word_t *list, void *argument) {
    (void)space, (void)argument;
    *list = 0;
    return -UNW_ENOINFO;
}

static int read_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *argument) {
    (void)space, (void)argument;
    if (write || !peek(&walk.readable, value, (const void *)address, sizeof *value))
        return -UNW_EINVAL;
    *value = signing_hide(&walk.marks, address, *value);
    return 0;
}

static int read_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write, void *argument) {
    (void)space, (void)argument;
    if (write || number < 0 || number >= ARCH_REGISTER_COUNT)
        return -UNW_EBADREG;
    *value = signing_hide(&walk.marks, 0, walk.registers[number]);
    return 0;
}

static int refuse_pipe(void) {
    return -1;
}

/*
 * In a namespace of its own. Otherwise it would offer the program its _Unwind functions, its liblzma would stand in
 * for the program's own, and it would allocate from a heap that may be corrupt.
 */
static void *open_library(void) {
    struct text bundled = text_open(PATH_CAPACITY);
    text_format(&bundled, "%.*s/unwind/" LIBUNWIND, SPAN_ARGUMENTS(path_folder(module_at(&library)->path)));
    struct stat status;
    const char *name = path_status(bundled.bytes, &status, 0) ? bundled.bytes : LIBUNWIND;
    void *handle = NEXT(dlmopen)(LM_ID_NEWLM, name, RTLD_NOW | RTLD_LOCAL);
    text_close(&bundled);
    return handle;
}

void unwind_load(void) {
    /* A newer libunwind than the build's copies more of them. */
    static struct {
        unw_accessors_t known;
        void *later[8];
    } accessors = {.known = {.find_proc_info = find_procedure,
                             .put_unwind_info = release_procedure,
                             .get_dyn_info_list_addr = no_dynamic_code,
                             .access_mem = read_memory,
                             .access_reg = read_register}};
    void *handle = open_library();
    if (!handle)
        return;
    /* It would keep a pipe open for its own reads of memory, and later close whatever has those numbers. */
    for (const struct link_map *map = handle; map; map = map->l_next)
        if (strstr(map->l_name, "libunwind"))
            slots_redirect(map, "pipe2", refuse_pipe);
    __typeof__(unw_create_addr_space) *create_space = NEXT(dlsym)(handle, SYMBOL("create_addr_space"));
    library.init = NEXT(dlsym)(handle, SYMBOL("init_remote"));
    library.step = NEXT(dlsym)(handle, SYMBOL("step"));
    library.get_register = NEXT(dlsym)(handle, SYMBOL("get_reg"));
    library.search_table = NEXT(dlsym)(handle, SYMBOL("dwarf_search_unwind_table"));
    if (create_space && library.init && library.step && library.get_register && library.search_table)
        STORE(library.space, create_space(&accessors.known, 0));
}

bool unwind_is_available(void) {
    return LOAD(library.space) != NULL;
}

static void walk_stack(void *unused) {
    (void)unused;
    struct backtrace *backtrace = walk.backtrace;
    unw_cursor_t cursor;
    unw_word_t address;
    /* A call through a bad pointer has made no frame yet. */
    if (!peek_is_readable(&walk.readable, (const void *)backtrace->addresses[0], 1)) {
        arch_undo_call(walk.registers);
        backtrace->addresses[backtrace->count++] = walk.registers[ARCH_PROGRAM_COUNTER]--;
    }
    if (library.init(&cursor, library.space, NULL) != 0)
        return;
    while (backtrace->count < MOST_FRAMES && library.step(&cursor) > 0 &&
           library.get_register(&cursor, UNW_REG_IP, &address) == 0 && address)
        backtrace->addresses[backtrace->count++] = address;
}

void unwind_from(const uint64_t *registers, struct backtrace *backtrace) {
    backtrace->addresses[0] = registers[ARCH_PROGRAM_COUNTER];
    backtrace->count = 1;
    if (!unwind_is_available())
        return;
    /* The thread that has it may never give it back: it may be the one that crashed. */
    for (int waited = 0; EXCHANGE(walk.taken, true); waited++) {
        if (waited == LONGEST_WAIT_MS)
            return;
        clock_sleep(NS_PER_MS);
    }
    uint64_t signals = signal_mask(SIG_BLOCK, ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS)));
    memcpy(walk.registers, registers, sizeof walk.registers);
    memset(&walk.readable, 0, sizeof walk.readable);
    walk.marks.count = 0;
    walk.backtrace = backtrace;
    arch_call_on_stack(walk_stack, NULL, walk.stack + STACK_SIZE);
    STORE(walk.taken, false);
    signal_mask(SIG_SETMASK, signals);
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
    const struct module *own = module_at(&library), *listed[64];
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
            note_field(note, "frame=-1 %lu %d", backtrace->addresses[i], exact);
            continue;
        }
        if (index == listed_count) {
            listed[listed_count++] = module;
            note_field(note, "module=%s %s", *module->build_id ? module->build_id : "-",
                       module->library ? module->library->path : module->path);
        }
        note_field(note, "frame=%d %lu %d", index, backtrace->addresses[i] - module->dynamic.base, exact);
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

void unwind_after_fork(void) {
    /* libunwind's own locks may be held by a thread that is gone. */
    if (walk.taken)
        library.space = NULL;
    walk.taken = false;
}
