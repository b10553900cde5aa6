#include "tools/frameworks/pytorch/tables.h"

static const char label[] = "This kernel asserts that each label is at least 0 and below the number of classes. Check "
                            "the targets' range, and give a void label such as 255 or -1 as ignore_index.";
static const char embedding[] = "This kernel asserts that each index is inside the table. Check token and position ids "
                                "against the embedding's size, above all after adding tokens or for a long sequence.";
static const char position[] = "This kernel asserts that each index is inside its dimension. Check the index "
                               "tensor's smallest and largest values against the shape.";

const struct assertion pytorch_assertions[] = {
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
    {0},
};
