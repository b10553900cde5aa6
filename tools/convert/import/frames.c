#include "tools/convert/import/frames.h"

#include "tools/base/pattern.h"
#include "tools/trace/limits.h"

#include <ctype.h>

enum {
    MOST_FRAMES = LIMIT_STACK_FRAMES / 2,
    LONGEST_NAME = 1024,
    FULL_NOTE = 256 << 10,
};

/* The profiler cuts each folder of sys.path from a file's name, so only its first part tells whose it is. */
static const char packages[] =
    "torch?(vision|audio|data|rec|ao|metrics|text|_geometric)|functorch|triton|transformers|diffusers|accelerate|peft|"
    "trl|datasets|tokenizers|safetensors|timm|"
    "lightning*|pytorch_lightning|deepspeed|apex|transformer_engine|flash_attn|flashinfer|xformers|bitsandbytes|"
    "fbgemm_gpu|vllm|sglang|ray|numpy|scipy|pandas|sklearn|PIL|cv2|einops|tqdm|wandb|tensorboard|huggingface_hub|hydra|"
    "omegaconf|click|fire|absl|sympy|zmq|IPython|ipykernel*|traitlets|tornado|pytest|_pytest|pluggy|typing_extensions."
    "py";
static const char standard_library[] =
    "asyncio|collections|concurrent|ctypes|encodings|importlib|json|logging|multiprocessing|pathlib|re|unittest|"
    "@(_collections_abc|_weakrefset|abc|codecs|contextlib|copy|copyreg|dataclasses|enum|functools|genericpath|gzip|"
    "inspect|os|pathlib|pickle|posixpath|queue|random|re|runpy|selectors|shutil|socket|subprocess|tempfile|threading|"
    "traceback|types|typing|warnings|weakref|zipfile).py";

static bool is_installed(struct span file) {
    struct span first = span_cut(&file, '/');
    return span_matches(first, packages) || span_matches(first, standard_library);
}

static int shown(struct span text) {
    return text.length < LONGEST_NAME ? (int)text.length : LONGEST_NAME;
}

static void add_field(struct frames *frames, const struct text_field *field, char *text) {
    if (!frames->notes.count || frames->notes.items[frames->notes.count - 1].body.size > FULL_NOTE)
        draft_start_note(VECTOR_PUSH(frames->notes), NOTE(stack), 0);
    draft_add_text_field(&frames->notes.items[frames->notes.count - 1], field, text);
    free(text);
}

static uint32_t add_frame(struct frames *frames, uint32_t outer, struct span file, struct span function, int64_t line) {
    uint64_t place_key = map_key(file) * 3 + map_key(function);
    uint64_t key = place_key + ((uint64_t)line << 32 | outer) * 0x9e3779b97f4a7c15;
    uintptr_t number = (uintptr_t)map_get(&frames->numbers, key);
    if (number)
        return (uint32_t)number;
    if ((frames->is_full = frames->numbers.count == MOST_FRAMES))
        return outer;
    uintptr_t place = (uintptr_t)map_get(&frames->places, place_key);
    if (!place) {
        map_put(&frames->places, place_key, (void *)(place = frames->places.count + 1));
        add_field(frames, FIELD(stack, code),
                  string_format("%zu\t%.*s\t%s%.*s", (size_t)place, shown(function), function.text,
                                is_installed(file) ? FOLDER_OF_PACKAGES : "", shown(file), file.text));
    }
    map_put(&frames->numbers, key, (void *)(number = frames->numbers.count + 1));
    add_field(frames, FIELD(stack, frame),
              string_format("%zu %u %zu %lld", (size_t)number, outer, (size_t)place, (long long)line));
    return (uint32_t)number;
}

/* It is named "FILE(LINE): FUNCTION". */
static uint32_t add_named(struct frames *frames, uint32_t outer, struct span function, bool has_line) {
    const char *close = function.length ? memmem(function.text, function.length, "): ", 3) : NULL;
    const char *open = close ? memrchr(function.text, '(', (size_t)(close - function.text)) : NULL;
    if (!open)
        return outer;
    return add_frame(frames, outer, (struct span){function.text, (size_t)(open - function.text)},
                     (struct span){close + 3, (size_t)(function.text + function.length - close - 3)},
                     has_line ? span_number((struct span){open + 1, (size_t)(close - open)}) : 0);
}

/* Its line is where it starts, which for a whole module says nothing. */
uint32_t frames_add_function(struct frames *frames, uint32_t outer, text_id name) {
    const char *text = recording_text(frames->recording, name);
    return add_named(frames, outer, span_of(text), !strstr(text, ": <module>"));
}

/* PyTorch's own ranges stand for the functions that open them. */
uint32_t frames_add_range(struct frames *frames, uint32_t outer, text_id name) {
    static const struct {
        const char *range, *file, *function;
    } known[] = {{RANGE_OF_LOADER, "torch/utils/data/dataloader.py", "__next__"},
                 {RANGE_OF_OPTIMIZER, "torch/optim/optimizer.py", "step"},
                 {"Optimizer.zero_grad#", "torch/optim/optimizer.py", "zero_grad"},
                 {"DistributedDataParallel.forward", "torch/nn/parallel/distributed.py", "forward"}};
    struct span text = span_of(recording_text(frames->recording, name));
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_starts(text, known[i].range))
            return add_frame(frames, outer, span_of(known[i].file), span_of(known[i].function), 0);
    if (span_starts(text, RANGE_OF_PROFILER))
        return outer;
    /* "batch 17" and "batch 18" are one place. */
    while (text.length > 1 && (isdigit((uint8_t)text.text[text.length - 1]) || text.text[text.length - 1] == ' '))
        text.length--;
    return add_frame(frames, outer, span_of(FILE_OF_RANGES), text, 0);
}

uint32_t frames_add_stack(struct frames *frames, text_id stack) {
    uintptr_t known = (uintptr_t)map_get(&frames->of_stacks, stack);
    if (known)
        return (uint32_t)(known - 1);
    struct span functions[LIMIT_STACK_DEPTH - 1], rest = span_of(recording_text(frames->recording, stack));
    size_t count = 0;
    uint32_t frame = 0;
    while (rest.length && count < COUNT_OF(functions)) {
        struct span function = functions[count] = span_cut(&rest, ';');
        count += count || !memmem(function.text, function.length, "/profiler.py(", strlen("/profiler.py("));
    }
    while (count)
        frame = add_named(frames, frame, functions[--count], true);
    map_put(&frames->of_stacks, stack, (void *)((uintptr_t)frame + 1));
    return frame;
}

void frames_write(struct frames *frames, struct writer *writer) {
    for (size_t i = 0; i < frames->notes.count; i++) {
        draft_write(&frames->notes.items[i], writer, SLOT_NOTES);
        draft_free(&frames->notes.items[i]);
    }
    free(frames->notes.items);
    map_free(&frames->numbers, NULL);
    map_free(&frames->places, NULL);
    map_free(&frames->of_stacks, NULL);
}
