/*
 * A node is private, and has had two layouts. Each starts with its table of methods and what counts references to it,
 * and goes on with its number, its depth, some flags and the number of the thread that made it.
 *
 * get_current_node returns a new reference: a shared_ptr of two words, or later an intrusive_ptr of one. How many words
 * it writes tells which. At the first node, a second call must then raise the expected counter by exactly one, and the
 * fields must be plausible. Only after that are references given back by lowering the counter.
 */
#include "shim/frameworks/pytorch/autograd.h"

#include "shim/arch/arch.h"
#include "shim/frameworks/framework.h"

enum {
    REMEMBERED_NODES = 1 << 17,
    NODES_WITHOUT_WORK = 4, /* such as views, which belong to the operation that follows them */
    COUNTER_OFFSET = 8,     /* in the control block, or else in the node */
    FEWEST_HOLDERS = 3,     /* the engine's task, the thread and the shim. Going from one to two has side effects */
    MOST_HOLDERS = 1 << 24,
    MOST_THREADS = 1 << 24,
};

/* The third word makes C return it through memory, as C++ does. */
struct node_pointer {
    char *node, *control, *unused;
};

struct node_fields {
    uint64_t number, depth, flags, thread;
};

enum layout {
    LAYOUT_UNCHECKED,
    LAYOUT_SHARED,
    LAYOUT_INTRUSIVE,
    LAYOUT_UNKNOWN
};

static struct {
    uint64_t (*next_number)(void), (*thread_number)(void);
    struct node_pointer (*current_node)(void);
    enum layout layout;
} torch = {.layout = LAYOUT_UNKNOWN};

/* The low half is the site, and the high half the rest of the node's number. */
static uint64_t sites[REMEMBERED_NODES];
static uint64_t generation; /* a forked child numbers its sites anew */

static void stay_off(const char *reason) {
    static bool told;
    STORE(torch.layout, LAYOUT_UNKNOWN);
    framework_note_off(&told, "PyTorch", "the layers and lines of backward work", reason);
}

void autograd_hook(const struct module *module) {
    if (torch.current_node)
        return;
    torch.next_number = dynamic_address(&module->dynamic, span_of("_ZN2at15sequence_number4peekEv"));
    torch.thread_number = dynamic_address(&module->dynamic, span_of("_ZN2at14RecordFunction15currentThreadIdEv"));
    torch.current_node = dynamic_address(&module->dynamic, span_of("_ZN5torch8autograd16get_current_nodeEv"));
    if (torch.next_number && torch.thread_number && torch.current_node)
        STORE(torch.layout, LAYOUT_UNCHECKED);
}

static uint32_t *counter_of(struct node_pointer pointer, enum layout layout) {
    return (uint32_t *)((layout == LAYOUT_SHARED ? pointer.control : pointer.node) + COUNTER_OFFSET);
}

static const struct node_fields *fields_of(struct node_pointer pointer, enum layout layout) {
    return (const struct node_fields *)(pointer.node + (layout == LAYOUT_SHARED ? 3 : 2) * sizeof(void *));
}

/* The words that the function does not write keep the marker. */
static struct node_pointer call_with_markers(char *marker) {
    struct node_pointer result = {marker, marker, marker};
    arch_call_for_struct((void *)torch.current_node, &result);
    return result;
}

/* Other threads of the engine may take or drop references just then, so a count that is off is not yet a verdict. */
static bool counts_references(struct node_pointer first, enum layout layout, unsigned *taken) {
    uint32_t before = 0, after = 0;
    while (*taken < FEWEST_HOLDERS + 1 && after != before + 1) {
        if (!arch_copy(&before, counter_of(first, layout), sizeof before) || before < FEWEST_HOLDERS ||
            before > MOST_HOLDERS)
            return false;
        torch.current_node();
        ++*taken;
        arch_copy(&after, counter_of(first, layout), sizeof after);
    }
    return after == before + 1;
}

/* Returns LAYOUT_UNCHECKED outside a node. */
RARELY_CALLED static enum layout check_layout(void) {
    static char marker;
    struct node_pointer first = call_with_markers(&marker);
    enum layout layout = first.control == &marker ? LAYOUT_INTRUSIVE : LAYOUT_SHARED;
    unsigned taken = 1;
    struct node_fields fields;
    if (first.node == &marker || first.unused != &marker) {
        stay_off("its current node is not returned in a known way");
    } else if (!first.node) {
        return LAYOUT_UNCHECKED;
    } else if (!counts_references(first, layout, &taken)) {
        stay_off("references to its nodes are not counted in a known way");
    } else {
        FETCH_ADD(*counter_of(first, layout), 0 - taken);
        if (arch_copy(&fields, fields_of(first, layout), sizeof fields) && fields.thread - 1 < MOST_THREADS &&
            (fields.number == UINT64_MAX || !(fields.number >> 40)) && !(fields.depth >> 32) &&
            (uint8_t)fields.flags <= 1)
            STORE(torch.layout, layout);
        else
            stay_off("its nodes have an unknown layout");
    }
    return LOAD(torch.layout);
}

/* Each thread counts its nodes from 0, so each gets a start of its own, far from the others. */
static uint64_t start_of(uint64_t thread_number) {
    return thread_number * 0x9e3779b97f4a7c15 >> 24;
}

static uint64_t tag_of(uint64_t number) {
    return (number / REMEMBERED_NODES + 1 + (generation << 24)) << 32;
}

static uint32_t site_of_node(uint64_t number) {
    uint64_t entry = __atomic_load_n(&sites[number % REMEMBERED_NODES], __ATOMIC_RELAXED);
    return entry >> 32 == tag_of(number) >> 32 ? (uint32_t)entry : 0;
}

bool autograd_is_in_backward(uint32_t *forward_site) {
    enum layout layout = LOAD(torch.layout);
    *forward_site = 0;
    if (UNLIKELY(layout == LAYOUT_UNCHECKED))
        layout = check_layout();
    else if (UNLIKELY(!torch.current_node))
        stay_off("it does not tell its current node in a known way");
    if (UNLIKELY(layout != LAYOUT_SHARED && layout != LAYOUT_INTRUSIVE))
        return false;
    struct node_pointer current = torch.current_node();
    if (!current.node)
        return false;
    uint64_t number = fields_of(current, layout)->number, start = start_of(fields_of(current, layout)->thread);
    /* The engine holds the node too, so this is never the last reference. */
    FETCH_ADD(*counter_of(current, layout), UINT32_MAX);
    for (uint64_t next = 0; number != UINT64_MAX && next <= NODES_WITHOUT_WORK && !*forward_site; next++)
        *forward_site = site_of_node(start + number + next);
    return true;
}

/* An operation makes its node before it launches. Later work that needs no gradient finds the same number. */
uint32_t autograd_note_forward(uint32_t site) {
    uint64_t number = LIKELY(LOAD(torch.layout) != LAYOUT_UNKNOWN) ? torch.next_number() : 0;
    if (!number)
        return 0;
    static __thread uint64_t start;
    if (UNLIKELY(!start))
        start = start_of(torch.thread_number());
    number += start - 1;
    uint32_t known = site_of_node(number);
    if (!known)
        __atomic_store_n(&sites[number % REMEMBERED_NODES], tag_of(number) | site, __ATOMIC_RELAXED);
    return known ? known : site;
}

void autograd_after_fork(void) {
    generation++;
}
