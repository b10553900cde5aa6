#include "tools/output/rank_view.h"

#include "tools/output/table.h"
#include "tools/output/units.h"

void straggler_add_text(struct text *text, const struct ranks *ranks) {
    const struct rank *rank = ranks->straggler;
    text_format(text, "Rank %d on %s is the straggler: the other ranks typically spent %s %s, and it only %s.",
                rank->number, rank->host, unit_duration(ranks->usual_waiting_ns).text,
                ranks->place == WAITING_ON_HOST ? "waiting" : "in the kernels of collectives",
                unit_duration(rank->waiting_ns[ranks->place]).text);
}

void straggler_print(const struct terminal *terminal, const struct ranks *ranks) {
    struct text text = {0};
    if (!ranks->straggler)
        return;
    straggler_add_text(&text, ranks);
    terminal_line(terminal, STYLE_WARNING, "%s", text_string(&text));
    text_free(&text);
}

void ranks_print(const struct terminal *terminal, const struct ranks *ranks, size_t rows) {
    static const struct column columns[] = {{"rank", COLUMN_RIGHT},
                                            {"host", COLUMN_CUT_END},
                                            {"calls", COLUMN_RIGHT},
                                            {"collectives", COLUMN_RIGHT},
                                            {"host waiting", COLUMN_RIGHT},
                                            {"NCCL kernels", COLUMN_RIGHT},
                                            {"", 0}};
    struct table table = TABLE(columns);
    if (ranks->all.count < 2)
        return;
    for (size_t i = 0; i < ranks->all.count && i < rows; i++) {
        const struct rank *rank = ranks->all.items[i];
        table.style = rank == ranks->straggler ? STYLE_WARNING : STYLE_PLAIN;
        table_format(&table, "%d", rank->number);
        table_add(&table, rank->host);
        table_add(&table, unit_count((int64_t)rank->calls).text);
        table_add(&table, unit_count((int64_t)rank->collectives).text);
        table_add(&table, unit_duration(rank->waiting_ns[WAITING_ON_HOST]).text);
        table_add(&table, unit_duration(rank->waiting_ns[WAITING_ON_DEVICE]).text);
        table_add(&table, rank == ranks->straggler ? "straggler" : "");
    }
    terminal_heading(terminal, "Ranks, those that wait least for the others first");
    table_print(&table, terminal);
    if (ranks->all.count > rows)
        terminal_line(terminal, STYLE_DIM, "… and %s more", unit_count((int64_t)(ranks->all.count - rows)).text);
    if (!ranks->straggler)
        terminal_line(terminal, STYLE_DIM, "%s",
                      ranks->usual_waiting_ns >= 0
                          ? "No rank stands out."
                          : "Finding a straggler needs complete traces of two ranks with NCCL collectives.");
}

void rank_write(struct json *json, const struct rank *rank) {
    json_open(json, NULL, '{');
    json_integer(json, "rank", rank->number);
    json_string(json, "host", rank->host);
    json_unsigned(json, "calls", rank->calls);
    json_unsigned(json, "collectives", rank->collectives);
    json_optional(json, "host_waiting_ns", rank->waiting_ns[WAITING_ON_HOST]);
    json_optional(json, "collective_device_ns", rank->waiting_ns[WAITING_ON_DEVICE]);
    json_close(json, '}');
}

void ranks_write(struct json *json, const struct ranks *ranks) {
    json_open(json, "ranks", '[');
    for (size_t i = 0; i < ranks->all.count; i++)
        rank_write(json, ranks->all.items[i]);
    json_close(json, ']');
    json_optional(json, "straggler", ranks->straggler ? ranks->straggler->number : -1);
}
