#include "shim/stacks/autograd.h"

#include "shim/base/files.h"
#include "shim/base/guest.h"
#include "shim/bind/module.h"

#include <errno.h>

enum {
    REMEMBERED_NODES = 1 << 16,
    NODES_WITHOUT_WORK = 4, /* such as views, which belong to the operation that follows them */
    SEQUENCE_NUMBER_OFFSET = 24,
    THREAD_NUMBER_OFFSET = 48,
    USE_COUNT_OFFSET = 8,
};

/* The layout of a node is private, and holds for these releases. */
static const char known_releases[] = "torch-2.1[01].*";

/* A shared_ptr. The third word makes C return it through memory, as C++ does. */
struct node_pointer {
    const char *node;
    char *control;
    void *unused;
};

static struct {
    unsigned modules_seen;
    uint64_t (*next_number)(void), (*thread_number)(void);
    struct node_pointer (*current_node)(void);
} torch;

/* The low half is the site, and the high half the rest of the node's number. */
static uint64_t sites[REMEMBERED_NODES];
static uint64_t generation; /* a forked child numbers its sites anew */

static bool is_known_release(const char *path, void *is_known) {
    *(bool *)is_known = globs_match(known_releases, ' ', span_of(strrchr(path, '/') + 1));
    return false;
}

/* The library lies in torch/lib, beside the record of its wheel. */
RARELY_CALLED static void find_torch(unsigned modules_seen) {
    int saved_errno = errno;
    const struct module *module = module_named("libtorch_cpu.so");
    bool is_known = false;
    if (module && !LOAD(torch.current_node)) {
        struct text pattern = text_open(PATH_CAPACITY);
        text_format(&pattern, "%.*s/../../torch-*.dist-info", SPAN_ARGUMENTS(path_folder(module->path)));
        paths_matching(pattern.bytes, is_known_release, &is_known);
        text_close(&pattern);
    }
    if (is_known &&
        (torch.next_number = dynamic_address(&module->dynamic, span_of("_ZN2at15sequence_number4peekEv"))) &&
        (torch.thread_number = dynamic_address(&module->dynamic, span_of("_ZN2at14RecordFunction15currentThreadIdEv"))))
        STORE(torch.current_node, dynamic_address(&module->dynamic, span_of("_ZN5torch8autograd16get_current_nodeEv")));
    STORE(torch.modules_seen, modules_seen);
    errno = saved_errno;
}

static bool has_torch(void) {
    if (!LOAD(torch.current_node) && UNLIKELY(LOAD(torch.modules_seen) != LOAD(modules_loaded)))
        find_torch(LOAD(modules_loaded));
    return LOAD(torch.current_node) != NULL;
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
    struct node_pointer current = has_torch() ? torch.current_node() : (struct node_pointer){0};
    if (!current.node)
        return false;
    uint64_t number = *(const uint64_t *)(current.node + SEQUENCE_NUMBER_OFFSET);
    uint64_t start = start_of(*(const uint64_t *)(current.node + THREAD_NUMBER_OFFSET));
    /* The engine holds the node too, so this is never the last reference. */
    FETCH_ADD(*(int *)(current.control + USE_COUNT_OFFSET), -1);
    *forward_site = 0;
    for (uint64_t next = 0; number != UINT64_MAX && next <= NODES_WITHOUT_WORK && !*forward_site; next++)
        *forward_site = site_of_node(start + number + next);
    return true;
}

/* An operation makes its node before it launches. Later work that needs no gradient finds the same number. */
void autograd_note_forward(uint32_t site) {
    uint64_t number = has_torch() ? torch.next_number() : 0;
    if (!number)
        return;
    static __thread uint64_t start;
    if (UNLIKELY(!start))
        start = start_of(torch.thread_number());
    number += start - 1;
    if (!site_of_node(number))
        __atomic_store_n(&sites[number % REMEMBERED_NODES], tag_of(number) | site, __ATOMIC_RELAXED);
}

void autograd_after_fork(void) {
    generation++;
}
