/* The longer parts of PyTorch's struct framework. */
#pragma once

#include "tools/frameworks/framework.h"

extern const struct front_end pytorch_front_ends[]; /* Hugging Face's generate and Trainer, and Lightning */
extern const struct assertion pytorch_assertions[];
