/* The report's page: the files of page/, put together with the data. */
#pragma once

#include "tools/trace/run.h"

#include <stdio.h>

/* `data` is JSON from render/json.h, which has no < that could end its element. The run's homes and hosts are masked.
 */
void page_write(FILE *file, struct span data, const struct run *run);
