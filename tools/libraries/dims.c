#include "tools/libraries/dims.h"

int64_t checked_product(int64_t a, int64_t b) {
    int64_t product;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? -1 : product;
}

int64_t dims_product(const struct dims *dims, size_t from, size_t until) {
    int64_t product = dims->count && until <= dims->count ? 1 : -1;
    for (size_t i = from; i < until && i < dims->count; i++)
        product = checked_product(product, dims->items[i]);
    return product;
}

struct dims dims_of(struct value list) {
    struct dims dims = {0};
    if (list.count <= MAX_RANK)
        dims.count = value_integers(list, dims.items, MAX_RANK);
    return dims;
}
