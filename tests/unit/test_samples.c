/* Float16 conversion, .npy files and sample inputs. */
#include "support.h"

#include "onnx/samples.h"

#include <math.h>

#define VALUES(type, ...) ((dc_str){(char *)(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})})

static uint16_t encode_float16(double value)
{
    uint16_t bits;
    dc_element_store(DC_FLOAT16, &bits, 0, value);
    return bits;
}

static void test_float16_round_trips_and_rounds_to_even(void **state)
{
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        uint16_t pair[] = {(uint16_t)bits, (uint16_t)(bits + 1)};
        double value = dc_element_load(DC_FLOAT16, pair, 0);
        assert_int_equal(encode_float16(value),
                         (bits & 0x7fff) > 0x7c00 ? (bits & 0x8000) | 0x7e00 : bits);
        if ((bits & 0x7fff) >= 0x7bff)
            continue;
        double midpoint = (value + dc_element_load(DC_FLOAT16, pair, 1)) / 2;
        assert_int_equal(encode_float16(midpoint), bits + bits % 2);
        assert_int_equal(encode_float16(nextafter(midpoint, 0)), bits);
    }
    assert_int_equal(encode_float16(-1), 0xbc00);
    assert_int_equal(encode_float16(65519), 0x7bff);
    assert_int_equal(encode_float16(1e9), 0x7c00);
}

static dc_str encode_npy(fixture *f, const char *descr, const char *shape, dc_str values)
{
    dc_buffer file = {.pool = f->pool};
    dc_str header = dc_str_from_cstr(dc_format(
        f->pool, "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n", descr, shape));
    dc_buffer_append(&file, BYTES("\x93NUMPY\1\0"));
    dc_buffer_append(&file, VALUES(uint16_t, (uint16_t)header.size));
    dc_buffer_append(&file, header);
    dc_buffer_append(&file, values);
    return dc_buffer_get_str(&file);
}

static decrest_status try_open_npy(fixture *f, dc_str bytes)
{
    dc_npy_array array;
    return dc_npy_open(f->pool, write_test_file(f, "a.npy", bytes), &array, &f->err);
}

static void test_npy_open_rejects_invalid_files(void **state)
{
    fixture *f = *state;
    dc_str values = VALUES(float, 1, 2), file = encode_npy(f, "<f4", "2,", values);
    for (size_t size = 0; size < file.size; size++)
        assert_fails(f, try_open_npy(f, (dc_str){file.data, size}), DECREST_BAD_INPUT, "a.npy: ");
    static const struct {
        const char *descr, *shape, *expected_message;
    } cases[] = {
        {">f4", "2,", "little-endian"},
        {"<c8", "1,", "little-endian"},
        {"|O", "1,", "little-endian"},
        {"<f4", "-2,", "not a .npy"},
        {"<f4", "1,1,1,1,1,1,1,1,1", "rank 8"},
        {"<f4", "4294967296, 4294967296", "truncated: it has 2 of"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, try_open_npy(f, encode_npy(f, cases[i].descr, cases[i].shape, values)),
                     DECREST_BAD_INPUT, cases[i].expected_message);
    /* Format version 2, which has a four-byte header length. */
    file = BYTES("\x93NUMPY\2\0\x35\0\0\0{'descr': '|u1', 'fortran_order': True, 'shape': ()}\n0");
    assert_fails(f, try_open_npy(f, file), DECREST_BAD_INPUT, "C order");
}

static decrest_status try_open_samples(fixture *f, const char *type, dc_str array,
                                       dc_samples *samples)
{
    const dc_model *model = open_model(f, dc_format(f->pool, "input x %s", type));
    return dc_samples_open(f->pool, model, STRINGS(write_test_file(f, "x.npy", array)), samples,
                           &f->err);
}

static dc_str get_sample(fixture *f, const dc_samples *samples, size_t input_index,
                         size_t sample_index)
{
    const dc_type *type = &samples->inputs.items[input_index].type;
    size_t size = dc_type_count_bytes(type);
    char *data = DC_NEW(f->pool, char, size);
    dc_samples_fill(samples, input_index, sample_index, data);
    return (dc_str){data, size};
}

static void test_samples_stack_along_first_axis(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *type, *shape;
        size_t count;
    } cases[] = {
        {"uint8[1,2]", "1, 2", 1}, {"uint8[1,2]", "2,", 1},      {"uint8[1,2]", "3, 2", 3},
        {"uint8[2,2]", "4, 2", 2}, {"uint8[1,2]", "3, 1, 2", 3}, {"uint8[]", "3,", 3},
        {"uint8[]", "", 1},        {"uint8[1,2]", "2, 1", 0},    {"uint8[2,2]", "3, 2", 0},
        {"uint8[1,2]", "0, 2", 0}, {"uint8[1,2]", "2, 2, 2", 0}, {"uint8[2]", "1, 1, 2", 0},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        dc_samples samples;
        dc_str values = BYTES("abcdefgh");
        decrest_status status = try_open_samples(
            f, cases[i].type, encode_npy(f, "|u1", cases[i].shape, values), &samples);
        assert_fails(f, status, cases[i].count ? DECREST_OK : DECREST_BAD_INPUT, cases[i].type);
        assert_int_equal(samples.count, cases[i].count);
        for (size_t s = 0; s < samples.count; s++) {
            dc_str sample = get_sample(f, &samples, 0, s);
            assert_memory_equal(sample.data, values.data + s * sample.size, sample.size);
        }
    }
}

static void test_samples_convert_only_without_overflow(void **state)
{
    fixture *f = *state;
    dc_samples samples;
    dc_str floats = encode_npy(f, "<f8", "2,", VALUES(double, 1e6, -0.5));
    dc_str integers = encode_npy(f, "<i8", "2,", VALUES(int64_t, 128, -1));
    assert_ok(f, try_open_samples(f, "float32[1]", floats, &samples));
    assert_bytes(get_sample(f, &samples, 0, 1), VALUES(float, -0.5f));
    assert_ok(f, try_open_samples(f, "int16[2]", integers, &samples));
    assert_bytes(get_sample(f, &samples, 0, 0), VALUES(int16_t, 128, -1));

    assert_fails(f, try_open_samples(f, "int32[1]", floats, &samples), DECREST_BAD_INPUT,
                 "float64[2]");
    assert_fails(f, try_open_samples(f, "float16[1]", floats, &samples), DECREST_BAD_INPUT,
                 "float64[2]");
    static const char *const incompatible_types[] = {"int8[1]", "uint32[1]", "bool[1]",
                                                     "float32[1]"};
    for (size_t i = 0; i < DC_ARRAY_SIZE(incompatible_types); i++)
        assert_fails(f, try_open_samples(f, incompatible_types[i], integers, &samples),
                     DECREST_BAD_INPUT, incompatible_types[i]);
}

static void test_each_input_requires_one_file(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_model(f, "input a uint8[1]; input ab uint8[1]");
    write_test_file(f, "p", encode_npy(f, "|u1", "1,", BYTES("p")));
    write_test_file(f, "q", encode_npy(f, "|u1", "1,", BYTES("q")));
    write_test_file(f, "two", encode_npy(f, "|u1", "2,", BYTES("12")));
    dc_samples samples;
    assert_ok(f, dc_samples_open(f->pool, model, STRINGS("ab=p", "q"), &samples, &f->err));
    assert_text(get_sample(f, &samples, 0, 0), "q");
    assert_text(get_sample(f, &samples, 1, 0), "p");
    assert_fails(f, dc_samples_open(f->pool, model, STRINGS("p"), &samples, &f->err),
                 DECREST_BAD_ARGUMENT, "add \"ab=FILE.npy\" to options.inputs");
    assert_fails(f, dc_samples_open(f->pool, model, STRINGS("p", "a=q"), &samples, &f->err),
                 DECREST_BAD_ARGUMENT, "q: no input");
    assert_fails(f, dc_samples_open(f->pool, model, STRINGS("p", "two"), &samples, &f->err),
                 DECREST_BAD_INPUT, "has 2 samples");
}

static void test_random_samples_are_seeded_by_input_name(void **state)
{
    fixture *f = *state;
    dc_samples samples, reordered_samples;
    const dc_model *model = open_model(f, "input a float32[9]; input b float32[9]");
    assert_ok(f, dc_samples_open(f->pool, model, (decrest_strings){0}, &samples, &f->err));
    model = open_model(f, "input b float32[9]; input a float32[9]");
    assert_ok(f,
              dc_samples_open(f->pool, model, (decrest_strings){0}, &reordered_samples, &f->err));
    assert_bytes(get_sample(f, &samples, 0, 0), get_sample(f, &reordered_samples, 1, 0));
    assert_false(dc_str_equal(get_sample(f, &samples, 0, 0), get_sample(f, &samples, 1, 0)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_float16_round_trips_and_rounds_to_even),
        TEST(test_npy_open_rejects_invalid_files),
        TEST(test_samples_stack_along_first_axis),
        TEST(test_samples_convert_only_without_overflow),
        TEST(test_each_input_requires_one_file),
        TEST(test_random_samples_are_seeded_by_input_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
