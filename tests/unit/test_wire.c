/* Encoding and decoding the protobuf wire format. */
#include "support.h"

static void test_encoding_matches_protobuf(void **state)
{
    fixture *f = *state;
    dc_buffer out = {.pool = f->pool};
    dc_wire_put_integer(&out, 1, 150);
    dc_wire_put_bytes(&out, 16, BYTES("hi"));
    dc_wire_put_integer(&out, 1, 7);
    assert_text(dc_buffer_get_str(&out), "\x08\x96\x01\x82\x01\x02hi\x08\x07");
    assert_int_equal(dc_wire_get_field(dc_buffer_get_str(&out), 1).integer, 7);
}

static void test_fields_round_trip_unless_truncated(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 500)) {
        uint32_t number = 1 + (dc_random_below(&f->random, (1u << 29) - 1) >> f->seed % 29);
        uint64_t integer = dc_random_next(&f->random) >> f->seed % 64;
        dc_str payload = dc_str_from_cstr(dc_format(f->pool, "%*s", (int)(integer % 300), ""));
        bool is_bytes = f->seed % 3 == 0;
        dc_buffer out = {.pool = f->pool};
        if (is_bytes)
            dc_wire_put_bytes(&out, number, payload);
        else
            dc_wire_put_integer(&out, number, integer);

        dc_field field;
        dc_str encoded = dc_buffer_get_str(&out), remaining = encoded;
        assert_true(dc_wire_next_field(&remaining, &field));
        assert_int_equal(remaining.size, 0);
        assert_int_equal(field.number, number);
        assert_int_equal(field.is_bytes, is_bytes);
        if (is_bytes)
            assert_bytes(field.payload, payload);
        else
            assert_int_equal(field.integer, integer);
        assert_bytes(field.raw, encoded);
        for (size_t size = 0; size < encoded.size; size++) {
            /* A copy of exactly `size` bytes, so that a sanitizer detects an out-of-bounds read. */
            remaining = (dc_str){dc_pool_copy(f->pool, encoded.data, size, 1), size};
            assert_false(dc_wire_next_field(&remaining, &field));
            assert_int_equal(remaining.size, size);
        }
    }
}

static void test_next_field_rejects_malformed_input(void **state)
{
    (void)state;
    dc_str cases[] = {
        BYTES("\x00\x00"),                                         /* field 0 */
        BYTES("\x0b\x0c"),                                         /* a group */
        BYTES("\x88\x80\x80\x80\x10\x00"),                         /* a tag over 32 bits */
        BYTES("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),     /* a length that overflows */
        BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00"), /* an 11-byte varint */
    };
    dc_field field;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_false(dc_wire_next_field(&cases[i], &field));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_encoding_matches_protobuf),
        TEST(test_fields_round_trip_unless_truncated),
        TEST(test_next_field_rejects_malformed_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
