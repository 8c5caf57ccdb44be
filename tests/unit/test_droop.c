/* Tests the fit of a supply's R and L, its voltage droop, and its margin above the onset: the
 * voltage below which the device throttles, onset_v + onset_v_per_a * peak current. */
#include "normal_distribution.h"
#include "support.h"

#include "power/droop.h"

enum { SAMPLE_COUNT = 2000 };

static const double step_s = 1e-5, radians_per_s = 2000;
static const dc_device unknown_device = {
    .onset_v = NAN, .onset_v_per_a = NAN, .resistance_ohm = NAN, .inductance_h = NAN};

/* A 3.8 V source whose load is 2 A plus a sine wave. */
typedef struct {
    double amplitude_a, resistance_ohm, inductance_h;
    double noise_v; /* peak to peak */
} test_circuit;

static decrest_supply analyse_circuit(fixture *f, test_circuit circuit, const dc_device *device)
{
    float currents_a[SAMPLE_COUNT], voltages_v[SAMPLE_COUNT];
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        double angle = radians_per_s * step_s * (double)i;
        double derivative = circuit.amplitude_a * radians_per_s * cos(angle);
        currents_a[i] = (float)(2 + circuit.amplitude_a * sin(angle));
        voltages_v[i] = (float)(3.8 - circuit.resistance_ohm * currents_a[i] -
                                circuit.inductance_h * derivative +
                                circuit.noise_v * (dc_random_uniform(&f->random) - 0.5));
    }
    decrest_profile current = {.values = currents_a,
                               .count = SAMPLE_COUNT,
                               .step_s = step_s,
                               .window_s = step_s,
                               .peak = 2 + circuit.amplitude_a};
    decrest_supply supply = dc_supply_create_unknown();
    dc_supply_fit(&current, voltages_v, &supply);
    dc_supply_compute_droop(&current, device, &supply);
    return supply;
}

static void test_fit_recovers_resistance_and_inductance(void **state)
{
    test_circuit circuit = {
        .amplitude_a = 1, .resistance_ohm = 0.08, .inductance_h = 30e-6, .noise_v = 0.01};
    decrest_supply supply = analyse_circuit(*state, circuit, &unknown_device);
    assert_true(supply.is_fitted);
    assert_near(supply.source_v, 3.8, 1e-3);
    assert_near(supply.resistance_ohm.value, 0.08, 2 * supply.resistance_ohm.margin);
    assert_near(supply.inductance_h.value, 30e-6, 2 * supply.inductance_h.margin);
    assert_near(supply.droop_v, 0.16 + hypot(0.08, 0.06), 1e-3);
    assert_true(isnan(supply.margin_v));
}

static void test_unidentifiable_values_are_nan(void **state)
{
    test_circuit constant_load = {.resistance_ohm = 0.1, .noise_v = 0.01};
    test_circuit ideal_source = {.amplitude_a = 1};
    test_circuit noisy_source = {.amplitude_a = 1, .resistance_ohm = 1e-4, .noise_v = 0.1};
    test_circuit resistive_source = {.amplitude_a = 1, .resistance_ohm = 0.1, .noise_v = 0.01};
    assert_true(isnan(analyse_circuit(*state, constant_load, &unknown_device).droop_v));
    assert_true(isnan(analyse_circuit(*state, ideal_source, &unknown_device).droop_v));
    assert_true(isnan(analyse_circuit(*state, noisy_source, &unknown_device).droop_v));
    decrest_supply supply = analyse_circuit(*state, resistive_source, &unknown_device);
    assert_true(isnan(supply.inductance_h.value));
    assert_near(supply.droop_v, 0.3, 1e-3);
}

static void test_droop_falls_back_to_the_device_description(void **state)
{
    dc_device device = {.onset_v = 3, .onset_v_per_a = 0.15, .resistance_ohm = 0.2};
    decrest_supply supply = analyse_circuit(*state, (test_circuit){.amplitude_a = 1}, &device);
    assert_false(supply.is_fitted);
    assert_near(supply.droop_v, 0.6, 1e-4);
    assert_near(supply.margin_v, 0.35, 1e-6);
    assert_true(isnan(supply.droop_ci95_v));
}

/* Noise that is correlated over `window_count` samples, as after a moving mean. */
static void add_smoothed_noise(dc_random *random, double deviation, size_t window_count,
                               float *values)
{
    for (size_t i = 0; i < SAMPLE_COUNT + window_count - 1; i++) {
        float term = (float)(deviation * draw_normal(random) / sqrt((double)window_count));
        for (size_t j = i < window_count ? 0 : i - window_count + 1; j <= i && j < SAMPLE_COUNT;
             j++)
            values[j] += term;
    }
}

/* A load of 1 A with a Gaussian burst of 2 A, on 0.1 ohms and `inductance_h`. */
static void test_intervals_cover_resistance_and_droop(void **state)
{
    enum { TRIAL_COUNT = 100, WINDOW_COUNT = 5 };
    static const double inductances_h[] = {0, 5e-6, 50e-6}, noises_v[] = {1e-4, 1e-2};
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(inductances_h) * DC_ARRAY_SIZE(noises_v); i++) {
        double resistance_count = 0, droop_count = 0;
        for (int trial = 0; trial < TRIAL_COUNT; trial++) {
            float currents_a[SAMPLE_COUNT], voltages_v[SAMPLE_COUNT];
            double max_droop_v = 0, width_s = 100 * step_s;
            for (size_t j = 0; j < SAMPLE_COUNT; j++) {
                double offset = ((double)j - 800) * step_s / width_s;
                double burst_a = 2 * exp(-offset * offset / 2);
                double droop_v =
                    0.1 * (1 + burst_a) - inductances_h[i / 2] * burst_a * offset / width_s;
                currents_a[j] = (float)(1 + burst_a);
                voltages_v[j] = (float)(3.8 - droop_v);
                max_droop_v = fmax(max_droop_v, droop_v);
            }
            add_smoothed_noise(&f->random, 1e-3, WINDOW_COUNT, currents_a);
            add_smoothed_noise(&f->random, noises_v[i % 2], WINDOW_COUNT, voltages_v);
            decrest_profile current = {.values = currents_a,
                                       .count = SAMPLE_COUNT,
                                       .step_s = step_s,
                                       .window_s = (double)WINDOW_COUNT * step_s};
            decrest_supply supply = dc_supply_create_unknown();
            dc_supply_fit(&current, voltages_v, &supply);
            dc_supply_compute_droop(&current, &unknown_device, &supply);
            resistance_count +=
                fabs(supply.resistance_ohm.value - 0.1) <= supply.resistance_ohm.margin;
            droop_count += fabs(supply.droop_v - max_droop_v) <= supply.droop_ci95_v;
            assert_less_than(supply.droop_ci95_v, 0.2 * max_droop_v);
        }
        assert_at_least(resistance_count, 0.9 * (double)TRIAL_COUNT);
        assert_at_least(droop_count, 0.9 * (double)TRIAL_COUNT);
    }
}

static decrest_statistic compute_gain(const dc_device *device, double droop_ci95_v)
{
    const decrest_inference inferences[] = {{.peak = {3, 0.03}}, {.peak = {2, 0.04}}};
    decrest_trace_result traces[DC_ARRAY_SIZE(inferences)];
    for (size_t i = 0; i < DC_ARRAY_SIZE(traces); i++)
        traces[i] = (decrest_trace_result){
            .capture.unit = "A",
            .inference = &inferences[i],
            .supply = {.droop_v = 0.1 * inferences[i].peak.value, .droop_ci95_v = droop_ci95_v}};
    return dc_compute_margin_gain(&traces[0], &traces[1], device);
}

static void test_margin_gain_includes_the_interval_of_its_slope_or_droop(void **state)
{
    (void)state;
    dc_device device = {.onset_v_per_a = 0.2, .onset_v_per_a_ci95 = 0.024};
    assert_near(compute_gain(&device, NAN).value, 0.2, 1e-9);
    assert_near(compute_gain(&device, NAN).margin, 0.026, 1e-9);
    device.onset_v_per_a_ci95 = NAN;
    assert_true(isnan(compute_gain(&device, 0).margin));
    assert_near(compute_gain(&unknown_device, 0).value, 0.1, 1e-9);
    assert_near(compute_gain(&unknown_device, 0.012 / M_SQRT2).margin, 0.013, 1e-9);
    assert_true(isnan(compute_gain(&unknown_device, NAN).margin));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_fit_recovers_resistance_and_inductance),
        TEST(test_unidentifiable_values_are_nan),
        TEST(test_droop_falls_back_to_the_device_description),
        TEST(test_intervals_cover_resistance_and_droop),
        TEST(test_margin_gain_includes_the_interval_of_its_slope_or_droop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
