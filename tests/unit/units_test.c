#include "tools/render/units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void numbers_have_three_digits_and_a_unit(void **state) {
    (void)state;
    assert_string_equal(unit_count(1002003).text, "1,002,003");
    assert_string_equal(unit_bytes(0).text, "0 B");
    assert_string_equal(unit_bytes(1288490189).text, "1.20 GiB");
    assert_string_equal(unit_duration(999999).text, "1.00 ms");
    assert_string_equal(unit_duration(12345).text, "12.3 µs");
    assert_string_equal(unit_duration(10800000000000).text, "3.00 h");
    assert_string_equal(unit_share(41, 100).text, "41%");
    assert_string_equal(unit_time(-1500000).text, "-0.001500");
}

static void what_is_unknown_is_not_zero(void **state) {
    (void)state;
    assert_string_equal(unit_bytes(-1).text, "unknown");
    assert_string_equal(unit_duration(-1).text, "unknown");
    assert_string_equal(unit_share(1, 0).text, "unknown");
}

static void durations_are_parsed(void **state) {
    (void)state;
    int64_t ns = 0;
    assert_true(duration_parse("1.5ms", &ns));
    assert_int_equal(ns, 1500000);
    assert_true(duration_parse("2", &ns));
    assert_int_equal(ns, 2000000000);
    assert_false(duration_parse("ms", &ns));
    assert_false(duration_parse("-1s", &ns));
    assert_false(duration_parse("1e30s", &ns));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_have_three_digits_and_a_unit),
        cmocka_unit_test(what_is_unknown_is_not_zero),
        cmocka_unit_test(durations_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
