"""The FLOPs of attention under the masks that cuDNN's frontend spells out."""

import pytest

LIBRARY = """int cudnnBackendCreateDescriptor(int type, void **made) { *made = malloc(8); return 0; }
int cudnnBackendSetAttribute() { return 0; }
int cudnnBackendExecute() { return 0; }"""

# Attributes and types go by their numbers in cudnn_graph.h.
PROGRAM = """
enum { ADD = 0, EXP = 13, SUB = 9, CMP_GT = 302, CMP_GE = 303, CMP_LT = 304, GEN_INDEX = 501 };
static void *nodes[99]; static int64_t count, ids;
static void *make(int type) { void *made; cudnnBackendCreateDescriptor(type, &made); return made; }
static void set(void *on, int name, int type, int64_t n, void *p) { cudnnBackendSetAttribute(on, name, type, n, p); }
static void *give(void *on, int name, void *child) { set(on, name, 15, 1, &child); return on; }
static void *tensor(int64_t rows, int64_t columns, _Bool is_virtual) {
    void *t = make(17); ids++;
    set(t, 902, 3, 4, (int64_t[]){2, 4, rows, columns}); set(t, 906, 3, 1, &ids); set(t, 907, 2, 1, &is_virtual);
    return t;
}
static void *pointwise(int mode, void *x, void *b) {
    void *how = make(0), *y = tensor(QUERIES, KEYS, 1), *node = nodes[count++] = make(13);
    set(how, 0, 14, 1, &mode); give(give(give(node, 750, how), 751, x), 753, y);
    if (b) give(node, 752, b);
    return y;
}
static void *product(void *a, void *b, void *c) {
    nodes[count++] = give(give(give(make(19), 1520, a), 1521, b), 1522, c);
    return c;
}
static void *graph(void) { void *g = make(15); set(g, 801, 15, count, nodes); count = 0; return g; }
static void *number(void) { void *t = tensor(1, 1, 0); set(t, 908, 2, 1, &(_Bool){1}); return t; }
static void *band(void) { return nodes[count++] = make(44); }
#define INDEX pointwise(GEN_INDEX, s, 0)
int main() {
    void *q = tensor(QUERIES, 64, 0), *v = tensor(KEYS, 64, 0), *s = tensor(QUERIES, KEYS, 1);
    MASK;
    if (FUSED) {
        void *node = give(give(give(make(41), 2800, q), 2801, tensor(KEYS, 64, 0)), 2802, v);
        if (count) give(node, 2811, graph());
        nodes[count++] = node;
    } else {
        product(pointwise(EXP, product(q, tensor(64, KEYS, 0), s), 0), v, tensor(QUERIES, 64, 0));
    }
    return cudnnBackendExecute(0, give(make(5), 401, give(make(3), 300, give(make(2), 1300, graph()))), make(16));
}"""
CAUSAL = "pointwise(CMP_GE, INDEX, INDEX)"
BOTTOM_RIGHT = "pointwise(CMP_GE, pointwise(SUB, pointwise(ADD, INDEX, number()), number()), INDEX)"


@pytest.mark.parametrize("is_fused", [0, 1])
@pytest.mark.parametrize(
    ("mask", "keys", "name", "scores"),
    [
        ("", 128, None, 128 * 128),
        ("pointwise(CMP_LT, INDEX, number())", 128, None, 128 * 128),
        ("pointwise(CMP_LT, INDEX, tensor(1, 1, 0))", 128, "padded", None),
        (CAUSAL, 128, "causal", 128 * 64),
        (CAUSAL, 256, "causal", 128 * 64),
        (CAUSAL, 64, "causal", 64 * 32 + 64 * 64),
        (BOTTOM_RIGHT, 256, "causal_bottom_right", 128 * 64 + 128 * 128),
        (f"{CAUSAL}; pointwise(CMP_GT, pointwise(ADD, INDEX, number()), INDEX)", 128, "band", None),
        ("band()", 128, "causal", 128 * 64),
        ("give(band(), 3003, number())", 128, "band", None),
    ],
)
def test_only_the_scores_that_are_computed_count(work, is_fused, mask, keys, name, scores):
    work.library("lib/libcudnn.so.9", LIBRARY)
    sizes = f"#define QUERIES 128\n#define KEYS {keys}\n#define FUSED {is_fused}\n#define MASK {mask}\n"
    work.compile("app", sizes + PROGRAM, "lib/libcudnn.so.9", "-Wl,-rpath,$ORIGIN/lib")
    assert work.run().returncode == 0
    (op,) = work.json("ops")
    assert (op["op"], op.get("mask"), op["flops"]) == ("attention_fwd", name, scores and 2 * 2 * 4 * scores * 2 * 64)
