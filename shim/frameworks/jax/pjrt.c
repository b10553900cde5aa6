#include "shim/frameworks/jax/pjrt.h"

#include "shim/base/pages.h"

#include <string.h>

enum {
    LARGEST_TABLE = 64 << 10
};

struct table_start {
    struct pjrt_head head, version_head;
    int major, minor;
};

static pjrt_call *const *plugin;

pjrt_call **pjrt_copy_table(const void *table) {
    const struct table_start *start = table;
    if (start->head.size <= PJRT_PROGRAM_MEMORY * sizeof(void *) || start->head.size > LARGEST_TABLE ||
        start->version_head.size != sizeof *start - sizeof start->head || start->major != 0)
        return NULL;
    /* A caller that is newer than the plugin may look past the end. */
    pjrt_call **copy = pages_map(LARGEST_TABLE);
    if (copy)
        memcpy(copy, plugin = table, start->head.size);
    return copy;
}

void *pjrt_forward(enum pjrt_function function, void *arguments) {
    return plugin[function](arguments);
}

/* A structure may be longer than the plugin expects, but not shorter. */
bool pjrt_ask(enum pjrt_function function, void *object, struct pjrt_question *answer) {
    memset(answer, 0, sizeof *answer);
    answer->head.size = sizeof *answer;
    answer->object = object;
    void *error = plugin[function] ? plugin[function](answer) : NULL;
    if (error)
        plugin[PJRT_DESTROY_ERROR](&(struct pjrt_question){{.size = sizeof *answer}, .object = error});
    return plugin[function] && !error;
}
