#include "tools/views/rank_blocks.h"

#include "tools/views/process_table.h"

enum {
    MOST_BLOCKS = 4
};

void rank_blocks_print(const struct terminal *terminal, const struct block_view *view, const struct analysis *analysis,
                       struct result_list results, struct excerpt excerpt) {
    struct alike alike = {.keeps_apart = excerpt.rows == SIZE_MAX};
    size_t room = MOST_BLOCKS;
    for (size_t i = 0; i < results.count; i++) {
        room += alike.keeps_apart || results.items[i]->process->rank == NO_RANK;
        alike_add(&alike, results.items[i]->process->rank, process_ended_badly(results.items[i]->process));
        view->describe(&alike, results.items[i]);
    }
    alike_finish(&alike, room);
    for (size_t i = 0; i < alike.groups.count; i++) {
        const struct alike_group *group = &alike.groups.items[i];
        if (group->members.count > 1) {
            struct text ranks = {0};
            alike_add_lead(&ranks, group);
            terminal_line(terminal, STYLE_BOLD, "%srank %d stands for them.", text_string(&ranks), group->shown->rank);
            text_free(&ranks);
        }
        view->print(terminal, analysis, results.items[group->shown->index], excerpt);
    }
    alike_print_rest(terminal, &alike);
    if (alike.rest.members.count) {
        terminal_line(terminal, STYLE_DIM, "--rank chooses among those, and --top 0 shows every rank.");
        terminal_blank(terminal);
    }
    alike_free(&alike);
}
