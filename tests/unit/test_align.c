/* Tests the alignment of a profiler's layer timings and clock with a measured current waveform. A
 * "run" is an inference as the profiler timed it. */
#include "support.h"

#include "power/align.h"
#include "power/clock_match.h"

enum { LAYER_COUNT = 20, SAMPLE_COUNT = 1000, RUN_COUNT = 200 };

/* Each layer has a random duration, and a random current in its `mean`. */
static dc_layer_timeline create_random_timeline(fixture *f)
{
    dc_layer_timeline timeline = {.layers = DC_NEW(f->pool, decrest_layer, LAYER_COUNT),
                                  .layer_count = LAYER_COUNT,
                                  .duration_s = NAN};
    double end_s = 0;
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        timeline.layers[i].start_s = end_s;
        end_s += 0.2 + dc_random_uniform(&f->random);
        timeline.layers[i].end_s = end_s;
        timeline.layers[i].mean = 1 + 2 * dc_random_uniform(&f->random);
    }
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        timeline.layers[i].start_s /= end_s;
        timeline.layers[i].end_s /= end_s;
    }
    return timeline;
}

/* Synthesizes one period of 1 s from `source`, shifted by `start_s`, and aligns `timeline` with
 * that waveform. */
static dc_layer_alignment align_with_waveform(fixture *f, const dc_layer_timeline *source,
                                              const dc_layer_timeline *timeline, double start_s)
{
    float samples[SAMPLE_COUNT];
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        const decrest_layer *layer = source->layers;
        while (layer->end_s < fmod(((double)i + 0.5) / (double)SAMPLE_COUNT - start_s + 1, 1))
            layer++;
        samples[i] = (float)(layer->mean + 0.3 * dc_random_uniform(&f->random));
    }
    dc_prefix_sums waveform;
    dc_layer_alignment alignment;
    dc_interval period = {0, 1};
    assert_ok(f, dc_prefix_sums_create(f->pool, samples, SAMPLE_COUNT, period, &waveform, &f->err));
    assert_ok(f, dc_layer_timeline_align(f->pool, timeline, &waveform, period, true, &alignment,
                                         &f->err));
    return alignment;
}

static void test_align_finds_any_phase_and_rejects_unrelated_layers(void **state)
{
    fixture *f = *state;
    int false_positive_count = 0;
    while (next_seed(f, 100)) {
        dc_layer_timeline timeline = create_random_timeline(f),
                          unrelated_timeline = create_random_timeline(f);
        double start_s = 0.98 * (dc_random_uniform(&f->random) - 0.5);
        dc_layer_alignment alignment = align_with_waveform(f, &timeline, &timeline, start_s);
        assert_near(alignment.run.start_s, start_s, 0.002);
        assert_greater_than(alignment.confidence, 0.999);
        assert_false(alignment.is_ambiguous);
        false_positive_count +=
            align_with_waveform(f, &timeline, &unrelated_timeline, start_s).confidence > 0.999;
    }
    assert_at_most(false_positive_count, 1);
}

static dc_interval_list create_jittered_runs(fixture *f)
{
    dc_interval_list runs = {0};
    double start_s = 1.7e9;
    for (int i = 0; i < RUN_COUNT; i++) {
        assert_true(DC_PUSH(f->pool, runs, (dc_interval){start_s, start_s + 0.02}));
        start_s += 0.025 + 0.02 * dc_random_uniform(&f->random);
    }
    return runs;
}

static void test_match_clocks_recovers_offset_and_drift(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        /* The capture starts after about 20 runs, and lacks every 30th inference. */
        dc_interval_list runs = create_jittered_runs(f), unrelated_runs = create_jittered_runs(f);
        dc_interval_list inferences = {0};
        double drift = 1e-3 * (dc_random_uniform(&f->random) - 0.5), offset_s = -0.5;
        for (size_t i = 20 + f->seed % 9; i < RUN_COUNT; i += i % 30 == 9 ? 2 : 1) {
            double start_s = offset_s +
                             (1 + drift) * (runs.items[i].start_s - runs.items[0].start_s) +
                             1e-4 * (dc_random_uniform(&f->random) - 0.5);
            assert_true(DC_PUSH(f->pool, inferences, (dc_interval){start_s, start_s + 0.02}));
        }
        dc_clock_match match = dc_match_clocks(&runs, &inferences, 0);
        assert_true(match.is_matched);
        assert_near(match.offset_s, offset_s, 5e-5);
        assert_near(match.drift, drift, 1e-5);
        assert_false(dc_match_clocks(&unrelated_runs, &inferences, 0).is_matched);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_align_finds_any_phase_and_rejects_unrelated_layers),
        TEST(test_match_clocks_recovers_offset_and_drift),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
