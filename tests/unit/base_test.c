#include "tools/base/distribution.h"
#include "tools/base/map.h"
#include "tools/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void map_agrees_with_an_array(void **state) {
    (void)state;
    enum {
        KEYS = 500
    };
    static char values[KEYS];
    void *expected[KEYS] = {0};
    struct map map = {0};
    uint32_t random = 1;
    for (int step = 0; step < 100000; step++) {
        random = random * 1664525 + 1013904223;
        uint64_t key = (random >> 8) % KEYS;
        bool removes = random >> 31;
        assert_ptr_equal(removes ? map_remove(&map, key << 12) : map_put(&map, key << 12, &values[key]), expected[key]);
        expected[key] = removes ? NULL : &values[key];
    }
    for (uint64_t key = 0; key < KEYS; key++)
        assert_ptr_equal(map_get(&map, key << 12), expected[key]);
    map_free(&map, NULL);
}

static void percentiles_are_close(void **state) {
    (void)state;
    struct distribution distribution = {0};
    assert_int_equal(distribution_percentile(&distribution, 50), -1);
    for (uint64_t i = 0; i < 10000; i++)
        distribution_add(&distribution, (i * 7919 % 10000 + 1) * 1000);
    assert_in_range(distribution_percentile(&distribution, 50), 4920000, 5080000);
    assert_in_range(distribution_percentile(&distribution, 99), 9740000, 10000000);
    assert_int_equal(distribution_percentile(&distribution, 0), 1000);
    assert_int_equal(distribution_percentile(&distribution, 100), 10000000);
    distribution_free(&distribution);
}

static void merging_equals_adding(void **state) {
    (void)state;
    struct distribution whole = {0}, parts[3] = {{0}}, merged = {0};
    for (uint64_t i = 0; i < 3000; i++) {
        distribution_add(&whole, i * i + 7);
        distribution_add(&parts[(i / 1000 + 2) % 3], i * i + 7);
    }
    distribution_add_sum(&whole, 5, 500, 100);
    distribution_add_sum(&merged, 5, 500, 100);
    for (int i = 0; i < 3; i++) {
        distribution_merge(&merged, &parts[i]);
        distribution_free(&parts[i]);
    }
    distribution_merge(&merged, &parts[0]);
    assert_int_equal(merged.count, whole.count);
    assert_int_equal(merged.total, whole.total);
    for (unsigned percent = 0; percent <= 100; percent++)
        assert_int_equal(distribution_percentile(&merged, percent), distribution_percentile(&whole, percent));
    distribution_free(&whole);
    distribution_free(&merged);
}

static void escaping_keeps_only_harmless_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"3×3 µs", "3×3 µs"},
        {"\033[2J\n", "\\x1b[2J\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* a control in two bytes */
        {"\xc0\xaf", "\\xc0\\xaf"},          /* an overlong slash */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"a\xe2\x82", "a\\xe2\\x82"},        /* cut short */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct text text = {0};
        text_add_escaped(&text, span_of(cases[i][0]));
        assert_string_equal(text_string(&text), cases[i][1]);
        text_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(percentiles_are_close),
        cmocka_unit_test(merging_equals_adding),
        cmocka_unit_test(escaping_keeps_only_harmless_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
