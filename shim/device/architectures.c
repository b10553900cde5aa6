#include "shim/device/architectures.h"

#include "shim/bind/module.h"
#include "shim/device/kernels.h"

#define FATBIN_MAGIC 0xba55ed50U

enum {
    WRAPPER_MAGIC = 0x466243b1,
    ENTRY_PTX = 1,
    ENTRY_CUBIN = 2,
    ONLY_THIS_GPU = 1 << 20,
    ONLY_THIS_FAMILY = 1 << 21,
    CUBIN_ABI_WITH_WIDE_FLAGS = 8,
    MOST_ENTRIES = 256,
    MOST_FATBINS = 1024,
    PTX_HEAD = 1024,
};

/* As nvcc writes them. Only the wrapper is in a header of NVIDIA's. */
struct wrapper {
    uint32_t magic, version;
    const char *fatbin;
};

struct fatbin {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t unused[3], architecture;
    uint64_t name, flags;
};

/* Each name in the list has a space before and after it. */
static void add(struct text *list, const char *kind, unsigned number, const char *suffix) {
    char buffer[32];
    struct text name = text_in(buffer, sizeof buffer);
    text_format(&name, " %s_%u%s ", kind, number, suffix);
    if (!strstr(list->bytes, buffer))
        text_add(list, span_of(buffer + 1));
}

static bool add_fatbin(struct text *list, struct peek_cache *cache, const char *image) {
    struct fatbin fatbin;
    struct entry entry;
    if (!peek(cache, &fatbin, image, sizeof fatbin) || fatbin.magic != FATBIN_MAGIC)
        return false;
    for (uint64_t at = 0, count = 0; at < fatbin.size && count < MOST_ENTRIES; count++) {
        if (!peek(cache, &entry, image + fatbin.header_size + at, sizeof entry))
            break;
        if (entry.kind == ENTRY_PTX || entry.kind == ENTRY_CUBIN)
            add(list, entry.kind == ENTRY_PTX ? "compute" : "sm", entry.architecture,
                entry.flags & ONLY_THIS_GPU      ? "a"
                : entry.flags & ONLY_THIS_FAMILY ? "f"
                                                 : "");
        at += entry.header_size + entry.size;
    }
    return true;
}

static bool add_wrapped(struct text *list, struct peek_cache *cache, const char *image) {
    struct wrapper wrapper;
    return peek(cache, &wrapper, image, sizeof wrapper) && wrapper.magic == WRAPPER_MAGIC &&
           add_fatbin(list, cache, wrapper.fatbin);
}

static bool add_cubin(struct text *list, struct peek_cache *cache, const char *image) {
    Elf64_Ehdr header;
    if (!peek(cache, &header, image, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    add(list, "sm", header.e_flags >> (header.e_ident[EI_ABIVERSION] >= CUBIN_ABI_WITH_WIDE_FLAGS ? 8 : 0) & 0xff, "");
    return true;
}

static void add_ptx(struct text *list, struct peek_cache *cache, const char *image) {
    static const char directive[] = ".target sm_";
    char head[PTX_HEAD] = "";
    char *target = peek_string(cache, head, image, sizeof head - 1) > 0 ? strstr(head, directive) : NULL;
    if (!target)
        return;
    struct span digits = {target + strlen(directive), strspn(target + strlen(directive), "0123456789")};
    char suffix = digits.text[digits.length];
    add(list, "compute", (unsigned)span_number(digits), suffix == 'a' ? "a" : suffix == 'f' ? "f" : "");
}

/* nvcc leaves a wrapper for each source file among an object's data. */
static void add_object(struct text *list, struct peek_cache *cache, const struct module *module) {
    unsigned found = 0;
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments + module->segment_count; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t start = module->dynamic.base + segment->p_vaddr, end = start + segment->p_filesz;
        for (uintptr_t at = (start + 7) & ~7UL; at + sizeof(struct wrapper) <= end && found < MOST_FATBINS; at += 8)
            found += add_wrapped(list, cache, (const char *)at);
    }
}

static const char *image_of(const struct call *call) {
    static const char names[][12] = {"image", "code", "fatCubin"};
    for (size_t i = 0; i < COUNT_OF(names) && call_does(call, TRAIT_LOADS_CODE); i++)
        if (signature_find(call->function->signature, names[i]) >= 0)
            return call_pointer(call, signature_find(call->function->signature, names[i]));
    return NULL;
}

void architectures_describe(const struct call *call, struct note *note) {
    struct peek_cache *cache = &call->thread->readable;
    const char *image = image_of(call);
    const struct module *module = module_at(call_does(call, TRAIT_LAUNCH) ? kernel_stub_of(call) : image);
    char buffer[512];
    struct text list = text_in(buffer, sizeof buffer);
    text_add(&list, span_of(" "));
    if (!image && module)
        add_object(&list, cache, module);
    else if (image && !add_wrapped(&list, cache, image) && !add_fatbin(&list, cache, image) &&
             !add_cubin(&list, cache, image))
        add_ptx(&list, cache, image);
    if (list.length == 1)
        return;
    note_format(note, FIELD(failure, architectures), "%.*s", (int)list.length - 2, buffer + 1);
    if (module)
        note_text(note, FIELD(failure, code_file), module->path);
}
