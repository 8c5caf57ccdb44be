/* The latency and current estimates, on synthetic schedules: ordered lists of ops for the NPU's
 * matrix unit (tiles), vector-unit threads, DMA unit and main (scalar) thread. The result, a
 * profile, is the supply current's waveform with its metrics. */
#include "support.h"

#include "htp/estimate.h"

#include <math.h>

/* Each unit processes one MAC or byte per second. */
static const dc_device normalized_device = {
    .matrix_macs_per_s = 1,
    .vector_bytes_per_s = 1,
    .dram_bytes_per_s = 1,
    .vector_threads = 2,
    .int8_factor = 0.5,
    .base_a = 0.5, /* the idle current; each unit adds its own while it is busy */
    .matrix_a = 2,
    .vector_a = 1,
    .dram_a = 3,
    .smoothing_s = 0.5, /* the supply's time constant */
};

#define DEPENDS_ON(op_index) .dependencies = {(const uint32_t[]){op_index}, 1}
#define SCHEDULE(array) ((dc_schedule){.ops = {.items = (array), .count = DC_ARRAY_SIZE(array)}})

static dc_estimate compute_estimate(fixture *f, dc_schedule schedule, const dc_model *model)
{
    dc_estimate estimate;
    assert_ok(
        f, dc_estimate_compute(f->pool, &schedule, model, &normalized_device, &estimate, &f->err));
    return estimate;
}

static void test_simulation_overlaps_units_and_honors_queues_and_waits(void **state)
{
    fixture *f = *state;
    dc_op ops[] = {
        {.unit = DC_HTP_DMA, .is_async = true, .dram_bytes = 3},
        {.unit = DC_HTP_DMA, .is_async = true, .dram_bytes = 1},
        {.unit = DC_HTP_VECTOR, .is_async = true, .on_chip_bytes = 5},
        {.unit = DC_HTP_VECTOR, .is_async = true, .on_chip_bytes = 2},
        /* This runs on the first thread to be free. */
        {.unit = DC_HTP_VECTOR, .is_async = true, .on_chip_bytes = 1},
        {.unit = DC_HTP_MATRIX, .macs = 1},
        {.unit = DC_HTP_WAIT, DEPENDS_ON(1)},
        {.unit = DC_HTP_MATRIX, .is_async = true, .macs = 4, .operand_bits = 8},
        {.unit = DC_HTP_MATRIX, .is_async = true, .macs = 1},
        {.unit = DC_HTP_SCALAR, .on_chip_bytes = 1},
        {.unit = DC_HTP_DMA, .is_async = true, .dram_bytes = 1}, /* of the next graph */
    };
    const dc_time_span expected[] = {{0, 3}, {3, 4}, {0, 5}, {0, 2}, {2, 3}, {0, 1},
                                     {4, 4}, {4, 6}, {6, 7}, {4, 5}, {7, 8}};
    dc_schedule schedule = {.ops = {.items = ops, .count = DC_ARRAY_SIZE(ops)},
                            .graph_starts = {.items = (uint32_t[]){0, 10}, .count = 2}};
    dc_estimate estimate = compute_estimate(f, schedule, NULL);
    for (size_t i = 0; i < DC_ARRAY_SIZE(ops); i++) {
        assert_near(estimate.op_spans[i].start_s, expected[i].start_s, 0);
        assert_near(estimate.op_spans[i].end_s, expected[i].end_s, 0);
    }
    assert_near(estimate.profile.latency_s, 8, 1e-6);
    assert_int_equal(estimate.profile.origin, DECREST_ESTIMATED);
}

static void test_filtered_square_wave_matches_closed_form(void **state)
{
    fixture *f = *state;
    dc_op ops[] = {{.unit = DC_HTP_MATRIX, .macs = 0.5, .useful_macs = 0.5},
                   {.unit = DC_HTP_SCALAR, .on_chip_bytes = 1}};
    decrest_profile profile = compute_estimate(f, SCHEDULE(ops), NULL).profile;
    assert_near(profile.peak, 0.5 + 2 * (1 - exp(-1)) / (1 - exp(-3)), 1e-5);
    assert_near(profile.peak_at_s, 0.5, profile.step_s);
}

static void test_charge_is_conserved_for_ops_shorter_than_a_sample(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 100)) {
        dc_op ops[50];
        double charge_coulombs = 0;
        for (size_t i = 0; i < DC_ARRAY_SIZE(ops); i++) {
            double work_size = pow(10, 1 - 5 * dc_random_uniform(&f->random));
            const dc_op candidates[] = {
                {.unit = DC_HTP_MATRIX, .macs = 2 * work_size, .useful_macs = work_size},
                {.unit = DC_HTP_VECTOR, .on_chip_bytes = work_size},
                {.unit = DC_HTP_DMA, .dram_bytes = work_size}};
            uint32_t candidate_index = dc_random_below(&f->random, 3);
            ops[i] = candidates[candidate_index];
            ops[i].is_async = dc_random_below(&f->random, 2);
            charge_coulombs += work_size * (double[]){2, 0.5, 3}[candidate_index];
        }
        decrest_profile profile = compute_estimate(f, SCHEDULE(ops), NULL).profile;
        assert_near(profile.mean, 0.5 + charge_coulombs / profile.latency_s, 1e-5);
        assert_at_most(profile.peak, 0.5 + 1 + 1 + 3);
    }
}

static void test_layer_span_covers_compute_ops_and_excludes_prefetch(void **state)
{
    fixture *f = *state;
    const dc_model *model = open_model(f, "input x; Relu x -> a @one; Relu a -> b @fused;"
                                          "Relu b -> c @two; Relu c -> y @copy; output y");
    dc_op ops[] = {
        {.unit = DC_HTP_DMA, .node_index = 2, .dram_bytes = 1},
        {.unit = DC_HTP_MATRIX, .node_index = 0, .macs = 1},
        {.unit = DC_HTP_MATRIX, .node_index = 2, .macs = 1},
        {.unit = DC_HTP_VECTOR, .node_index = 0, .on_chip_bytes = 1},
        {.unit = DC_HTP_VECTOR, .node_index = DC_NONE, .on_chip_bytes = 1},
        {.unit = DC_HTP_DMA, .node_index = 3, .dram_bytes = 1},
        {.unit = DC_HTP_WAIT, .node_index = 0},
    };
    const decrest_layer expected[] = {
        {.name = "one", .node = 0, .start_s = 1, .end_s = 4},
        {.name = "two", .node = 2, .start_s = 2, .end_s = 3},
        {.name = "copy", .node = 3, .start_s = 5, .end_s = 6},
    };
    decrest_profile profile = compute_estimate(f, SCHEDULE(ops), model).profile;
    assert_int_equal(profile.layer_count, DC_ARRAY_SIZE(expected));
    for (size_t i = 0; i < DC_ARRAY_SIZE(expected); i++) {
        const decrest_layer *layer = &profile.layers[i];
        assert_string_equal(layer->name, expected[i].name);
        assert_int_equal(layer->node, expected[i].node);
        assert_near(layer->start_s, expected[i].start_s, 0);
        assert_near(layer->end_s, expected[i].end_s, 0);
    }
}

static void test_sample_count_is_between_1_and_65536(void **state)
{
    fixture *f = *state;
    decrest_profile idle_profile = compute_estimate(f, (dc_schedule){0}, NULL).profile;
    assert_int_equal(idle_profile.count, 1);
    assert_near(idle_profile.peak, 0.5, 1e-6);

    dc_op ops[] = {{.unit = DC_HTP_DMA, .dram_bytes = 1e9}};
    decrest_profile long_profile = compute_estimate(f, SCHEDULE(ops), NULL).profile;
    assert_int_equal(long_profile.count, 65536);
    assert_near(long_profile.mean, 3.5, 1e-6);
}

static void test_each_model_term_adds_to_duration(void **state)
{
    (void)state;
    const dc_device device = {
        .matrix_macs_per_s = 2,
        .vector_bytes_per_s = 4,
        .dram_bytes_per_s = 0.5,
        .block_weight = 1,
        .matrix_overhead_macs = 6,
        .activation_term_macs = 3,
        .int8_factor = 0.25,
        .int16_factor = 1.5,
        .vector_overhead_bytes = 8,
        .layout_factor = 2,
        .softmax_factor = 10,
        .pause_factor = 3,
    };
    const struct {
        dc_op op;
        double expected_s;
    } cases[] = {
        {.op = {.unit = DC_HTP_MATRIX, .macs = 8}, .expected_s = 7},
        {.op = {.unit = DC_HTP_MATRIX, .macs = 8, .block_adjustment_macs = -4}, .expected_s = 5},
        {.op = {.unit = DC_HTP_MATRIX, .macs = 8, .activation_term_count = 2}, .expected_s = 10},
        {.op = {.unit = DC_HTP_MATRIX, .macs = 8, .operand_bits = 8}, .expected_s = 4},
        {.op = {.unit = DC_HTP_MATRIX, .macs = 8, .is_quantized = true}, .expected_s = 9},
        {.op = {.unit = DC_HTP_VECTOR, .on_chip_bytes = 4}, .expected_s = 3},
        {.op = {.unit = DC_HTP_VECTOR, .on_chip_bytes = 4, .kernel_class = DC_KERNEL_LAYOUT},
         .expected_s = 4},
        {.op = {.unit = DC_HTP_VECTOR, .on_chip_bytes = 4, .kernel_class = DC_KERNEL_SOFTMAX},
         .expected_s = 12},
        {.op = {.unit = DC_HTP_VECTOR, .dram_bytes = 4}, .expected_s = 8},
        {.op = {.unit = DC_HTP_DMA, .dram_bytes = 1}, .expected_s = 2},
        {.op = {.unit = DC_HTP_WAIT}, .expected_s = 0},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_near(dc_op_estimate_duration_s(&device, &cases[i].op), cases[i].expected_s, 1e-12);
    assert_near(dc_estimate_softmax_step_s(&device, 1, 4), 36, 1e-12);
    assert_near(dc_estimate_softmax_step_s(&device, 1, 1), 21, 1e-12);
}

static void test_each_graph_starts_after_call_overhead(void **state)
{
    (void)state;
    dc_device device = normalized_device;
    device.graph_overhead_s = 10;
    dc_op ops[] = {{.unit = DC_HTP_DMA, .is_async = true, .dram_bytes = 3},
                   {.unit = DC_HTP_MATRIX, .macs = 1}};
    dc_schedule schedule = {.ops = {.items = ops, .count = 2},
                            .graph_starts = {.items = (uint32_t[]){0, 1}, .count = 2}};
    dc_time_span spans[DC_ARRAY_SIZE(ops)];
    assert_near(dc_estimate_simulate_schedule(&schedule, &device, spans), 24, 0);
    assert_near(spans[0].start_s, 10, 0);
    assert_near(spans[1].start_s, 23, 0);
}

/* A device description in file format 1, as release 0.1's `decrest calibrate` writes it. */
static const char format_1_text[] =
    "format = 1\nname = Lab\nsoc = 69\nmatrix_macs_per_s = 1e+12\nvector_bytes_per_s = 1e+09\n"
    "dram_bytes_per_s = 2e+09\nvector_threads = 4\nbase_a = 0.5\nmatrix_a = 2\nvector_a = 1\n"
    "dram_a = 3\nsmoothing_s = 0.0005\non_chip_bytes = 8388608\npause_s = 0.00015\n"
    "pause_factor = 0.5\nonset_v = 3.01\n# pause_factor was fitted: 95% within 0.4 to 0.6.\n";

static void test_format_1_description_reproduces_original_time_model(void **state)
{
    fixture *f = *state;
    dc_device device;
    assert_ok(f, dc_device_select(f->pool,
                                  write_test_file(f, "old.device", dc_str_from_cstr(format_1_text)),
                                  57, &device, &f->err));
    assert_int_equal(device.soc, 69);
    assert_near(device.onset_v, 3.01, 0);

    /* In that release's time model, each op takes 1 ms. */
    dc_op ops[] = {
        {.unit = DC_HTP_MATRIX,
         .macs = 1e9,
         .useful_macs = 5e8,
         .block_adjustment_macs = 1e9,
         .activation_term_count = 1e7},
        {.unit = DC_HTP_MATRIX, .macs = 2e9, .useful_macs = 2e9, .operand_bits = 8},
        {.unit = DC_HTP_MATRIX, .macs = 1e9, .operand_bits = 16, .is_quantized = true},
        {.unit = DC_HTP_VECTOR, .on_chip_bytes = 1e6, .kernel_class = DC_KERNEL_LAYOUT},
        {.unit = DC_HTP_VECTOR,
         .on_chip_bytes = 2e6,
         .kernel_class = DC_KERNEL_SOFTMAX,
         .is_pause = true},
        {.unit = DC_HTP_DMA, .dram_bytes = 2e6},
    };
    dc_schedule schedule = {.ops = {.items = ops, .count = DC_ARRAY_SIZE(ops)},
                            .graph_starts = {.items = (uint32_t[]){0}, .count = 1}};
    dc_estimate estimate;
    assert_ok(f, dc_estimate_compute(f->pool, &schedule, NULL, &device, &estimate, &f->err));
    for (size_t i = 0; i < DC_ARRAY_SIZE(ops); i++)
        assert_near(estimate.op_spans[i].end_s, 1e-3 * (double)(i + 1), 1e-12);
    assert_near(estimate.profile.mean, 0.5 + (1 + 2 + 0 + 0.25 + 0.25 + 3) / 6, 1e-5);
}

static void test_quantized_tiles_select_quantized_error_factor(void **state)
{
    (void)state;
    const dc_device device = {.latency_error_factor = 2, .quantized_latency_error_factor = 3};
    dc_op ops[] = {{.unit = DC_HTP_MATRIX}, {.unit = DC_HTP_VECTOR}, {.unit = DC_HTP_MATRIX}};
    assert_near(dc_estimate_get_latency_error_factor(&SCHEDULE(ops), &device), 2, 0);
    ops[2].is_quantized = true;
    assert_near(dc_estimate_get_latency_error_factor(&SCHEDULE(ops), &device), 3, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_simulation_overlaps_units_and_honors_queues_and_waits),
        TEST(test_each_model_term_adds_to_duration),
        TEST(test_each_graph_starts_after_call_overhead),
        TEST(test_format_1_description_reproduces_original_time_model),
        TEST(test_filtered_square_wave_matches_closed_form),
        TEST(test_charge_is_conserved_for_ops_shorter_than_a_sample),
        TEST(test_layer_span_covers_compute_ops_and_excludes_prefetch),
        TEST(test_sample_count_is_between_1_and_65536),
        TEST(test_quantized_tiles_select_quantized_error_factor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
