#include "tools/libraries/cards.h"

#include "tools/base/pattern.h"

struct card {
    const char *names;
    double fp64, fp32, tf32, fp16, bf16, fp8;
};

static const struct card cards[] = {
    {"Tesla V100-SXM2-??GB", 7.8, 15.7, 0, 125, 0, 0},
    {"Tesla V100-PCIE-??GB", 7, 14, 0, 112, 0, 0},
    {"Tesla T4", 0, 8.1, 0, 65, 0, 0},
    {"NVIDIA A10", 0, 31.2, 62.5, 125, 125, 0},
    {"NVIDIA A30", 10.3, 10.3, 82, 165, 165, 0},
    {"NVIDIA A40", 0, 37.4, 74.8, 149.7, 149.7, 0},
    {"*A100-SXM4-??GB|*A100-PCIE-??GB|NVIDIA A100 80GB PCIe", 19.5, 19.5, 156, 312, 312, 0},
    {"NVIDIA L4", 0, 30.3, 60, 121, 121, 242.5},
    {"NVIDIA L40", 0, 90.5, 90.5, 181, 181, 362},
    {"NVIDIA L40S", 0, 91.6, 183, 362, 362, 733},
    {"NVIDIA H100 PCIe", 51, 51, 378, 756, 756, 1513},
    {"NVIDIA H100 NVL|NVIDIA H200 NVL", 60, 60, 417.5, 835.5, 835.5, 1670.5},
    {"NVIDIA H100 80GB HBM3|NVIDIA H200", 67, 67, 494.5, 989.5, 989.5, 1979},
    {"NVIDIA B200", 37, 75, 1125, 2250, 2250, 4500},
};

const struct card *card_named(const char *name) {
    for (size_t i = 0; name && i < COUNT_OF(cards); i++)
        if (name_matches(name, cards[i].names))
            return &cards[i];
    return NULL;
}

double card_peak_tflops(const struct card *card, const struct op_shape *shape) {
    const struct op_field *input = op_shape_field(shape, "dtype"), *compute = op_shape_field(shape, "compute_type");
    if (!card || !input || strcmp(shape->kind, "matmul") != 0)
        return 0;
    /* Inputs in fp32 may be multiplied in less. */
    const char *type = compute && strcmp(input->word, "fp32") == 0 ? compute->word : input->word;
    const struct {
        const char *types;
        double tflops;
    } peaks[] = {{"fp64", card->fp64},
                 {"fp32", card->fp32},
                 {"tf32", card->tf32},
                 {"fp16|fp32_fast_fp16", card->fp16},
                 {"bf16|fp32_fast_bf16", card->bf16},
                 {"fp8_e4m3|fp8_e5m2", card->fp8}};
    for (size_t i = 0; i < COUNT_OF(peaks); i++)
        if (name_matches(type, peaks[i].types))
            return peaks[i].tflops;
    return 0;
}
