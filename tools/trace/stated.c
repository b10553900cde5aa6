#include "tools/trace/stated.h"

#include "tools/trace/process.h"

bool stated_next_child(struct payload *children, struct stated_child *child) {
    if (!(child->row = payload_take(children)))
        return false;
    child->parameter = payload_take(children);
    child->element = payload_take(children);
    return true;
}

bool stated_next_call(struct payload *list, const struct catalog *catalog, struct stated_call *call) {
    if (list->size < sizeof(uint64_t))
        return false;
    call->function = catalog_function(catalog, payload_take(list));
    call->part = (enum object_part)(payload_take(list) % (PART_DESTRUCTION + 1));
    call->element = (uint32_t)payload_take(list);
    call->tid = (uint32_t)payload_take(list);
    call->id = payload_take(list) % IDS_PER_PROCESS;
    call->arguments = payload_take_bytes(list);
    call->outputs = payload_take_bytes(list);
    call->plan = payload_take_bytes(list);
    call->children = *list;
    for (struct stated_child child; stated_next_child(list, &child);)
        continue;
    call->children.size -= list->size;
    return true;
}

struct call stated_as_call(const struct stated_call *stated) {
    const struct process *process = stated->function->catalog->process;
    return (struct call){.function = stated->function,
                         .id = stated->id ? process->id_base + stated->id : 0,
                         .start_ns = process->start_ns,
                         .end_ns = process->start_ns,
                         .kernel = -1,
                         .arguments = stated->arguments,
                         .outputs = stated->outputs,
                         .plan = stated->plan,
                         .objects = NO_PAYLOAD,
                         .tid = stated->tid,
                         .device = -1,
                         .is_uncounted = true,
                         .is_stated = true};
}
