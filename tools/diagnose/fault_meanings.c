#include "tools/diagnose/fault_meanings.h"

#include <fnmatch.h>

static const char label[] = "This kernel asserts that each label is at least 0 and below the number of classes. Check "
                            "the targets' range, and give a void label such as 255 or -1 as ignore_index.";
static const char embedding[] = "This kernel asserts that each index is inside the table. Check token and position ids "
                                "against the embedding's size, above all after adding tokens or for a long sequence.";
static const char position[] = "This kernel asserts that each index is inside its dimension. Check the index "
                               "tensor's smallest and largest values against the shape.";

/* PyTorch's. The first match counts. */
static const struct {
    const char *kernels, *meaning;
} assertions[] = {
    {"*nll_loss*", label},
    {"*[mM]ulti*[mM]argin*", label},
    {"*binary_cross_entropy_out*",
     "This kernel asserts that each input and target is a probability between 0 and 1. Look for a NaN or a missing "
     "sigmoid, and prefer BCEWithLogitsLoss."},
    {"*[mM]ultinomial*",
     "This kernel asserts that each probability is finite and not negative. Look for a NaN in the logits."},
    {"*bernoulli_tensor*", "This kernel asserts that each probability is between 0 and 1. Look for a NaN."},
    {"*_assert_async*",
     "The program asked for this check of a tensor. In sampling, it finds a probability that is NaN, "
     "infinite or negative. The kernel's own message is on standard error."},
    {"*indexSelect*", embedding},
    {"*EmbeddingBag*", embedding},
    {"*vectorized_gather_kernel*", embedding},
    {"*index_elementwise_kernel*", position},
    {"*scatter_gather*", position},
    {"*indexFunc*", position},
    {"*indexing_backward*", position},
    {"*max_unpooling*", position},
    {"*triton_*_@(embedding|index|gather|scatter|nll_loss)*", position},
};

/* From NVIDIA's catalogue of Xid errors. */
static const struct {
    int64_t number;
    bool is_hardware;
    const char *meaning;
} xids[] = {
    {13, false, "an exception in a kernel"},
    {31, false, "an access to memory that is not mapped"},
    {43, false, "a fault that the program caused"},
    {45, false, "the clean-up after an earlier error"},
    {48, true, "a double-bit error in the card's memory"},
    {62, true, "a halt of the card's microcontroller"},
    {63, true, "a row of memory that is to be retired"},
    {64, true, "a row of memory that could not be retired"},
    {74, true, "an error of NVLink"},
    {79, true, "a card that has fallen off the bus"},
    {92, true, "many single-bit errors in the card's memory"},
    {94, true, "a contained error in the card's memory"},
    {95, true, "an uncontained error in the card's memory"},
    {119, true, "a timeout of the card's firmware"},
    {120, true, "an error of the card's firmware"},
    {140, true, "an unrecovered error in the card's memory"},
};

const char *assertion_meaning(const char *kernel) {
    for (size_t i = 0; kernel && i < COUNT_OF(assertions); i++)
        if (fnmatch(assertions[i].kernels, kernel, FNM_EXTMATCH) == 0)
            return assertions[i].meaning;
    return NULL;
}

bool finding_add_xids(const struct inquiry *inquiry, struct finding *finding, int device) {
    const struct note *note;
    bool is_hardware = false;
    for (size_t at = 0; (note = catalog_next(&inquiry->process->catalog, NOTE(xid), &at));) {
        int64_t number = note_number(note, FIELD(xid, number), -1);
        size_t i = 0;
        if (device >= 0 && note_number(note, FIELD(xid, device), device) != device)
            continue;
        while (i < COUNT_OF(xids) && xids[i].number != number)
            i++;
        if (i == COUNT_OF(xids)) {
            finding_evidence(finding, "The driver reported Xid %lld.", (long long)number);
            continue;
        }
        is_hardware |= xids[i].is_hardware;
        finding_evidence(finding, "The driver reported Xid %lld, %s. That points to %s.", (long long)number,
                         xids[i].meaning, xids[i].is_hardware ? "the hardware" : "the program, not the card");
    }
    if (is_hardware) {
        finding_advice(finding, "Run the job on another card, and show this one to whoever looks after the machine:");
        finding_command(finding, "nvidia-smi -q -d ECC,ROW_REMAPPER");
    }
    return is_hardware;
}
