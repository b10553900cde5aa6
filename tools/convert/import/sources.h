/* The files that can be read. Each function fills an empty recording, or refuses it. */
#pragma once

#include "tools/convert/import/recording.h"

#include <zlib.h>

void torch_json_read(struct recording *recording, gzFile file);
void nsight_read(struct recording *recording, int descriptor, bool is_gzipped);
