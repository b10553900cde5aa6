#include "tools/output/range_view.h"

#include "tools/output/table.h"
#include "tools/output/units.h"

void range_totals_print(const struct terminal *terminal, struct range_totals totals, const char *counted, size_t rows) {
    const struct column columns[] = {{"NVTX range", COLUMN_CUT_END}, {counted, COLUMN_RIGHT}, {"device", COLUMN_RIGHT}};
    struct table table = TABLE(columns);
    bool has_ranges = totals.count > 1 || (totals.count && totals.items[0].range);
    for (size_t i = 0; has_ranges && i < totals.count && i < rows; i++) {
        table.style = totals.items[i].range ? STYLE_PLAIN : STYLE_DIM;
        table_add(&table, totals.items[i].range ? totals.items[i].range : "(in no range)");
        table_add(&table, unit_count((int64_t)totals.items[i].count).text);
        table_add(&table, unit_duration(totals.items[i].device_ns).text);
    }
    table_print(&table, terminal);
    if (!has_ranges)
        terminal_line(terminal, STYLE_DIM, "No work lies in an NVTX range, such as torch.cuda.nvtx.range() makes.");
    else if (totals.count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %zu more", totals.count - rows);
    terminal_blank(terminal);
    free(totals.items);
}
