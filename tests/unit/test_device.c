/* Parsing, inheritance and serialization of device descriptions: `key = value` files with an NPU's
 * timing, current and power supply constants (device/device.h). An SoC is identified by QNN's
 * `soc_model` number: 57 is sm8650, 60 sc8380xp, 69 sm8750 and 88 sc8480xp. */
#include "support.h"

#include "device/device.h"

#include <math.h>

static decrest_status try_read_device(fixture *f, dc_str text, dc_device *device)
{
    return dc_device_read(f->pool, write_test_file(f, "my.device", text), device, &f->err);
}

static dc_str serialize_device(fixture *f, const dc_device *device)
{
    dc_str text = {0};
    assert_ok(f, dc_device_serialize(f->pool, device, &text, &f->err));
    return text;
}

static dc_device select_device(fixture *f, const char *text, uint32_t soc)
{
    dc_device device;
    const char *path = text ? write_test_file(f, "my.device", dc_str_from_cstr(text)) : NULL;
    assert_ok(f, dc_device_select(f->pool, path, soc, &device, &f->err));
    return device;
}

static void test_built_in_rates_are_within_physical_bounds(void **state)
{
    static const struct {
        uint32_t soc;
        double int8_ops_per_s, bus_bytes_per_s;
    } limits[] = {
        {.soc = 57, .int8_ops_per_s = 45e12, .bus_bytes_per_s = 76.8e9},
        {.soc = 69, .int8_ops_per_s = 65.2e12, .bus_bytes_per_s = 84.8e9},
        {.soc = 60, .int8_ops_per_s = 45e12, .bus_bytes_per_s = 135e9},
        {.soc = 88, .int8_ops_per_s = 80e12, .bus_bytes_per_s = 152e9},
    };
    dc_device sm8650 = select_device(*state, NULL, 57);
    for (size_t i = 0; i < DC_ARRAY_SIZE(limits); i++) {
        dc_device device = select_device(*state, NULL, limits[i].soc);
        assert_int_equal(device.soc, limits[i].soc);
        assert_at_most(2 * device.matrix_macs_per_s / device.int8_factor, limits[i].int8_ops_per_s);
        assert_at_most(device.dram_bytes_per_s, limits[i].bus_bytes_per_s);
        assert_at_most(device.vector_bytes_per_s, 512e9);
        assert_greater_than(device.latency_error_factor, 1);
        assert_greater_than(device.peak_error_factor, 1);
        assert_greater_than(device.quantized_latency_error_factor, device.latency_error_factor);
        assert_true(isnan(device.onset_v));
        assert_true(isnan(device.onset_v_per_a));
        assert_true(isnan(device.shutdown_v));

        /* The charge per DRAM byte is the same for every SoC. */
        assert_near(device.dram_a / device.dram_bytes_per_s * sm8650.dram_bytes_per_s,
                    sm8650.dram_a, 0.01 * sm8650.dram_a);
    }
}

static void test_other_socs_select_nearest_description(void **state)
{
    static const uint32_t cases[][2] = {{30, 60}, {43, 60}, {70, 60}, {87, 69}, {1000, 57}};
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_int_equal(select_device(*state, NULL, cases[i][0]).soc, cases[i][1]);
}

static void test_file_inherits_from_its_soc_key_or_target_soc(void **state)
{
    fixture *f = *state;
    double sm8750_rate = select_device(f, NULL, 69).dram_bytes_per_s;
    double sc8480xp_rate = select_device(f, NULL, 88).dram_bytes_per_s;
    assert_greater_than(fabs(sm8750_rate - sc8480xp_rate), 0);
    assert_near(select_device(f, "format = 2", 88).dram_bytes_per_s, sc8480xp_rate, 0);
    dc_device device = select_device(f, "format = 2\nsoc = 87", 88);
    assert_int_equal(device.soc, 87);
    assert_near(device.dram_bytes_per_s, sm8750_rate, 0);
}

/* File format 2 added terms to the latency model. A format 1 rate already includes their effect. */
static void test_format_1_rate_neutralizes_only_terms_of_its_unit(void **state)
{
    fixture *f = *state;
    dc_device built_in_device = select_device(f, NULL, 57);
    dc_device device = select_device(f, "format = 1\nmatrix_macs_per_s = 2e13", 57);
    assert_near(device.activation_term_macs, 0, 0);
    assert_near(device.graph_overhead_s, 0, 0);
    assert_near(device.softmax_factor, built_in_device.softmax_factor, 0);

    device = select_device(f, "format = 1\nvector_bytes_per_s = 2e10", 57);
    assert_near(device.softmax_factor, 1, 0);
    assert_near(device.int8_factor, built_in_device.int8_factor, 0);

    device = select_device(f, "format = 1\nshutdown_v = 3", 57);
    assert_near(device.graph_overhead_s, built_in_device.graph_overhead_s, 0);
    device = select_device(f, "format = 2\nmatrix_macs_per_s = 2e13", 57);
    assert_near(device.activation_term_macs, built_in_device.activation_term_macs, 0);
}

static void test_quantized_error_factor_defaults_to_latency_error_factor(void **state)
{
    fixture *f = *state;
    dc_device built_in_device = select_device(f, NULL, 57);
    dc_device device = select_device(f, "format = 2\nlatency_error_factor = 3", 57);
    assert_near(device.quantized_latency_error_factor, 3, 0);

    device = select_device(f, "format = 2\nquantized_latency_error_factor = 4", 57);
    assert_near(device.quantized_latency_error_factor, 4, 0);
    assert_near(device.latency_error_factor, built_in_device.latency_error_factor, 0);

    device = select_device(
        f, "format = 2\nquantized_latency_error_factor = 4\nlatency_error_factor = 3", 57);
    assert_near(device.quantized_latency_error_factor, 4, 0);

    device = select_device(f, "format = 2", 57);
    assert_near(device.quantized_latency_error_factor,
                built_in_device.quantized_latency_error_factor, 0);
}

static void test_file_inherits_constants_but_not_supply_or_name(void **state)
{
    fixture *f = *state;
    dc_device built_in_device, device;
    assert_ok(f, dc_device_read(f->pool, NULL, &built_in_device, &f->err));
    assert_ok(f,
              try_read_device(f, BYTES("format = 1\nmatrix_a = 1.5\nshutdown_v = 3\n"), &device));
    assert_near(device.matrix_a, 1.5, 0);
    assert_near(device.shutdown_v, 3, 0);
    assert_near(device.vector_a, built_in_device.vector_a, 0);
    assert_true(isnan(device.onset_v));
    assert_string_equal(device.name, "my.device");
}

static void test_read_accepts_common_encodings_and_line_endings(void **state)
{
    fixture *f = *state;
    const dc_str files[] = {
        BYTES("format=1\nbase_a=0.5"),
        BYTES("\xef\xbb\xbf# Comment\r\n\r\nFormat = 1\r\n\tBASE_A\t=\t0,5  # idle\r\n"),
        BYTES("base_a = 5e-1\rformat = 1\r"),
        BYTES("\xff\xfe"
              "f\0o\0r\0m\0a\0t\0=\0001\0\n\0b\0a\0s\0e\0_\0a\0=\0.\0005\0"),
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(files); i++) {
        dc_device device;
        assert_ok(f, try_read_device(f, files[i], &device));
        assert_near(device.base_a, 0.5, 0);
    }
}

static void test_errors_name_line_and_cause(void **state)
{
    fixture *f = *state;
    static const char *const cases[][2] = {
        {"", "my.device: the format key is missing"},
        {"new_key = 1\nformat = 3", "my.device:2: format 3 is not supported"},
        {"format = one", ":1: format is \"one\""},
        {"format = 1\r\n\r\nbase = 1", ":3: unknown key \"base\""},
        {"format = 1\nbase_a = 1\nBase_A = 1", ":3: duplicate key base_a, first set on line 2"},
        {"format = 1\nbase_a: 1", ":2: \"base_a: 1\" has no value"},
        {"format = 1\nbase_a = 1 A", "with no unit"},
        {"format = 1\nbase_a = nan", "base_a is \"nan\""},
        {"format = 1\nonset_v = 3450", "from 0 to 60"},
        {"format = 1\nvector_threads = 2.5", "an integer"},
        {"format = 2\nlatency_error_factor = 0.9", "from 1 to 1000"},
        {"format = 1\nvector_threads = 65", "from 1 to 64"},
        {"format = 1\non_chip_bytes = 524,288", "an integer"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, try_read_device(f, dc_str_from_cstr(cases[i][0]), &(dc_device){0}),
                     DECREST_BAD_INPUT, cases[i][1]);
    assert_fails(f, dc_device_read(f->pool, "absent", &(dc_device){0}, &f->err), DECREST_IO,
                 "absent");
}

static void test_serialization_round_trips(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 20)) {
        dc_device device, parsed_device;
        assert_ok(f, dc_device_read(f->pool, NULL, &device, &f->err));
        device.name = "Lab phone = no. 2, é";
        device.soc = 1 + dc_random_below(&f->random, 100);
        device.resistance_ohm = dc_random_uniform(&f->random);
        assert_ok(f, try_read_device(f, serialize_device(f, &device), &parsed_device));
        assert_string_equal(parsed_device.name, device.name);
        assert_int_equal(parsed_device.soc, device.soc);
        assert_near(parsed_device.resistance_ohm, device.resistance_ohm, 1e-9);
        assert_bytes(serialize_device(f, &parsed_device), serialize_device(f, &device));
    }
}

static void test_serialize_rejects_invalid_values(void **state)
{
    fixture *f = *state;
    dc_device device;
    dc_str text;
    assert_ok(f, dc_device_read(f->pool, NULL, &device, &f->err));
    device.matrix_a = -1;
    assert_fails(f, dc_device_serialize(f->pool, &device, &text, &f->err), DECREST_BAD_INPUT,
                 "matrix_a");
    device.name = "phone\nonset_v = 1";
    assert_fails(f, dc_device_serialize(f->pool, &device, &text, &f->err), DECREST_BAD_ARGUMENT,
                 "name");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_built_in_rates_are_within_physical_bounds),
        TEST(test_other_socs_select_nearest_description),
        TEST(test_file_inherits_from_its_soc_key_or_target_soc),
        TEST(test_format_1_rate_neutralizes_only_terms_of_its_unit),
        TEST(test_quantized_error_factor_defaults_to_latency_error_factor),
        TEST(test_file_inherits_constants_but_not_supply_or_name),
        TEST(test_read_accepts_common_encodings_and_line_endings),
        TEST(test_errors_name_line_and_cause),
        TEST(test_serialization_round_trips),
        TEST(test_serialize_rejects_invalid_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
