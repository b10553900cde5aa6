#include "tools/render/cell.h"

#include "tools/base/distribution.h"

#include <math.h>

void cell_real(struct cell *cell, double real) {
    cell->is_known = isfinite(real) && real >= 0;
    cell->real = real;
}

void cell_share(struct cell *cell, int64_t part, int64_t whole) {
    if (whole > 0)
        cell_real(cell, (double)part / (double)whole);
}

struct text *cell_text(struct cell *cell) {
    cell_span(cell, span_of(""));
    return &cell->buffer;
}

struct json *cell_nested(struct cell *cell) {
    cell->is_known = true;
    if (cell->key)
        json_own_key(cell->json, cell->key);
    return cell->json;
}

void get_int64(struct cell *cell, const void *member) {
    cell_number(cell, *(const int64_t *)member);
}

void get_uint32(struct cell *cell, const void *member) {
    cell_number(cell, *(const uint32_t *)member);
}

void get_int(struct cell *cell, const void *member) {
    cell_number(cell, *(const int *)member);
}

void get_signed(struct cell *cell, const void *member) {
    cell_signed(cell, *(const int64_t *)member);
}

void get_bool(struct cell *cell, const void *member) {
    cell_number(cell, *(const bool *)member);
}

void get_string(struct cell *cell, const void *member) {
    cell_string(cell, *(const char *const *)member);
}

void get_id(struct cell *cell, const void *member) {
    cell_id(cell, *(const uint64_t *)member);
}

void get_characters(struct cell *cell, const void *member) {
    cell_string(cell, *(const char *)member ? member : NULL);
}

void get_bits(struct cell *cell, const void *member) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (int i = 0; i < 64; i++)
        if (*(const uint64_t *)member >> i & 1)
            json_integer(json, NULL, i);
    json_close(json, ']');
}

void get_median(struct cell *cell, const void *member) {
    cell_number(cell, distribution_percentile(member, 50));
}

void get_p99(struct cell *cell, const void *member) {
    cell_number(cell, distribution_percentile(member, 99));
}

void get_maximum(struct cell *cell, const void *member) {
    cell_number(cell, distribution_percentile(member, 100));
}
