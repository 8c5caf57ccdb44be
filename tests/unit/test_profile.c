/* Tests the metrics of a profile, the current waveform of one inference. PAPR is its
 * peak-to-average power ratio. */
#include "support.h"

#include "power/profile.h"

static decrest_profile create_profile(void)
{
    static const float values[] = {1, 2, 6, 3, 1, 5};
    return (decrest_profile){.values = values, .count = DC_ARRAY_SIZE(values), .step_s = 0.1};
}

static void test_peak_and_mean_use_the_overlapping_values(void **state)
{
    (void)state;
    static const struct {
        double start_s, end_s, peak, mean;
    } cases[] = {
        {0, 0.2, 2, 1.5},   {0.3, 0.5, 3, 2}, {0.15, 0.21, 6, 4}, {0.25, 0.25, 6, 6},
        {0.3, 0.3, 3, 3},   {-2, -1, 1, 1},   {7, 8, 5, 5},       {-INFINITY, INFINITY, 6, 3},
        {0.35, 0.05, 3, 3},
    };
    decrest_profile profile = create_profile();
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        double start_s = cases[i].start_s, end_s = cases[i].end_s;
        assert_near(dc_profile_compute_peak(&profile, start_s, end_s), cases[i].peak, 0);
        assert_near(dc_profile_compute_mean(&profile, start_s, end_s), cases[i].mean, 0);
    }
}

static void test_compute_metrics_sorts_layers_and_sets_all_metrics(void **state)
{
    (void)state;
    decrest_layer layers[] = {{.name = "c", .node = 2, .start_s = 0.3, .end_s = 0.6},
                              {.name = "b", .node = 1, .end_s = 0.3},
                              {.name = "a", .node = 0, .end_s = 0.1}};
    decrest_profile profile = create_profile();
    dc_profile_compute_metrics(&profile, layers, DC_ARRAY_SIZE(layers));
    assert_near(profile.latency_s, 0.6, 1e-6);
    assert_near(profile.peak_at_s, 0.25, 1e-6);
    assert_near(profile.mean, 3, 0);
    assert_near(profile.peak, 6, 0);
    assert_near(profile.papr, 2, 0);
    assert_int_equal(profile.layer_count, 3);
    for (uint32_t i = 0; i < 3; i++)
        assert_int_equal(profile.layers[i].node, i);
    assert_near(profile.layers[2].mean, 3, 0);
    assert_near(profile.layers[2].peak, 5, 0);
}

static void test_papr_is_nan_for_a_mean_of_zero(void **state)
{
    (void)state;
    decrest_profile profile = {.values = (float[]){-1, 1}, .count = 2, .step_s = 1};
    dc_profile_compute_metrics(&profile, NULL, 0);
    assert_true(isnan(profile.papr));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_peak_and_mean_use_the_overlapping_values),
        cmocka_unit_test(test_compute_metrics_sorts_layers_and_sets_all_metrics),
        cmocka_unit_test(test_papr_is_nan_for_a_mean_of_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
