/* Which framework a fix should speak to, and what a stack says that the program was doing. */
#pragma once

#include "tools/symbols/sites.h"
#include "tools/trace/process.h"

enum framework {
    FRAMEWORK_NONE,
    FRAMEWORK_PYTORCH,
    FRAMEWORK_TENSORFLOW,
    FRAMEWORK_JAX,
    FRAMEWORKS,
};

const char *framework_name(enum framework framework);

/* By the libraries that a process loaded. It must be loaded itself. */
bool process_uses(const struct process *process, enum framework framework);

/* The first of them that it uses. */
enum framework framework_of_process(const struct process *process);

/* That of the innermost frame that has one. These accept NULL. */
enum framework framework_of_stack(const struct stack *stack);
bool stack_is_loading_data(const struct stack *stack);
bool stack_is_compiling(const struct stack *stack);

/* The frame that made the outermost call of a model or a layer, or NULL if there is no such call. */
const struct stack *stack_caller_of_model(const struct stack *stack);

/* In a constructor, moving or converting weights, or in an optimizer, which makes its state in the first step. */
bool stack_is_building_model(const struct stack *stack);

/* In an event loop, a socket or a prompt: there is nothing to do until somebody asks. */
bool stack_is_awaiting_request(const struct stack *stack);
