/* What NVIDIA's data sheets give as the peak of a card, without sparsity. */
#pragma once

#include "tools/libraries/op_shape.h"

struct card;

/* By the driver's name for it. NULL for any other, such as a MIG slice, and for NULL. */
const struct card *card_named(const char *name);

/* For the types of a matrix product, in 10^12 operations a second. 0 when unknown, as for a NULL card. */
double card_peak_tflops(const struct card *card, const struct op_shape *shape);
