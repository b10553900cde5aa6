#include "shim/timing/estimates.h"

#include "shim/record/kinds.h"

static struct map latest_by_line;

static uint64_t line_key(const struct kind_row *kind) {
    return hash_mix(hash_mix(kind->site, (uint64_t)kind->kernel_plus_one << 32),
                    (uint64_t)kind->function_plus_one << 8 | kind->source) |
           1;
}

MAY_RACE static void set_time(struct estimate *estimate, uint64_t calls, uint64_t usual_ns) {
    estimate->ns = kind_estimated_ns(estimate, calls);
    estimate->calls = calls;
    STORE(estimate->usual_ns, usual_ns);
}

/* The first estimate also stands for the calls that came before it. */
MAY_RACE static void renew(struct kind_row *kind, struct estimate like) {
    struct estimate *estimate = &kind->estimate;
    estimate->work = like.work;
    estimate->kernel_plus_one = like.kernel_plus_one;
    estimate->device_plus_one = like.device_plus_one;
    set_time(estimate, estimate->usual_ns ? LOAD(kind->calls[1]) : 0, like.usual_ns);
}

void estimate_renew(struct kind_row *kind, float usual_ns, const struct kind_row *like) {
    renew(kind, (struct estimate){.usual_ns = usual_ns < 1 ? 1 : (uint64_t)(usual_ns + 0.5F),
                                  .kernel_plus_one = like->kernel_plus_one,
                                  .device_plus_one = like->device_plus_one,
                                  .work = like->work});
    if (map_get(&latest_by_line, line_key(kind)) != (uintptr_t)kind)
        map_put(&latest_by_line, line_key(kind), (uintptr_t)kind);
}

/* One line may launch graphs that have nothing in common. */
static const struct kind_row *lender_of(const struct kind_row *kind) {
    const struct function *function = function_by_id(kind->function_plus_one - 1ULL);
    return !function || function->traits & TRAIT_GRAPH_LAUNCH
               ? NULL
               : (const struct kind_row *)map_get(&latest_by_line, line_key(kind));
}

bool estimate_can_be_borrowed(const struct kind_row *kind) {
    return lender_of(kind) != NULL;
}

MAY_RACE bool estimate_borrow(struct kind_row *kind) {
    const struct kind_row *lender = lender_of(kind);
    if (!lender)
        return false;
    struct estimate like = lender->estimate;
    /* A library may choose other kernels for other sizes. */
    if (like.work == ACTIVITY_KERNEL && !kind->kernel_plus_one) {
        like.work = ACTIVITY_SPAN;
        like.kernel_plus_one = 0;
    }
    renew(kind, like);
    return true;
}

MAY_RACE void estimate_renew_piece(struct kind_row *piece, const struct kind_row *parent, uint64_t runs, float ns) {
    bool is_first = !(piece->flags & KIND_CAPTURED) && !parent->estimate.usual_ns;
    STORE(piece->scratch[SCRATCH_PARENT], (uintptr_t)parent);
    piece->runs = (struct unseen_runs){runs, is_first ? 0 : piece_runs(piece, parent)};
    set_time(&piece->estimate, is_first ? 0 : piece_calls(piece, parent), (uint64_t)(ns + 0.5F));
}
