#include "shim/crash/signed_returns.h"

#include "shim/bind/module.h"

enum {
    CFA_KIND_BITS = 0xc0,
    CFA_OFFSET = 0x80,
    CFA_NEGATE_RA_STATE = 0x2d,
    MORE_DIGITS = 0x80
};

/* The operands of each DW_CFA instruction: a number of bytes, `n` for a LEB128 number, or `b` for a block. */
static const char operands_of[0x30][3] = {
    [0x02] = "1",  [0x03] = "2",  [0x04] = "4",  [0x05] = "nn", [0x06] = "n",  [0x07] = "n",  [0x08] = "n",
    [0x09] = "nn", [0x0c] = "nn", [0x0d] = "n",  [0x0e] = "n",  [0x0f] = "b",  [0x10] = "nb", [0x11] = "nn",
    [0x12] = "nn", [0x13] = "n",  [0x14] = "nn", [0x15] = "nn", [0x16] = "nb", [0x2e] = "n",  [0x2f] = "nn"};

static const uint8_t *skip_operand(char kind, const uint8_t *at, const uint8_t *end) {
    if (kind != 'n' && kind != 'b')
        return at + (kind - '0');
    size_t number = 0;
    for (unsigned shift = 0; at < end; shift += 7) {
        number |= shift < 21 ? (size_t)(*at & ~MORE_DIGITS) << shift : 0;
        if (!(*at++ & MORE_DIGITS))
            break;
    }
    return kind == 'b' ? at + number : at;
}

void signing_marks_find(struct signing_marks *marks, struct peek_cache *cache, uintptr_t start, uintptr_t end) {
    marks->count = 0;
    if (start >= end || !peek_is_readable(cache, (const void *)start, end - start))
        return;
    for (const uint8_t *at = (const uint8_t *)start; (uintptr_t)at < end;) {
        if (*at == CFA_NEGATE_RA_STATE && marks->count < COUNT_OF(marks->addresses))
            marks->addresses[marks->count++] = (uintptr_t)at;
        uint8_t code = *at++;
        const char *kinds = code < COUNT_OF(operands_of)           ? operands_of[code]
                            : (code & CFA_KIND_BITS) == CFA_OFFSET ? "n"
                                                                   : "";
        for (; *kinds; kinds++)
            at = skip_operand(*kinds, at, (const uint8_t *)end);
    }
}

/* The unwind tables can look like anything. They come before an object's dynamic section, and a static stack after. */
static bool is_read_only(uintptr_t address) {
    const struct module *module = module_at((const void *)address);
    return module && address < (uintptr_t)module->dynamic.entries;
}

uint64_t signing_hide(const struct signing_marks *marks, uintptr_t address, uint64_t word) {
    for (unsigned i = 0; i < marks->count; i++)
        if (marks->addresses[i] - address < sizeof word)
            word &= ~(0xffULL << 8 * (marks->addresses[i] - address));
    uint64_t plain = arch_plain_address(word);
    return plain != word && module_at((const void *)plain) && !is_read_only(address) ? plain : word;
}
