/* What the table says of the calls whose work is not timed. Earlier calls keep the estimate that they had. */
#pragma once

#include "shim/timing/activity.h"

/* `like` is the one piece of work that such a call runs, or has ACTIVITY_SPAN. From one thread at a time. */
void estimate_renew(struct kind_row *kind, float usual_ns, const struct kind_row *like);

/* For a kind that has none: takes that of the latest kind with the same line, function and kernel, if there is one. */
bool estimate_borrow(struct kind_row *kind);
bool estimate_can_be_borrowed(const struct kind_row *kind);

/* A piece's part in each call of its parent from now on. `runs` is in ONE_RUN. */
void estimate_renew_piece(struct kind_row *piece, const struct kind_row *parent, uint64_t runs, float ns);
