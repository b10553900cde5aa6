#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {
    {"/grain/", NULL, FRAME_LOADS_DATA},
    {"/flax/", NULL, FRAME_CALLS_MODEL},
    {"/haiku/", NULL, FRAME_CALLS_MODEL},
    {"/equinox/", NULL, FRAME_CALLS_MODEL},
    {0},
};

const struct framework jax_framework = {
    .name = "JAX",
    .marks = {"/jaxlib/", "/jax/"},
    .frames = frames,
    .advice = {
        [ADVICE_LOAD_IN_PARALLEL] =
            "Prepare batches in other processes, and jax.device_put the next one while this step runs.",
        [ADVICE_LAUNCH_LESS] = "Put the whole step under one jax.jit, and its loops in jax.lax.scan.",
        [ADVICE_READ_LESS] =
            "Keep running values on the device, and call float() or block_until_ready() only every so many steps.",
        [ADVICE_ALLOW_TF32] = "Allow TF32: jax.config.update(\"jax_default_matmul_precision\", \"tensorfloat32\").",
        [ADVICE_STOP_GROWTH] = "Something keeps each step's arrays. Keep jax.device_get(value) in lists.",
        [ADVICE_RESERVE_LESS_COMMAND] = "export XLA_PYTHON_CLIENT_PREALLOCATE=false",
    }};
