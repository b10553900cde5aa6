/* Which tf.function is running, and from which line. TensorFlow's own threads do its work while the caller waits. */
#pragma once

#include "shim/bind/module.h"

void functions_hook(struct module *module);

struct running_function {
    uint32_t site;  /* of its caller */
    uint32_t model; /* its layer. 0 if none is running */
};

/* The one that has run for longest, since those inside it serve it. */
struct running_function functions_running(void);

/* For each GPU call that computes, whether that function makes it or any other code. */
void functions_count_work(bool is_of_function);

void functions_note_loaded_code(void);

void functions_after_fork(void);
