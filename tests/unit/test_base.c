/* Pools, hashing, errors, text, numbers, options and quantiles. */
#include "support.h"

#include "base/number.h"
#include "base/options.h"
#include "base/quantile.h"
#include "base/text.h"

#include <stdalign.h>

typedef struct {
    dc_buffer *log;
    const char *name;
} release_logger;

static void log_release(void *memory)
{
    const release_logger *logger = memory;
    dc_buffer_append(logger->log, dc_str_from_cstr(logger->name));
}

static void add_release_logger(dc_pool *pool, dc_buffer *log, const char *name)
{
    *(release_logger *)dc_pool_alloc_resource(pool, sizeof(release_logger), log_release) =
        (release_logger){log, name};
}

static void test_pool_releases_in_reverse_order(void **state)
{
    fixture *f = *state;
    dc_buffer log = {.pool = f->pool};
    dc_pool *pool;
    void *result = dc_result_new(1, &pool);
    assert_int_equal((uintptr_t)result % alignof(max_align_t), 0);

    dc_index_list list = {0};
    add_release_logger(pool, &log, "a");
    assert_true(DC_PUSH(pool, list, 0));
    dc_pool *child_pool = dc_pool_new(pool), *early_freed_pool = dc_pool_new(pool);
    add_release_logger(pool, &log, "b");
    add_release_logger(child_pool, &log, "c");
    add_release_logger(early_freed_pool, &log, "d");
    /* Growing the list reallocates a block in the middle of the pool's list. */
    for (uint32_t i = 1; i < 1000; i++) {
        assert_true(DC_PUSH(pool, list, i));
        assert_int_equal(list.items[i / 2], i / 2);
    }
    dc_pool_free(early_freed_pool);
    decrest_free(result);
    assert_text(dc_buffer_get_str(&log), "dbca");
}

static void test_pool_rejects_size_overflow(void **state)
{
    fixture *f = *state;
    dc_index_list list = {0};
    assert_null(DC_NEW(f->pool, uint64_t, SIZE_MAX / 8 + 2));
    assert_false(DC_RESERVE(f->pool, list, SIZE_MAX / 4 + 2));
    assert_non_null(DC_NEW(f->pool, uint64_t, 0));
}

static void test_map_matches_reference_array(void **state)
{
    enum { KEY_COUNT = 300 };
    fixture *f = *state;
    while (next_seed(f, 20)) {
        dc_map map = {.pool = f->pool};
        uint32_t values[KEY_COUNT], count = 0;
        memset(values, 0xff, sizeof values);
        for (uint32_t step = 0; step < 1000; step++) {
            uint32_t i = dc_random_below(&f->random, KEY_COUNT);
            dc_str key = i ? dc_str_from_cstr(dc_format(f->pool, "%u", i)) : (dc_str){0};
            assert_int_equal(dc_map_get(&map, key), values[i]);
            count += values[i] == DC_NONE;
            values[i] = step;
            assert_true(dc_map_put(&map, key, step));
            assert_int_equal(map.count, count);
        }
    }
}

static void test_digest_depends_on_additions_but_not_on_chunks(void **state)
{
    fixture *f = *state;
    dc_digest single_digest = {0}, chunked_digest = {0}, chained_digest = {0}, file = {0};
    dc_digest_add(&single_digest, BYTES("abc"));
    dc_digest_add_chunks(&chunked_digest, (dc_str[]){BYTES("a"), {0}, BYTES("bc")}, 3);
    dc_digest_add(&chained_digest, BYTES(""));
    dc_digest_add(&chained_digest, BYTES("abc"));
    assert_ok(f,
              dc_digest_add_file(f->pool, &file, write_test_file(f, "f", BYTES("abc")), &f->err));
    assert_memory_equal(&single_digest, &chunked_digest, sizeof single_digest);
    assert_memory_equal(&single_digest, &file, sizeof single_digest);
    assert_memory_not_equal(&single_digest, &chained_digest, sizeof single_digest);
}

static void test_error_replaces_control_characters(void **state)
{
    fixture *f = *state;
    dc_error_set(&f->err, DECREST_IO, "a\nb\x1b[2J");
    dc_error_set(&f->err, DECREST_REFUSED, "context: %s", f->err.message);
    assert_string_equal(f->err.message, "context: a b [2J");
    assert_string_equal(decrest_status_name(f->err.status), "refused");
}

static void test_text_read_decodes_utf8_and_utf16(void **state)
{
    fixture *f = *state;
    const dc_str files[] = {BYTES("5\xc2\xb5"), BYTES("\xef\xbb\xbf\x35\xc2\xb5"),
                            BYTES("\xff\xfe\x35\0\xb5\0"), BYTES("\xfe\xff\0\x35\0\xb5")};
    dc_str text;
    for (size_t i = 0; i < DC_ARRAY_SIZE(files); i++) {
        assert_ok(f, dc_text_read(f->pool, write_test_file(f, "t", files[i]), 6, &text, &f->err));
        assert_text(text, "5\xc2\xb5");
    }
    assert_fails(f, dc_text_read(f->pool, "t", 5, &text, &f->err), DECREST_BAD_INPUT, "limit");
    write_test_file(f, "t", BYTES("\xff\xfe\x35\0\xb5"));
    assert_fails(f, dc_text_read(f->pool, "t", 6, &text, &f->err), DECREST_BAD_INPUT, "byte 4");
}

static void test_consume_line_accepts_lf_crlf_and_cr(void **state)
{
    fixture *f = *state;
    dc_string_list lines = {0};
    for (dc_str text = BYTES("a\nb\r\nc\r\rd\n\ne"); text.size;)
        assert_true(DC_PUSH(f->pool, lines, dc_str_copy(f->pool, dc_consume_line(&text))));
    assert_string_equal(dc_join_strings(f->pool, DC_STRINGS(lines), "|"), "a|b|c||d||e");
}

static void test_consume_integer_leaves_text_on_failure(void **state)
{
    (void)state;
    uint64_t value;
    dc_str text = BYTES("042fFg");
    assert_true(dc_consume_uint(&text, &value));
    assert_int_equal(value, 42);
    assert_true(dc_consume_hex(&text, &value));
    assert_int_equal(value, 0xff);
    assert_false(dc_consume_uint(&text, &value) || dc_consume_hex(&text, &value));
    assert_text(text, "g");
    text = BYTES("18446744073709551617");
    assert_false(dc_consume_uint(&text, &value) || dc_consume_hex(&text, &value));
    assert_int_equal(text.size, 20);
}

static void test_parse_double_round_trips_finite_values(void **state)
{
    fixture *f = *state;
    double value;
    assert_true(dc_parse_double((dc_str){"-1,5e29", 6}, &value));
    assert_near(value, -150, 0);
    static const char *const invalid_texts[] = {"", "1 ", "1.2.3", "3A", "nan", "inf", "1e999"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(invalid_texts); i++)
        assert_false(dc_parse_double(dc_str_from_cstr(invalid_texts[i]), &value));
    while (next_seed(f, 200)) {
        float expected_value = (float)(1e-3 / (dc_random_uniform(&f->random) - 0.5));
        assert_true(
            dc_parse_double(dc_str_from_cstr(dc_format_double(f->pool, expected_value)), &value));
        assert_near((float)value, expected_value, 0);
    }
}

static const char *get_flag_name(const char *field)
{
    return strcmp(field, "rate_hz") == 0 ? "--rate" : NULL;
}

static void test_option_namer_replaces_known_fields(void **state)
{
    (void)state;
    assert_string_equal(DC_OPTION(rate_hz), "options.rate_hz");
    decrest_set_option_namer(get_flag_name);
    const char *names[] = {DC_OPTION(rate_hz), DC_OPTION(gamma)};
    decrest_set_option_namer(NULL);
    assert_string_equal(names[0], "--rate");
    assert_string_equal(names[1], "options.gamma");
}

static void test_check_range_names_value_and_limits(void **state)
{
    fixture *f = *state;
    assert_ok(f, dc_check_range("x", 1, 1, 1, "", &f->err));
    assert_fails(f, dc_check_range("x", 0.5, 1, 200, "mV", &f->err), DECREST_BAD_ARGUMENT,
                 "x is 0.5 mV; expected 1 to 200 mV");
    assert_fails(f, dc_check_range("x", -4, 0, INFINITY, "%", &f->err), DECREST_BAD_ARGUMENT,
                 "x is -4%; expected at least 0%");
    assert_fails(f, dc_check_range("x", NAN, 0, 1, "", &f->err), DECREST_BAD_ARGUMENT,
                 "; expected 0 to 1");
}

static void test_quantile_methods_select_expected_ranks(void **state)
{
    (void)state;
    assert_int_equal(dc_get_quantile_index(4, 0.5, DC_QUANTILE_LOWER), 1);
    assert_int_equal(dc_get_quantile_index(4, 0.5, DC_QUANTILE_NEAREST), 2);
    assert_int_equal(dc_get_quantile_index(10, 0.95, DC_QUANTILE_LOWER), 8);
    assert_int_equal(dc_get_quantile_index(10, 0.95, DC_QUANTILE_INVERTED_CDF), 9);
    assert_int_equal(dc_get_quantile_index(10, 0, DC_QUANTILE_INVERTED_CDF), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_pool_releases_in_reverse_order),
        TEST(test_pool_rejects_size_overflow),
        TEST(test_map_matches_reference_array),
        TEST(test_digest_depends_on_additions_but_not_on_chunks),
        TEST(test_error_replaces_control_characters),
        TEST(test_text_read_decodes_utf8_and_utf16),
        TEST(test_consume_line_accepts_lf_crlf_and_cr),
        TEST(test_consume_integer_leaves_text_on_failure),
        TEST(test_parse_double_round_trips_finite_values),
        TEST(test_option_namer_replaces_known_fields),
        TEST(test_check_range_names_value_and_limits),
        TEST(test_quantile_methods_select_expected_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
