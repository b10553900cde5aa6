#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/views/kernel_view.h"
#include "tools/views/layer_view.h"
#include "tools/views/site_view.h"
#include "tools/views/timing_view.h"

static const struct column launcher_columns[] = {
    {"function", "function", UNIT_TEXT, MEMBER(launcher_total, launcher.function), "of the outermost call"},
    {"op", "operation", UNIT_TEXT, PART(launcher_total, launcher, get_launcher_op), "as in `ops`"},
    {"shape", "shape", UNIT_TEXT, PART(launcher_total, launcher, get_launcher_shape), "as in `ops`"},
    {"launches", "launches", UNIT_COUNT, MEMBER(launcher_total, launches), "that it made"},
};

const struct table launcher_table = {
    .name = "launchers",
    .meaning = "What launched a kernel, in `launched_by` of `kernels`.",
    COLUMNS(launcher_columns),
};

static void get_extent(struct cell *cell, const void *extent) {
    cell_extent(cell, extent);
}

static const struct column configuration_columns[] = {
    {"grid", "grid", UNIT_NESTED, PART(geometry_total, geometry.grid, get_extent), "blocks in x, y and z"},
    {"block", "block", UNIT_NESTED, PART(geometry_total, geometry.block, get_extent), "threads in x, y and z"},
    {"launches", "launches", UNIT_COUNT, MEMBER(geometry_total, launches), "that had them"},
};

const struct table configuration_table = {
    .name = "configurations",
    .meaning = "A grid and a block, in `configurations` of `kernels`.",
    COLUMNS(configuration_columns),
};

static void get_name(struct cell *cell, const void *kernel) {
    cell_kernel_name(cell, kernel);
}

static void get_device_time(struct cell *cell, const void *kernel) {
    cell_number(cell, kernel_device_ns(kernel));
}

static void get_mean(struct cell *cell, const void *kernel) {
    cell_number(cell, kernel_mean_ns(kernel));
}

static void get_share(struct cell *cell, const void *kernel) {
    const struct kernels *kernels = cell->whole;
    cell_share(cell, kernel_device_ns(kernel), (int64_t)kernels->timed[ACTIVITY_KERNEL].device_ns);
}

static void get_grid(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    if (kernel->geometries.count)
        cell_extent(cell, kernel->geometries.items[0].geometry.grid);
}

static void get_block(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    if (kernel->geometries.count)
        cell_extent(cell, kernel->geometries.items[0].geometry.block);
}

static void get_configurations(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    CELL_ROWS(cell, &configuration_table, NULL, kernel->geometries);
}

static void get_launchers(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    CELL_ROWS(cell, &launcher_table, NULL, kernel->launchers);
}

static void show_device_time(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    bool is_partial = kernel->time.count && kernel->time.count < kernel->launches;
    text_format(cell_text(cell), "%s%s%s", is_partial ? "≥ " : "", source_mark(kernel->source),
                unit_duration(kernel_device_ns(kernel)).text);
}

static void show_figure(struct cell *cell, const struct kernel *kernel, cell_getter *get, const void *from) {
    struct cell figure = {0};
    get(&figure, from);
    cell_show_device_time(cell, figure.is_known ? figure.number : -1, kernel->source);
}

static void show_mean(struct cell *cell, const void *kernel) {
    show_figure(cell, kernel, get_mean, kernel);
}

static void show_median(struct cell *cell, const void *kernel) {
    show_figure(cell, kernel, get_median, &((const struct kernel *)kernel)->time);
}

static void show_p99(struct cell *cell, const void *kernel) {
    show_figure(cell, kernel, get_p99, &((const struct kernel *)kernel)->time);
}

static void show_maximum(struct cell *cell, const void *kernel) {
    show_figure(cell, kernel, get_maximum, &((const struct kernel *)kernel)->time);
}

static const uint32_t *extent_of(const struct kernel *kernel, size_t index, bool is_grid) {
    const struct geometry *geometry = &kernel->geometries.items[index].geometry;
    return is_grid ? geometry->grid : geometry->block;
}

static void show_extents(struct cell *cell, const struct kernel *kernel, bool is_grid) {
    bool varies = false;
    for (size_t i = 1; i < kernel->geometries.count; i++)
        varies |= memcmp(extent_of(kernel, i, is_grid), extent_of(kernel, 0, is_grid), 3 * sizeof(uint32_t)) != 0;
    if (kernel->geometries.count)
        cell_show_extent(cell, extent_of(kernel, 0, is_grid), varies);
    else if (!kernel->launches)
        cell_string(cell, "");
}

static void show_grid(struct cell *cell, const void *kernel) {
    show_extents(cell, kernel, true);
}

static void show_block(struct cell *cell, const void *kernel) {
    show_extents(cell, kernel, false);
}

static void show_launchers(struct cell *cell, const void *row) {
    const struct kernel *kernel = row;
    if (kernel->launches)
        cell_show_launcher(cell, kernel->launchers.items[0].launcher, kernel->launchers.count - 1);
    else
        cell_string(cell, "captured only");
}

static const struct column columns[] = {
    {"name", "kernel", UNIT_TEXT, GET(get_name),
     "demangled, and shortened in text and the report; unknown in the one row for all kernels without a name",
     COLUMN_CODE},
    {"symbol", "symbol", UNIT_TEXT, MEMBER(kernel, symbol), "mangled", COLUMN_CODE},
    {"range", "range", UNIT_TEXT, MEMBER(kernel, range), "its NVTX range, with `--by-range`",
     COLUMN_SPARSE | COLUMN_CUT_END},
    {"appearance", "appearance", UNIT_ID, MEMBER(kernel, order), "its place in the order of first launches",
     .sort_words = "first"},
    {"launches", "launches", UNIT_COUNT, MEMBER(kernel, launches),
     "that ran, each once however many libraries passed it on. A graph's kernels count only with CUPTI",
     .sort_words = "launches"},
    {"captured", "captured", UNIT_COUNT, MEMBER(kernel, captured), "launches that went into a graph instead"},
    {"timed_launches", "timed", UNIT_COUNT, MEMBER(kernel, time.count), "launches that have a time or an estimate"},
    {"device_ns", "total", UNIT_DURATION, GET(get_device_time), "the sum of those times", COLUMN_BAR,
     .show = show_device_time, .sort_words = "time"},
    {"source", "source", UNIT_TEXT, PART(kernel, source, get_source),
     "of the times: `cupti`, `event`, `none`, or `sampled` if any is an estimate", COLUMN_OPTIONAL},
    {"mean_ns", "mean", UNIT_DURATION, GET(get_mean), "of the timed launches", COLUMN_SPARSE | COLUMN_OPTIONAL,
     .show = show_mean, .sort_words = "mean"},
    {"p50_ns", "median", UNIT_DURATION, PART(kernel, time, get_median), "their median, within 1.6%",
     COLUMN_SPARSE | COLUMN_OPTIONAL, .show = show_median},
    {"p99_ns", "p99", UNIT_DURATION, PART(kernel, time, get_p99), "their 99th percentile, within 1.6%",
     COLUMN_SPARSE | COLUMN_OPTIONAL, .show = show_p99, .sort_words = "p99"},
    {"max_ns", "max", UNIT_DURATION, PART(kernel, time, get_maximum), "the longest", COLUMN_SPARSE | COLUMN_OPTIONAL,
     .show = show_maximum, .sort_words = "max"},
    {"share", "share", UNIT_SHARE, GET(get_share), "of all kernels' device time", COLUMN_SPARSE},
    {"grid", "grid", UNIT_NESTED, GET(get_grid), "of the commonest configuration. Text marks one that varies with `…`",
     COLUMN_RIGHT | COLUMN_OPTIONAL, .show = show_grid},
    {"block", "block", UNIT_NESTED, GET(get_block), "the same", COLUMN_RIGHT | COLUMN_OPTIONAL, .show = show_block},
    {"configurations", "configurations", UNIT_NESTED, GET(get_configurations),
     "the first 16 [configurations](#configurations)"},
    {"launched_by", "launched by", UNIT_NESTED, GET(get_launchers), "the first 32 [launchers](#launchers)",
     COLUMN_OPTIONAL | COLUMN_CUT_END, .show = show_launchers},
    {"sites", "line", UNIT_NESTED, PART(kernel, sites, get_site_totals),
     "[where it was launched](#site-totals), the costliest first", COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE},
    {"layer", "layer", UNIT_TEXT, PART(kernel, sites.layer, get_layer), "as in `ops`",
     COLUMN_SPARSE | COLUMN_CUT_START | COLUMN_CODE | COLUMN_OPTIONAL},
    {"devices", "devices", UNIT_NESTED, PART(kernel, devices, get_bits), "the list of those that it ran on"},
};

const struct table kernel_table = {
    .name = "kernels",
    .meaning = "A kernel, in `kernels` and in `top_kernels` of `summary`.",
    COLUMNS(columns),
    .in_text = "range,name,launches,device_ns,share,sites,mean_ns,max_ns,p50_ns,p99_ns,source,grid,block,launched_by",
    .in_page = "name,launches,device_ns,mean_ns,max_ns,sites",
    .ties = "launches,appearance",
};
