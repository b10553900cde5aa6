/* Tells the words and numbers that people type from the text that a machine drew at random. */
#pragma once

#include "common/span.h"

/* Whether the text is nothing but words and numbers between the given marks. */
bool text_is_plain(struct span text, const char *marks);
