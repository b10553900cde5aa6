#include "shim/cap/series.h"

#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/store/file.h"

enum {
    FIRST_SHIFT = 16
};

static struct series *all[SERIES_KINDS][MEMORY_POOLS];

const struct series *series_get(enum series_kind kind, unsigned pool) {
    return LOAD(all[kind][pool]);
}

static void halve(struct series *series) {
    for (size_t i = 0; i < SERIES_POINTS; i++) {
        uint64_t a = i < SERIES_POINTS / 2 ? series->points[2 * i] : 0,
                 b = i < SERIES_POINTS / 2 ? series->points[2 * i + 1] : 0;
        series->points[i] = series->kind != SERIES_MEMORY ? a + b : a > b ? a : b;
    }
    series->count = (series->count + 1) / 2;
    series->shift++;
}

static uint64_t since_start(uint64_t ticks) {
    return ticks > trace_header->start.ticks ? ticks - trace_header->start.ticks : 0;
}

/* New points start at `level`. */
static struct series *reaching(enum series_kind kind, unsigned pool, uint64_t elapsed, uint64_t level) {
    struct series *series = pool < MEMORY_POOLS ? all[kind][pool] : NULL;
    if (!series && pool < MEMORY_POOLS && (series = arena_allocate(sizeof *series))) {
        *series = (struct series){.kind = kind, .pool = pool, .shift = FIRST_SHIFT};
        STORE(all[kind][pool], series);
    }
    while (series && elapsed >> series->shift >= SERIES_POINTS)
        halve(series);
    while (series && series->count <= elapsed >> series->shift)
        series->points[series->count++] = level;
    return series;
}

void series_add(enum series_kind kind, unsigned pool, uint64_t from_ticks, uint64_t until_ticks, uint64_t amount) {
    uint64_t from = since_start(from_ticks), until = since_start(until_ticks > from_ticks ? until_ticks : from_ticks);
    struct series *series = reaching(kind, pool, until, 0);
    if (!series)
        return;
    for (uint64_t point = from >> series->shift; point < until >> series->shift; point++) {
        uint64_t end = (point + 1) << series->shift;
        uint64_t part = (uint64_t)((double)amount * (double)(end - from) / (double)(until - from));
        series->points[point] += part;
        amount -= part;
        from = end;
    }
    series->points[until >> series->shift] += amount;
}

void series_set_level(unsigned pool, uint64_t ticks, uint64_t before, uint64_t now) {
    struct series *series = reaching(SERIES_MEMORY, pool, since_start(ticks), before);
    if (series && now > series->points[series->count - 1])
        series->points[series->count - 1] = now;
}

void series_after_fork(void) {
    memset(all, 0, sizeof all);
}
