/* Bounded waits for another thread, so that a stuck library never hangs the program in the shim's name. */
#pragma once

#include <stdint.h>

enum {
    LONGEST_WAIT_MS = 2000
};

void wait_while(uint32_t *word, uint32_t value, uint64_t milliseconds);
void wake_waiters(uint32_t *word);
