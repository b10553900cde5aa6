#include "tools/views/range_view.h"

#include "tools/render/text_table.h"
#include "tools/render/units.h"

static void get_depth(struct cell *cell, const void *row) {
    const struct nvtx_range *range = row;
    cell_number(cell, range->id ? -1 : (int64_t)range->depth);
}

static void get_duration(struct cell *cell, const void *row) {
    const struct nvtx_range *range = row;
    cell_number(cell, range->has_end ? range->end_ns - range->start_ns : -1);
}

static const struct column range_columns[] = {
    {"tid", "thread", UNIT_ID, MEMBER(nvtx_range, tid), "that opened it"},
    {"name", "name", UNIT_TEXT, MEMBER(nvtx_range, name), "its text"},
    {"depth", "depth", UNIT_COUNT, GET(get_depth), "among its thread's pushed ranges; unknown unless it was pushed"},
    {"start_ns", "start", UNIT_TIME, PART(nvtx_range, start_ns, get_signed), "when it was opened"},
    {"duration_ns", "duration", UNIT_DURATION, GET(get_duration), "unknown if the trace lacks its end"},
};

const struct table range_table = {.name = "ranges", .meaning = "An NVTX range.", COLUMNS(range_columns)};

void range_totals_print(const struct terminal *terminal, struct range_totals totals, const char *counted,
                        const char *mark, size_t rows) {
    const struct text_column columns[] = {
        {"NVTX range", COLUMN_CUT_END}, {counted, COLUMN_RIGHT}, {"device", COLUMN_RIGHT}};
    struct text_table table = TEXT_TABLE(columns);
    bool has_ranges = totals.count > 1 || (totals.count && totals.items[0].range);
    for (size_t i = 0; has_ranges && i < totals.count && i < rows; i++) {
        table.style = totals.items[i].range ? STYLE_PLAIN : STYLE_DIM;
        text_table_add(&table, totals.items[i].range ? totals.items[i].range : "(in no range)");
        text_table_add(&table, unit_count((int64_t)totals.items[i].count).text);
        text_table_format(&table, "%s%s", totals.items[i].device_ns >= 0 ? mark : "",
                          unit_duration(totals.items[i].device_ns).text);
    }
    text_table_print(&table, terminal);
    if (!has_ranges)
        terminal_line(terminal, STYLE_DIM, "No work lies in an NVTX range, such as torch.cuda.nvtx.range() makes.");
    else if (totals.count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", totals.count - rows);
    terminal_blank(terminal);
    free(totals.items);
}
