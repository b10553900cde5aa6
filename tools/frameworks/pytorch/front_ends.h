/* Hugging Face's generate and Trainer, and Lightning. */
#pragma once

#include "tools/frameworks/framework.h"

extern const struct front_end pytorch_front_ends[];
