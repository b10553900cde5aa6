#include "tools/frameworks/pytorch/tables.h"

const struct front_end pytorch_front_ends[] = {
    /* torch.compile(model) wraps only the call of the model, and generate then runs the original. */
    {"transformers/generation/utils.py",
     "generate",
     {
         [ADVICE_LAUNCH_LESS] =
             "Give generate a static cache, and compile the forward pass: model.generation_config.cache_implementation "
             "= \"static\"; model.forward = torch.compile(model.forward, mode=\"reduce-overhead\", fullgraph=True).",
         [ADVICE_READ_LESS] = "generate waits for each token, to see whether the text has ended. Pass it several "
                              "prompts at once, so that each wait serves them all.",
         [ADVICE_ALLOW_TF32] = "Load the model with from_pretrained(..., dtype=torch.bfloat16), or allow TF32 with "
                               "torch.set_float32_matmul_precision(\"high\").",
         [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Lower the batch size, max_new_tokens or num_beams, or keep the cache on "
                                           "the host: generate(..., cache_implementation=\"offloaded\").",
         [ADVICE_STOP_PLANNING] = "Give generate a cache of fixed size, with cache_implementation=\"static\", or use "
                                  "attention that needs no plan: torch.backends.cuda.enable_cudnn_sdp(False).",
         [ADVICE_STOP_COMPILING] = "Keep the shapes fixed: pass generate cache_implementation=\"static\" and one "
                                   "max_length, and pad the prompts with pad_to_multiple_of. TORCH_LOGS=recompiles "
                                   "gives each reason.",
     }},
    {"transformers/trainer.py",
     NULL,
     {
         [ADVICE_LOAD_IN_PARALLEL] =
             "Load in parallel, or with more workers than now: TrainingArguments(dataloader_num_workers=8, "
             "dataloader_persistent_workers=True). If the CPUs are full, prepare the samples beforehand.",
         [ADVICE_LAUNCH_LESS] = "Replay the step as a CUDA graph: TrainingArguments(torch_compile=True, "
                                "torch_compile_mode=\"reduce-overhead\").",
         [ADVICE_READ_LESS] = "Have Trainer read the loss less often: TrainingArguments(logging_steps=100, "
                              "logging_nan_inf_filter=False). In your own code, each .item() and .cpu() waits too.",
         [ADVICE_SAVE_LESS] = "Save less often, with TrainingArguments(save_steps=...), or leave out the optimizer's "
                              "state with save_only_model=True.",
         [ADVICE_ALLOCATE_LESS] = "Leave torch_empty_cache_steps unset in TrainingArguments, and take any "
                                  "torch.cuda.empty_cache() out of the loop. If there is none, lower the batch size.",
         [ADVICE_COMMUNICATE_LESS] = "Communicate less for each sample: in TrainingArguments, raise "
                                     "per_device_train_batch_size or gradient_accumulation_steps.",
         [ADVICE_PIN_BATCHES] = "Set TrainingArguments(dataloader_pin_memory=True, "
                                "accelerator_config={\"non_blocking\": True}).",
         [ADVICE_ALLOW_TF32] = "Allow TF32 with TrainingArguments(tf32=True), or train with bf16=True.",
         [ADVICE_STOP_GROWTH] =
             "Something keeps each step's tensors. In evaluation Trainer keeps every prediction on the GPU, unless you "
             "set TrainingArguments(eval_accumulation_steps=8). In your own code, keep loss.item(), not the tensor.",
         [ADVICE_KEEP_FEWER_ACTIVATIONS] =
             "Lower the batch size: in TrainingArguments, halve per_device_train_batch_size (or "
             "per_device_eval_batch_size) and double gradient_accumulation_steps. Or set gradient_checkpointing=True.",
         [ADVICE_SHRINK_STATE] =
             "The model and its training state fill the device whatever the batch size. Use "
             "TrainingArguments(optim=\"adafactor\"), train only adapters, or set fsdp on several GPUs.",
     }},
    {"/trainer/trainer.py",
     "_run_stage",
     {
         [ADVICE_READ_LESS] = "Give self.log the tensor and not loss.item(), and raise Trainer(log_every_n_steps=...). "
                              "Each .item(), .cpu() and prog_bar=True waits.",
         [ADVICE_ALLOW_TF32] = "Allow TF32 with torch.set_float32_matmul_precision(\"high\"), or train with "
                               "Trainer(precision=\"bf16-mixed\").",
         [ADVICE_KEEP_FEWER_ACTIVATIONS] = "Lower the batch size and raise Trainer(accumulate_grad_batches=...) to "
                                           "match, or train with Trainer(precision=\"bf16-mixed\").",
         [ADVICE_SAVE_LESS] = "Save less often, with ModelCheckpoint(every_n_train_steps=...), or in the background: "
                              "Trainer(plugins=[AsyncCheckpointIO()]).",
         [ADVICE_STOP_SEARCHING] =
             "Pad the inputs to a few fixed shapes, or turn the search off: Trainer(benchmark=False).",
     }},
    {"transformers/trainer.py",
     "evaluation_loop",
     {[ADVICE_KEEP_FEWER_RESULTS] = "Set eval_accumulation_steps, or give the Trainer preprocess_logits_for_metrics, "
                                    "so that it keeps less than all the logits."}},
    {"torch/serialization.py",
     "load",
     {[ADVICE_KEEP_TO_OWN_DEVICE] =
          "A checkpoint goes back to the device that it was saved from. Use torch.load(path, map_location=\"cpu\")."}},
    {0},
};
