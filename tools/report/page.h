/* The report's page: the files of page/, put together with the data. */
#pragma once

#include "common/span.h"

#include <stdio.h>

/* `data` is JSON from output/json.h, which has no < that could end its element. */
void page_write(FILE *file, struct span data);
