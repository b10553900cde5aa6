#include "tools/frameworks/framework.h"

static const struct frame_rule frames[] = {
    {"/grain/", NULL, FRAME_LOADS_DATA},
    {"/orbax/", NULL, FRAME_SAVES},
    {"/jax/_src/compiler.py", NULL, FRAME_COMPILES},
    {"/jax/_src/interpreters/mlir.py", NULL, FRAME_COMPILES},
    {"/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr*", FRAME_COMPILES},
    {"/jax/_src/interpreters/pxla.py", "compile|from_hlo|lower_sharding_computation", FRAME_COMPILES},
    {"/flax/", NULL, FRAME_CALLS_MODEL},
    {"/haiku/", NULL, FRAME_CALLS_MODEL},
    {"/equinox/", NULL, FRAME_CALLS_MODEL},
    {0},
};

const struct framework jax_framework = {
    .name = "JAX",
    .marks = {"/jaxlib/", "/jax/", "/jax_plugins/"},
    .memory_words = "RESOURCE_EXHAUSTED: Out of memory",
    .needs_nvml = true,
    .only_compiles = true,
    .frames = frames,
    .advice = {
        [ADVICE_LOAD_IN_PARALLEL] =
            "Prepare batches in other processes, and jax.device_put the next one while this step runs.",
        [ADVICE_LAUNCH_LESS] = "Put the whole step under one jax.jit, and its loops in jax.lax.scan.",
        [ADVICE_READ_LESS] =
            "Keep running values on the device, and call float() or block_until_ready() only every so many steps.",
        [ADVICE_PIN_BATCHES] = "Copy less: send the batch in a narrower type, and jax.device_put the next one early.",
        [ADVICE_PIN_BUFFERS] = "Keep arrays on the device between steps, with no NumPy in between.",
        [ADVICE_ALLOW_TF32] = "Allow TF32: jax.config.update(\"jax_default_matmul_precision\", \"tensorfloat32\").",
        [ADVICE_STOP_GROWTH] = "Something keeps each step's arrays. Keep jax.device_get(value) in lists.",
        [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Lower the batch size, or keep fewer activations: jax.checkpoint around the "
                                          "largest layers, or bfloat16. donate_argnums lets a step reuse its inputs.",
        [ADVICE_STOP_COMPILING] = "Pad the inputs to a few fixed shapes, and keep what varies out of static_argnums. "
                                  "JAX_EXPLAIN_CACHE_MISSES=1 gives each reason.",
        [ADVICE_KEEP_FUNCTION] = "Keep what varies out of static_argnums, and call jax.jit once, outside the loop. "
                                 "JAX_EXPLAIN_CACHE_MISSES=1 gives each reason.",
        [ADVICE_RAISE_LIMIT] =
            "JAX takes three quarters of the device, and XLA_CLIENT_MEM_FRACTION=0.95 gives it more.",
        [ADVICE_STOP_SEARCHING] = "Pad the inputs to a few fixed shapes, since each new one is compiled and tuned.",
        [ADVICE_STOP_PLANNING] = "Pad the inputs to a few fixed shapes, since each new one is compiled.",
        [ADVICE_DEVICE_PHRASE] = "with jax.default_device",
        [ADVICE_RANKS_DEVICE_PHRASE] = "with local_device_ids in jax.distributed.initialize",
        [ADVICE_RESERVE_LESS_COMMAND] = "export XLA_PYTHON_CLIENT_PREALLOCATE=false",
    }};
