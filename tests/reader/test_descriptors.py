"""Random descriptors on the real libraries: what `calls` decodes equals what their own getters say."""

import json

import pytest
from harness import real_stack

HELPERS = r"""
#define CHECK(call) do { int status = (call); if (status) { printf("%s: %d\n", #call, status); exit(1); } } while (0)
#define LIST(name, items, count) do { printf("\"%s\": [", name); \
    for (int i_ = 0; i_ < (count); i_++) printf("%s%lld", i_ ? ", " : "", (long long)(items)[i_]); \
    printf("], "); } while (0)
static int pick(int low, int high) { return low + rand() % (high - low + 1); }
"""

LEGACY = r"""
static const char *const types[] = {"CUDNN_DATA_FLOAT", "CUDNN_DATA_DOUBLE", "CUDNN_DATA_HALF"};
static void tensor(cudnnTensorDescriptor_t t) {
    int rank = pick(4, 5), type = pick(0, 2), format = pick(0, 1), d[8], s[8], step = 1;
    cudnnDataType_t got;
    for (int i = rank; i-- > 0; step *= d[i] + pick(0, 2)) { d[i] = pick(1, 12); s[i] = step; }
    switch (pick(0, 4)) {
    case 0: CHECK(cudnnSetTensor4dDescriptor(t, format, type, d[0], d[1], d[2], d[3])); break;
    case 1: CHECK(cudnnSetTensor4dDescriptorEx(t, type, d[0], d[1], d[2], d[3], s[0], s[1], s[2], s[3])); break;
    case 2: CHECK(cudnnSetTensorNdDescriptor(t, type, rank, d, s)); break;
    case 3: CHECK(cudnnSetTensorNdDescriptorEx(t, format, type, rank, d)); break;
    default: {
        cudnnTensorDescriptor_t x;
        CHECK(cudnnCreateTensorDescriptor(&x));
        CHECK(cudnnSetTensorNdDescriptorEx(x, CUDNN_TENSOR_NCHW, type, rank, d));
        CHECK(cudnnDeriveBNTensorDescriptor(t, x, CUDNN_BATCHNORM_SPATIAL));
        CHECK(cudnnDestroyTensorDescriptor(x));
    } }
    if (!cudnnSetTensor4dDescriptor(t, 0, 0, -1, 1, 1, 1)) exit(2);
    CHECK(cudnnGetTensorNdDescriptor(t, 8, &got, &rank, d, s));
    printf("{"); LIST("dims", d, rank); LIST("strides", s, rank); printf("\"dataType\": \"%s\"}\n", types[got]);
}
static void filter(cudnnFilterDescriptor_t f) {
    int rank = pick(4, 5), d[8];
    cudnnDataType_t type; cudnnTensorFormat_t format;
    for (int i = 0; i < rank; i++) d[i] = pick(1, 9);
    if (pick(0, 1)) CHECK(cudnnSetFilter4dDescriptor(f, pick(0, 2), pick(0, 1), d[0], d[1], d[2], d[3]));
    else CHECK(cudnnSetFilterNdDescriptor(f, pick(0, 2), pick(0, 1), rank, d));
    CHECK(cudnnGetFilterNdDescriptor(f, 8, &type, &format, &rank, d));
    printf("{"); LIST("dims", d, rank);
    printf("\"dataType\": \"%s\", \"format\": \"CUDNN_TENSOR_%s\"}\n", types[type], format ? "NHWC" : "NCHW");
}
static void convolution(cudnnConvolutionDescriptor_t c) {
    int rank = pick(2, 3), p[6], s[6], d[6], groups;
    cudnnConvolutionMode_t mode; cudnnDataType_t type;
    for (int i = 0; i < rank; i++) { p[i] = pick(0, 3); s[i] = pick(1, 3); d[i] = pick(1, 3); }
    if (pick(0, 1)) CHECK(cudnnSetConvolutionGroupCount(c, pick(1, 8)));
    if (pick(0, 1)) CHECK(cudnnSetConvolution2dDescriptor(c, p[0], p[1], s[0], s[1], d[0], d[1], 1, pick(0, 2)));
    else CHECK(cudnnSetConvolutionNdDescriptor(c, rank, p, s, d, 1, pick(0, 2)));
    CHECK(cudnnGetConvolutionGroupCount(c, &groups));
    CHECK(cudnnGetConvolutionNdDescriptor(c, 6, &rank, p, s, d, &mode, &type));
    printf("{"); LIST("padding", p, rank); LIST("stride", s, rank); LIST("dilation", d, rank);
    printf("\"groups\": %d, \"computeType\": \"%s\"}\n", groups, types[type]);
}
int main() {
    srand(1);
    for (int round = 0; round < 40; round++) {
        cudnnTensorDescriptor_t t; cudnnFilterDescriptor_t f; cudnnConvolutionDescriptor_t c;
        cudnnCreateTensorDescriptor(&t); cudnnCreateFilterDescriptor(&f); cudnnCreateConvolutionDescriptor(&c);
        for (int i = 0; i < 5; i++) { tensor(t); filter(f); convolution(c); }
        cudnnDestroyTensorDescriptor(t); cudnnDestroyFilterDescriptor(f); cudnnDestroyConvolutionDescriptor(c);
    }
}"""

BACKEND = r"""
#define SET(d, name, type, n, p) CHECK(cudnnBackendSetAttribute(d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, n, p))
static cudnnBackendDescriptor_t tensor(int64_t id, int64_t *d) {
    cudnnBackendDescriptor_t t;
    int64_t s[4] = {d[1] * d[2] * d[3], 1, d[1] * d[3], d[1]}, alignment = 16, got[8], count;
    cudnnDataType_t type = CUDNN_DATA_HALF;
    CHECK(cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &t));
    SET(t, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type); SET(t, TENSOR_DIMENSIONS, INT64, 4, d);
    SET(t, TENSOR_STRIDES, INT64, 4, s); SET(t, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(t, TENSOR_BYTE_ALIGNMENT, INT64, 1, &alignment);
    CHECK(cudnnBackendFinalize(t));
    printf("{");
    CHECK(cudnnBackendGetAttribute(t, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 8, &count, got));
    LIST("dims", got, count);
    CHECK(cudnnBackendGetAttribute(t, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 8, &count, got));
    LIST("strides", got, count);
    printf("\"dataType\": \"CUDNN_DATA_HALF\"}\n");
    return t;
}
int main() {
    srand(2);
    for (int round = 0; round < 50; round++) {
        cudnnBackendDescriptor_t op;
        CHECK(cudnnBackendCreateDescriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, &op));
        for (int attribute = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, i = 0; i < 3; i++) {
            cudnnBackendDescriptor_t t = tensor(i + 1, (int64_t[]){pick(1, 9), pick(2, 64), pick(2, 30), pick(2, 30)});
            CHECK(cudnnBackendSetAttribute(op, attribute + i, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &t));
            CHECK(cudnnBackendDestroyDescriptor(t));
        }
        CHECK(cudnnBackendDestroyDescriptor(op));
    }
}"""

LAYOUTS = r"""
#define SET(name, type, value) if (pick(0, 1)) \
    CHECK(cublasLtMatrixLayoutSetAttribute(l, CUBLASLT_MATRIX_LAYOUT_##name, &(type){value}, sizeof(type)))
#define GET(name, type) ({ type v; size_t n; \
    CHECK(cublasLtMatrixLayoutGetAttribute(l, CUBLASLT_MATRIX_LAYOUT_##name, &v, sizeof v, &n)); (long long)v; })
int main() {
    srand(3);
    for (int round = 0; round < 200; round++) {
        cublasLtMatrixLayoutOpaque_t storage; cublasLtMatrixLayout_t l = &storage;
        if (pick(0, 1)) CHECK(cublasLtMatrixLayoutInit(l, CUDA_R_16F, pick(1, 99), pick(1, 99), pick(99, 200)));
        else CHECK(cublasLtMatrixLayoutCreate(&l, CUDA_R_32F, pick(1, 99), pick(1, 99), pick(99, 200)));
        SET(ROWS, uint64_t, pick(1, 99)); SET(COLS, uint64_t, pick(1, 99));
        SET(LD, int64_t, pick(99, 999)); SET(BATCH_COUNT, int32_t, pick(1, 9));
        printf("{\"rows\": %lld, \"cols\": %lld, \"ld\": %lld, \"batch\": %lld}\n",
               GET(ROWS, uint64_t), GET(COLS, uint64_t), GET(LD, int64_t), GET(BATCH_COUNT, int32_t));
        if (l != &storage) cublasLtMatrixLayoutDestroy(l);
    }
}"""


def getters_say(work, stack, library, source):
    work.compile("app", f"#include <{library}.h>\n{HELPERS}{source}", *real_stack(stack, library))
    return [json.loads(line) for line in work.run_both_ways().stdout.splitlines()]


def assert_same(decoded, expected):
    assert len(decoded) == len(expected) > 100
    for ours, theirs in zip(decoded, expected, strict=True):
        assert {key: ours[key] for key in theirs} == theirs


def first_arguments(work, functions):
    return [next(iter(call["args"].values())) for call in work.json("calls", "--depth", 0, "-f", functions)]


@pytest.mark.parametrize("stack", ["cuda11", "cuda12"], ids=["cudnn8", "cudnn9"])
def test_legacy_descriptors(work, stack):
    expected = getters_say(work, stack, "cudnn", LEGACY)
    assert_same(first_arguments(work, "cudnnGet*NdDescriptor"), expected)


@pytest.mark.parametrize("stack", ["cuda11", "cuda12"], ids=["cudnn8", "cudnn9"])
def test_backend_tensors_outlive_their_destruction(work, stack):
    expected = getters_say(work, stack, "cudnn", BACKEND)
    operations = first_arguments(work, "cudnnBackendDestroyDescriptor")[3::4]
    tensors = [op[f"CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_{name}"] for op in operations for name in "WXY"]
    assert_same(tensors, expected)
    assert len({tensor["handle"] for tensor in tensors}) < len(tensors), "addresses were reused"


@pytest.mark.parametrize("stack", ["cuda11", "cuda12", "cuda13"])
def test_matrix_layouts(work, stack):
    expected = getters_say(work, stack, "cublasLt", LAYOUTS)
    assert_same(first_arguments(work, "cublasLtMatrixLayoutGetAttribute")[::4], expected)
