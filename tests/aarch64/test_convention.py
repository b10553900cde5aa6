"""What aarch64 passes in ways of its own."""

from stand_ins import runtime

TYPES = """typedef struct { double a, b, c, d; } four; typedef struct { long double a, b, c, d; } wide;
    typedef struct { long words[9]; } large;
    four cudaFree(four, four, four); wide cudaFreeHost(wide); large cudaFreeArray(long, large);"""


def test_float_aggregates_and_large_results(work):
    source = """four cudaFree(four x, four y, four on_stack) { return (four){x.a, y.d, on_stack.b, x.c + y.a}; }
        wide cudaFreeHost(wide x) { return (wide){x.d / 3, x.c, x.b, x.a / 7}; }
        large cudaFreeArray(long add, large x) { x.words[8] += add; return x; }"""
    main = """int main() {
        four f = cudaFree((four){1, 2, 3, 4}, (four){5, 6, 7, 8}, (four){9, 10, 11, 12});
        wide w = cudaFreeHost((wide){7, 2, 3, 1});
        printf("%g %g %g %g %.25Lf %Lg %Lg %Lg %ld", f.a, f.b, f.c, f.d, w.a, w.b, w.c, w.d,
               cudaFreeArray(5, (large){.words[8] = 37}).words[8]); }"""
    work.compile("app", TYPES + main, *runtime(work, TYPES + source))
    assert work.run_both_ways().stdout == f"1 8 10 8 0.{'3' * 25} 3 2 1 42"
    assert [call["function"] for call in work.json("calls")] == ["cudaFree", "cudaFreeHost", "cudaFreeArray"]
