#include "tools/analysis/costliest.h"

enum measure {
    BY_DEVICE_TIME,
    BY_HOST_TIME,
    BY_CALLS,
    MEASURES,
};

struct contender {
    uint64_t costs[MEASURES];
    uint64_t key, cost; /* the second is the one that they are being sorted by */
    bool is_chosen;
};

/* A kind with a makeup leaves its estimate to its pieces. */
static uint64_t estimated_ns(const struct kind *kind) {
    if (kind->row->header.sort != ROW_PIECE)
        return kind->makeup ? 0 : kind_estimated_ns(&kind->row->estimate, kind->row->calls[1]);
    return kind->parent && kind->parent->makeup ? kind_estimated_ns(&kind->row->estimate, kind->parent->row->calls[1])
                                                : 0;
}

void costliest_add(struct costliest *costliest, uint64_t key, const struct kind *kind) {
    const struct kind_row *row = kind->row;
    struct contender *contender = map_get(&costliest->by_key, key);
    if (!contender)
        map_put(&costliest->by_key, key, contender = allocate(sizeof *contender));
    contender->key = key;
    contender->costs[BY_DEVICE_TIME] += row->measured.ns + estimated_ns(kind);
    contender->costs[BY_HOST_TIME] += row->ticks;
    contender->costs[BY_CALLS] += row->calls[0] + row->calls[1];
}

static int compare_costs(const void *left, const void *right) {
    const struct contender *a = *(struct contender *const *)left, *b = *(struct contender *const *)right;
    return a->cost != b->cost ? COMPARE(b->cost, a->cost) : COMPARE(a->key, b->key);
}

void costliest_choose(struct costliest *costliest, size_t count) {
    VECTOR(struct contender *) all = {0};
    for (size_t i = 0; i < costliest->by_key.capacity; i++)
        if (costliest->by_key.entries[i].value)
            *VECTOR_PUSH(all) = costliest->by_key.entries[i].value;
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        for (size_t i = 0; i < all.count; i++)
            all.items[i]->cost = all.items[i]->costs[measure];
        VECTOR_SORT(all, compare_costs);
        /* Of many that are alike, none stands out. */
        uint64_t bar = all.count > count ? all.items[count]->cost : 0;
        for (size_t i = 0; i < all.count && all.items[i]->cost > bar; i++)
            all.items[i]->is_chosen = true;
    }
    free(all.items);
    costliest->has_chosen = true;
}

bool costliest_has(const struct costliest *costliest, uint64_t key) {
    const struct contender *contender = map_get(&costliest->by_key, key);
    return contender && contender->is_chosen;
}

void costliest_free(struct costliest *costliest) {
    map_free(&costliest->by_key, free);
}
