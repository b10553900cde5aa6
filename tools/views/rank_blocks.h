/* Text that takes many lines for each process, of which ranks that are alike get one block together. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/render/alike.h"
#include "tools/render/listing.h"

struct block_view {
    /* Gives the latest member the facts and figures that the block shows. */
    void (*describe)(struct alike *alike, const struct process_analysis *result);
    void (*print)(const struct terminal *terminal, const struct analysis *analysis,
                  const struct process_analysis *result, struct excerpt excerpt);
};

struct result_list {
    const struct process_analysis **items;
    size_t count;
};

/* An excerpt with room for all rows gets every rank's block. */
void rank_blocks_print(const struct terminal *terminal, const struct block_view *view, const struct analysis *analysis,
                       struct result_list results, struct excerpt excerpt);
