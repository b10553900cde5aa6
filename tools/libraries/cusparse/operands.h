/* The buffers of sparse routines, which cuSPARSE and cuSOLVER name alike. */
#pragma once

#include "tools/libraries/operands.h"

void operand_size_sparse(struct operand *operand, const struct objects *objects, const struct arguments *arguments);
