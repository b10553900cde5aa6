/* PyTorch's operators, which an imported recording has in the place of the libraries' calls. */
#pragma once

#include "tools/libraries/op_rules.h"

/* Leaves any other function as it is. */
op_describer describe_operator;
