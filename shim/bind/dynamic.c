/* Finding a definition calls nothing in libc: a sanitizer may ask for one before its interceptors work. */
#include "shim/bind/dynamic.h"

enum {
    HIDDEN_VERSION = 0x8000
};

uint64_t dynamic_value(const struct dynamic *dynamic, int64_t tag) {
    for (const ElfW(Dyn) *entry = dynamic->entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/*
 * The loader adds the base to some entries, and to none in a read-only section. Those without it lie below the base,
 * or in the kernel's half of the address space, where gVisor links its vDSO.
 */
const void *dynamic_pointer(const struct dynamic *dynamic, int64_t tag) {
    uintptr_t value = dynamic_value(dynamic, tag);
    return (const void *)(value && (intptr_t)value < (intptr_t)dynamic->base ? value + dynamic->base : value);
}

const char *dynamic_string(const struct dynamic *dynamic, int64_t tag) {
    uint64_t offset = dynamic_value(dynamic, tag);
    return offset && dynamic->strings ? dynamic->strings + offset : NULL;
}

struct dynamic dynamic_of(const struct link_map *map) {
    struct dynamic dynamic;
    dynamic.base = map->l_addr;
    dynamic.entries = map->l_ld;
    dynamic.symbols = dynamic_pointer(&dynamic, DT_SYMTAB);
    dynamic.strings = dynamic_pointer(&dynamic, DT_STRTAB);
    dynamic.gnu_hash = dynamic_pointer(&dynamic, DT_GNU_HASH);
    dynamic.sysv_hash = dynamic_pointer(&dynamic, DT_HASH);
    dynamic.versions = dynamic_pointer(&dynamic, DT_VERSYM);
    return dynamic;
}

bool dynamic_needs(const struct dynamic *dynamic, const char *soname) {
    for (const ElfW(Dyn) *entry = dynamic->entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strcmp(dynamic->strings + entry->d_un.d_val, soname) == 0)
            return true;
    return false;
}

static bool defines(const struct dynamic *dynamic, uint32_t index, struct span name) {
    const ElfW(Sym) *symbol = &dynamic->symbols[index];
    const char *text = dynamic->strings + symbol->st_name;
    for (size_t i = 0; i < name.length; i++)
        if (text[i] != name.text[i])
            return false;
    return !text[name.length] && symbol->st_shndx != SHN_UNDEF &&
           !(dynamic->versions && (dynamic->versions[index] & HIDDEN_VERSION));
}

static uint32_t find_by_gnu_hash(const struct dynamic *dynamic, struct span name) {
    uint32_t hash = 5381;
    for (size_t i = 0; i < name.length; i++)
        hash = hash * 33 + (uint8_t)name.text[i];
    const uint32_t *table = dynamic->gnu_hash, bucket_count = table[0], first = table[1];
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if ((chain[index - first] | 1) == (hash | 1) && defines(dynamic, index, name))
            return index;
        if (chain[index - first] & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_sysv_hash(const struct dynamic *dynamic, struct span name) {
    uint32_t hash = 0;
    for (size_t i = 0; i < name.length; i++) {
        hash = (hash << 4) + (uint8_t)name.text[i];
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t bucket_count = dynamic->sysv_hash[0], *buckets = dynamic->sysv_hash + 2;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index && !defines(dynamic, index, name))
        index = buckets[bucket_count + index];
    return index;
}

const ElfW(Sym) * dynamic_definition(const struct dynamic *dynamic, struct span name) {
    uint32_t index = 0;
    if (dynamic->symbols && dynamic->gnu_hash)
        index = find_by_gnu_hash(dynamic, name);
    else if (dynamic->symbols && dynamic->sysv_hash)
        index = find_by_sysv_hash(dynamic, name);
    return index ? &dynamic->symbols[index] : NULL;
}

void *dynamic_address(const struct dynamic *dynamic, struct span name) {
    const ElfW(Sym) *symbol = dynamic_definition(dynamic, name);
    return symbol && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC ? (void *)(dynamic->base + symbol->st_value)
                                                                     : NULL;
}

static const void *after(const void *entry, size_t distance) {
    return distance ? (const char *)entry + distance : NULL;
}

const char *dynamic_version(const struct dynamic *dynamic, const ElfW(Sym) * symbol) {
    unsigned wanted = dynamic->versions ? dynamic->versions[symbol - dynamic->symbols] & ~HIDDEN_VERSION : 0;
    if (wanted <= VER_NDX_GLOBAL)
        return NULL;
    for (const ElfW(Verneed) *file = dynamic_pointer(dynamic, DT_VERNEED); file; file = after(file, file->vn_next))
        for (const ElfW(Vernaux) *need = after(file, file->vn_aux); need; need = after(need, need->vna_next))
            if ((need->vna_other & ~HIDDEN_VERSION) == (int)wanted)
                return dynamic->strings + need->vna_name;
    for (const ElfW(Verdef) *own = dynamic_pointer(dynamic, DT_VERDEF); own; own = after(own, own->vd_next))
        if (own->vd_ndx == wanted)
            return dynamic->strings + ((const ElfW(Verdaux) *)((const char *)own + own->vd_aux))->vda_name;
    return NULL;
}
