#include "tools/views/rank_view.h"

#include "tools/render/units.h"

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

static bool is_straggler(const struct ranks *ranks, const struct rank *rank) {
    return rank == ranks->straggler;
}

static void get_straggler(struct cell *cell, const void *rank) {
    cell_number(cell, is_straggler(cell->whole, rank));
}

static void show_straggler(struct cell *cell, const void *rank) {
    cell_string(cell, is_straggler(cell->whole, rank) ? "straggler" : "");
}

static enum style style_of(const void *ranks, const void *rank) {
    return is_straggler(ranks, rank) ? STYLE_WARNING : STYLE_PLAIN;
}

static const struct column columns[] = {
    {"rank", "rank", UNIT_ID, MEMBER(rank, number), "its number", COLUMN_RANK},
    {"host", "host", UNIT_TEXT, MEMBER(rank, host), "the machine of its first process", COLUMN_CUT_END | COLUMN_OWN},
    {"calls", "calls", UNIT_COUNT, MEMBER(rank, calls), "of all its processes"},
    {"collectives", "collectives", UNIT_COUNT, MEMBER(rank, collectives), "calls of NCCL's collectives"},
    {"host_waiting_ns", "host waiting", UNIT_DURATION, MEMBER(rank, waiting_ns[WAITING_ON_HOST]),
     "in collectives, synchronisations and launches that block, on the host", COLUMN_BAR},
    {"collective_device_ns", "NCCL kernels", UNIT_DURATION, MEMBER(rank, waiting_ns[WAITING_ON_DEVICE]),
     "in NCCL's kernels, on the device", COLUMN_BAR},
    {"straggler", "", UNIT_FLAG, GET(get_straggler), "the other ranks wait for it", .show = show_straggler},
};

const struct table rank_table = {
    .name = "ranks",
    .meaning = "All the processes of one rank of a job, in `summary`.",
    COLUMNS(columns),
    .in_text = "rank,host,calls,collectives,host_waiting_ns,collective_device_ns,straggler",
    .in_page = "rank,host,calls,collectives,host_waiting_ns,collective_device_ns",
    .style = style_of,
};

void ranks_print(const struct terminal *terminal, const struct ranks *ranks, struct excerpt excerpt) {
    if (ranks->all.count < 2)
        return;
    struct listing listing = listing_begin(&rank_table, excerpt, NULL);
    for (size_t i = 0; i < ranks->all.count; i++)
        listing_add(&listing, ranks, ranks->all.items[i]);
    listing_print(&listing, terminal, "Ranks, and how long they wait for the others");
    if (!ranks->straggler)
        terminal_line(terminal, STYLE_DIM, "%s",
                      ranks->usual_waiting_ns >= 0
                          ? "No rank stands out."
                          : "Finding a straggler needs complete traces of two ranks with NCCL collectives.");
}
