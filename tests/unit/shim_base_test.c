#include "common/api_rows.h"
#include "common/gpu_library.h"
#include "common/varint.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/base/settings.h"
#include "shim/device/declared.h"
#include "shim/record/function.h"
#include "shim/timing/mean.h"
#include "shim/timing/schedule.h"

#include <setjmp.h>

#include <cmocka.h>

static void mangled_names_declare_their_first_parameters(void **state) {
    static const char *const cases[][2] = {
        {"_ZN8fastnorm15rms_norm_kernelEP6__halfPKS0_S3_i", "pppn"},
        {"_ZL1kv", ""},
        {"_ZN4vllm4ropeIN3c104HalfELb1EEEvPKlPT_S6_S5_ii", "ppponn"},
        {"_Z4fillIPfLi4EEvT_St5arrayIS0_Lm2EES1_m", "popn"},
        {"_Z4eachIJiPfEEvS0_DpT_", "p"},
        {"_Z3runIZ4mainEUlvE_EvPfT_", ""},
        {"_Z3cutPf6__ha", "p"},
        {"_Z4deepPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPf", ""},
        {"_Z5wrongPfS9_i", "p"},
        {"triton_", ""},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct declared parameters[8];
        char sorts[9] = "";
        for (unsigned count = declared_parameters(cases[i][0], parameters, 8); count--;)
            sorts[count] = "onp"[parameters[count].sort];
        assert_string_equal(sorts, cases[i][1]);
    }
}

static void varints_round_trip_at_every_length(void **state) {
    (void)state;
    for (unsigned bits = 0; bits < 64; bits++)
        for (uint64_t value = (1ULL << bits) - 1, read; value <= 1ULL << bits; value++) {
            uint8_t bytes[2 * VARINT_MAX] = {0}, *top = bytes + sizeof bytes;
            const uint8_t *end = varint_put(bytes, value);
            assert_ptr_equal(varint_get(bytes, &read), end);
            assert_int_equal(read, value);
            assert_int_equal(end - bytes, value >> 56 ? 9 : value ? (64 - __builtin_clzll(value) + 6) / 7 : 1);
            if (value >> 56)
                continue;
            end = varint_put_downward(top, value);
            assert_ptr_equal(varint_get_downward(top, &read), end);
            assert_int_equal(read, value);
        }
}

static void formatting_is_cut_off_and_terminated(void **state) {
    (void)state;
    char buffer[40];
    struct text text = text_in(buffer, sizeof buffer);
    text_format(&text, "%ld %04x %.*s%c", INT64_MIN, 0xabU, 2, "xyz", '!');
    assert_string_equal(buffer, "-9223372036854775808 00ab xy!");
    text_format(&text, "%s", "more than there is room for");
    assert_string_equal(buffer, "-9223372036854775808 00ab xy!more than ");
}

static void globs(void **state) {
    (void)state;
    assert_true(globs_match("x, cu*Get*_v?", ',', span_of("cuCtxGetGetDevice_v2")));
    assert_true(globs_match("cu[!d]*", ',', span_of("cuInit")));
    assert_false(globs_match("cu[!d]*,cuda", ',', span_of("cudaFree")));
    assert_false(globs_match("*Free", ',', span_of("cudaFreeHost")));
}

static void sizes(void **state) {
    (void)state;
    uint64_t size;
    assert_true(size_parse("500M", &size) && size == 500ULL << 20);
    assert_true(size_parse("2GiB", &size) && size == 2ULL << 30);
    assert_true(size_parse("1.5gb", &size) && size == 3ULL << 29);
    assert_true(size_parse("500 MB", &size) && size == 500ULL << 20);
    assert_true(size_parse("0", &size) && size == 0);
    const char *const bad[] = {"", "G", "-1G", "2X", "2GG", "1.", "2 G B", "99999999999T", "99999999999999999999"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_false(size_parse(bad[i], &size));
}

static void map_grows_and_clears(void **state) {
    (void)state;
    struct map map = {0};
    for (uint64_t key = 1; key <= 5000; key++)
        map_put(&map, key << 12, key);
    for (uint64_t key = 1; key <= 5000; key++)
        assert_int_equal(map_get(&map, key << 12), key);
    assert_int_equal(map_get(&map, 7), 0);
    map_clear(&map);
    assert_int_equal(map_get(&map, 1 << 12), 0);
}

static void libraries_are_told_by_name(void **state) {
    (void)state;
    assert_int_equal(gpu_library_family("/a/libcudnn_ops.so.9"), FAMILY_CUDNN);
    assert_int_equal(gpu_library_family("libcublasLt-0a1b2c3d.so.11"), FAMILY_CUBLASLT);
    assert_true(gpu_library_is_known("libcufftw.so"));
    assert_false(gpu_library_is_known("libcups.so.2") || gpu_library_is_known("libcurl.so") ||
                 gpu_library_is_known("/libcuda.so/libc10_cuda.so"));
}

static void rows_are_chosen_by_version(void **state) {
    (void)state;
    struct signature old, new;
    assert_true(signature_parse(api_function(span_of("cudaStreamGetCaptureInfo"), 1100), &old));
    assert_true(signature_parse(api_function(span_of("cudaStreamGetCaptureInfo"), 1300), &new));
    assert_true(old.parameter_count == 3 && new.parameter_count == 7);
    assert_int_equal(api_function(span_of("cudnn_graph_version"), 900).length, 0);
    assert_true(span_is(api_lookup(span_of("cuMemcpyHtoD"), 12000, true), "cuMemcpyHtoD_v2_ptds"));
    assert_true(span_is(api_lookup(span_of("cuCtxCreate"), 12040, true), "cuCtxCreate_v3"));
}

/* Bisection finds every row, and every row fits what the trampoline forwards and a lane holds. */
static void every_row_can_be_recorded(void **state) {
    (void)state;
    static const struct library library = {.version = 1300};
    unsigned count = 0;
    for (struct span row = api_function_from(span_of("")); row.length; row = api_function_after(row), count++) {
        assert_int_not_equal(api_function(api_field(row, 0), 1300).length, 0);
        const struct function *function = function_create(row, &library, false, (struct watchers){0});
        assert_non_null(function);
        assert_in_range(function->stack_bytes, 0, FORWARDED_STACK_BYTES);
        assert_in_range(function->largest_event, 1, 24 << 10);
        assert_true(!(function->signature->traits & TRAIT_LAUNCH) || function->kernel_parameter != NO_PARAMETER);
    }
    assert_in_range(count, 2000, MAX_FUNCTIONS);
}

static void small_pairs_do_not_collide(void **state) {
    (void)state;
    static struct map seen;
    for (uint64_t pair = 0; pair < 10000; pair++) {
        uint64_t key = hash_mix(pair / 100, pair % 100);
        assert_int_equal(map_get(&seen, key), 0);
        map_put(&seen, key, 1);
    }
}

/* A job that wants a window at every moment, and one that never does. */
static void windows_keep_a_week_under_ten_million_records(void **state) {
    (void)state;
    for (enum window_reason reason = WINDOW_ROUTINE; reason <= WINDOW_CHANGE; reason++) {
        uint64_t records = 0, last_second = 0;
        for (uint64_t second = 0; second < 7 * 24 * 3600UL; second++)
            if (schedule_affordable(records, second * 1000000000) <= reason) {
                records += 4000;
                last_second = second;
            }
        assert_in_range(records, 4000000, 9300000);
        assert_true(last_second > 7 * 24 * 3600UL - 1500);
    }
}

static void add_batch(struct mean *mean, float ns, int count) {
    while (count--)
        mean_add(mean, ns);
    mean_end_batch(mean);
}

static void a_mean_leaves_out_a_stall_and_follows_a_change(void **state) {
    (void)state;
    struct mean mean = {0};
    add_batch(&mean, 100, 50);
    mean_add(&mean, 1e9F);
    add_batch(&mean, 100, 10);
    assert_int_equal(mean.ns, 100);
    add_batch(&mean, 200, 10);
    assert_int_equal(mean.ns, 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mangled_names_declare_their_first_parameters),
        cmocka_unit_test(varints_round_trip_at_every_length),
        cmocka_unit_test(formatting_is_cut_off_and_terminated),
        cmocka_unit_test(globs),
        cmocka_unit_test(sizes),
        cmocka_unit_test(map_grows_and_clears),
        cmocka_unit_test(small_pairs_do_not_collide),
        cmocka_unit_test(windows_keep_a_week_under_ten_million_records),
        cmocka_unit_test(a_mean_leaves_out_a_stall_and_follows_a_change),
        cmocka_unit_test(libraries_are_told_by_name),
        cmocka_unit_test(rows_are_chosen_by_version),
        cmocka_unit_test(every_row_can_be_recorded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
