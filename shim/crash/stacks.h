/* Gives each thread an alternate stack, so that an overflow can be reported. The program does not see it. */
#pragma once

#include "shim/record/thread.h"

/* From now on, new threads get one as they start. */
void alternate_stacks_enable(void);

void alternate_stack_provide(struct thread *thread);
void alternate_stack_release(struct thread *thread);

bool alternate_stack_is_ours(const stack_t *stack);
bool alternate_stack_is_in_use(void);
