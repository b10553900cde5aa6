/* What Perfetto shows for a selected slice. Each adds to the open event. `scratch` must be plain. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/export/perfetto.h"
#include "tools/render/json.h"

void slice_describe_call(struct perfetto *perfetto, struct json *scratch, const struct pass *pass,
                         const struct call *call);
void slice_describe_activity(struct perfetto *perfetto, struct json *scratch, const struct activity *activity,
                             const struct attribution *attribution);
