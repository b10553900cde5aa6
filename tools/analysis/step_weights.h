/* Looks at the weights that one matrix product or convolution is given, turn after turn. */
#pragma once

#include "tools/analysis/step_repeats.h"

struct weights {
    bool are_known;
    uint64_t period;     /* after how many turns the first weights came again; 0 if they never did */
    bool has_same_input; /* as the first time, then */
};

/* Reads the process until it knows. That must be loaded, and have no reader open. */
struct weights weights_follow(struct process *process, const struct repeat *operation);
