/* The pause planner, against its constraints and a brute-force search. It chooses where and for how
 * long the NPU pauses, to minimize the peak of its low-pass filtered current. Each pause counts as
 * one barrier, and the baseline has none. */
#include "load_fixture.h"

#include "split/pause_planner.h"

enum { SAMPLE_COUNT = 240, MAX_POINT_COUNT = 24, QUANTUM_S = 2 };

static const double LATENCY_S = SAMPLE_COUNT, TIME_CONSTANT_S = 20;

typedef struct {
    dc_load_profile profile;
    dc_peak_objective objective;
    dc_pause_range ranges[MAX_POINT_COUNT];
    dc_pause_problem problem;
} planner_scenario;

/* The waveforms differ in their time constant. All durations are integers. */
static planner_scenario *create_scenario(fixture *f, size_t insertion_point_count,
                                         size_t waveform_count)
{
    static const double time_constant_factors[] = {1, 0.5, 2};
    planner_scenario *scenario = DC_NEW(f->pool, planner_scenario, 1);
    double *currents = generate_currents(f, SAMPLE_COUNT);
    for (size_t i = 0; i < SAMPLE_COUNT / 6; i++) /* the overhead of the call, before any layer */
        currents[i] = IDLE_CURRENT;
    scenario->profile = create_profile(f, SAMPLE_COUNT, insertion_point_count);
    for (size_t w = 0; w < waveform_count; w++)
        add_waveform(f, &scenario->profile, currents, TIME_CONSTANT_S * time_constant_factors[w]);
    for (size_t i = 0; i < insertion_point_count; i++)
        scenario->ranges[i].min_s = 1 + dc_random_below(&f->random, 3);
    dc_pauses no_pauses = {.count = 0};
    scenario->objective = (dc_peak_objective){
        .baseline_peaks = dc_load_profile_predict_peaks(&scenario->profile, &no_pauses),
        .waveform_count = waveform_count,
        .baseline_latency_s = LATENCY_S};
    scenario->problem = (dc_pause_problem){.profile = &scenario->profile,
                                           .objective = &scenario->objective,
                                           .ranges = scenario->ranges,
                                           .insertion_point_count = insertion_point_count,
                                           .max_latency_s = 1.1 * LATENCY_S,
                                           .max_barrier_count = DC_MAX_BARRIERS,
                                           .quantum_s = QUANTUM_S};
    return scenario;
}

/* Plans the scenario, and asserts the invariants of every feasible plan. */
static dc_pause_plan plan_pauses(fixture *f, const planner_scenario *scenario)
{
    dc_pause_plan plan;
    assert_ok(f, dc_pause_plan_create(f->pool, &scenario->problem, &plan, &f->err));
    assert_less_than(fabs(plan.cost), INFINITY);
    assert_at_most(plan.pauses.count, scenario->problem.max_barrier_count);
    assert_at_most(plan.latency_s, scenario->problem.max_latency_s);
    for (size_t i = 0; i < plan.pauses.count; i++) {
        const dc_pause *pause = &plan.pauses.items[i];
        double min_s = scenario->ranges[pause->insertion_point_index].min_s;
        assert_at_least(pause->duration_s, min_s);
        assert_near(remainder(pause->duration_s - min_s, QUANTUM_S), 0, 1e-9);
        if (i)
            assert_greater_than(pause->insertion_point_index, pause[-1].insertion_point_index);
    }
    for (size_t w = 0; w < scenario->profile.waveform_count; w++) {
        decrest_profile expected =
            compute_reference_profile(f, &scenario->profile, w, &plan.pauses);
        assert_near(plan.peaks.items[w], expected.peak, 1e-9);
        assert_near(plan.latency_s, expected.latency_s, 1e-9);
    }
    return plan;
}

static double get_duration_s(const dc_pause_plan *plan, uint32_t insertion_point_index)
{
    for (size_t i = 0; i < plan->pauses.count; i++)
        if (plan->pauses.items[i].insertion_point_index == insertion_point_index)
            return plan->pauses.items[i].duration_s;
    return 0;
}

static void test_plans_respect_limits_and_bound(void **state)
{
    enum { SEED_COUNT = 100 };
    fixture *f = *state;
    size_t limited_count = 0;
    while (next_seed(f, SEED_COUNT)) {
        planner_scenario *scenario = create_scenario(f, MAX_POINT_COUNT, 1 + f->seed % 3);
        scenario->problem.max_barrier_count = dc_random_below(&f->random, 5);
        scenario->problem.max_latency_s = LATENCY_S * generate_uniform(f, 1, 1.2);
        dc_pause_plan plan = plan_pauses(f, scenario);
        assert_at_most(plan.peaks.items[0], scenario->objective.baseline_peaks.items[0]);
        assert_at_most(dc_load_profile_compute_bound(&scenario->profile, plan.latency_s - LATENCY_S,
                                                     IDLE_CURRENT),
                       plan.peaks.items[0] + 1e-6);
        limited_count +=
            plan.pauses.count && plan.pauses.count == scenario->problem.max_barrier_count;
    }
    assert_at_least(4 * limited_count, SEED_COUNT);
}

static void test_plan_uses_required_points_and_omits_excluded_points(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        planner_scenario *scenario = create_scenario(f, MAX_POINT_COUNT, 3);
        dc_pause_plan unconstrained_plan = plan_pauses(f, scenario);
        uint32_t required_index = dc_random_below(&f->random, MAX_POINT_COUNT);
        scenario->ranges[required_index].required_s = 7;
        double *times_s = dc_pool_copy(f->pool, scenario->profile.insertion_point_times_s,
                                       MAX_POINT_COUNT, sizeof *times_s);
        for (size_t i = 0; i < unconstrained_plan.pauses.count; i++) {
            uint32_t index = unconstrained_plan.pauses.items[i].insertion_point_index;
            if (index != required_index && i % 2)
                times_s[index] = NAN;
            else if (index != required_index)
                scenario->ranges[index].min_s = INFINITY;
        }
        scenario->profile.insertion_point_times_s = times_s;

        dc_pause_plan plan = plan_pauses(f, scenario);
        assert_at_least(get_duration_s(&plan, required_index), 7);
        for (size_t i = 0; i < unconstrained_plan.pauses.count; i++)
            if (unconstrained_plan.pauses.items[i].insertion_point_index != required_index)
                assert_near(
                    get_duration_s(&plan, unconstrained_plan.pauses.items[i].insertion_point_index),
                    0, 0);
    }
}

static void test_required_pauses_over_limits_have_infinite_cost(void **state)
{
    fixture *f = *state;
    planner_scenario *scenario = create_scenario(f, 4, 1);
    dc_pause_plan plan;
    scenario->ranges[0].required_s = scenario->ranges[2].required_s = 0.06 * LATENCY_S;
    assert_ok(f, dc_pause_plan_create(f->pool, &scenario->problem, &plan, &f->err));
    assert_at_least(plan.cost, INFINITY);

    scenario->problem.max_latency_s = INFINITY;
    assert_at_least(plan_pauses(f, scenario).pauses.count, 2);

    scenario->problem.max_barrier_count = 1;
    assert_ok(f, dc_pause_plan_create(f->pool, &scenario->problem, &plan, &f->err));
    assert_at_least(plan.cost, INFINITY);
}

static void test_fixed_pauses_have_min_duration_and_reach_max_count(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        planner_scenario *scenario = create_scenario(f, 6, 3);
        scenario->problem.has_fixed_durations = scenario->problem.requires_max_count = true;
        scenario->problem.max_latency_s = INFINITY;
        scenario->problem.max_barrier_count = 1 + f->seed % 8;
        dc_pause_plan plan = plan_pauses(f, scenario);
        assert_int_equal(plan.pauses.count, scenario->problem.max_barrier_count < 6
                                                ? scenario->problem.max_barrier_count
                                                : 6);
        for (const dc_pause *pause = plan.pauses.items;
             pause < plan.pauses.items + plan.pauses.count; pause++)
            assert_near(pause->duration_s, scenario->ranges[pause->insertion_point_index].min_s, 0);
    }
}

static void test_target_peak_adds_less_latency_than_lowest_peak(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 50)) {
        planner_scenario *scenario = create_scenario(f, MAX_POINT_COUNT, 1 + f->seed % 3);
        scenario->problem.max_latency_s = 1.3 * LATENCY_S;
        dc_pause_plan lowest_peak_plan = plan_pauses(f, scenario);
        scenario->objective.target_peak =
            (lowest_peak_plan.peaks.items[0] + scenario->objective.baseline_peaks.items[0]) / 2;
        dc_pause_plan plan = plan_pauses(f, scenario);
        assert_at_most(plan.peaks.items[0], scenario->objective.target_peak);
        assert_at_most(plan.latency_s, lowest_peak_plan.latency_s - 1);
    }
}

typedef struct {
    double min_peak;
    double max_common_reduction_fraction; /* the largest that all waveforms' peaks achieve */
} brute_force_optimum;

static double compute_common_reduction_fraction(const planner_scenario *scenario,
                                                const dc_peaks *peaks)
{
    double fraction = 1;
    for (size_t w = 0; w < scenario->profile.waveform_count; w++)
        fraction =
            fmin(fraction, 1 - peaks->items[w] / scenario->objective.baseline_peaks.items[w]);
    return fraction;
}

/* Tries every extension of `pauses` by pauses at `first_index` and later insertion points. */
static void enumerate_plans(const planner_scenario *scenario, dc_pauses *pauses,
                            uint32_t first_index, brute_force_optimum *optimum)
{
    dc_peaks peaks = dc_load_profile_predict_peaks(&scenario->profile, pauses);
    optimum->min_peak = fmin(optimum->min_peak, peaks.items[0]);
    optimum->max_common_reduction_fraction =
        fmax(optimum->max_common_reduction_fraction,
             compute_common_reduction_fraction(scenario, &peaks));
    double remaining_s = scenario->problem.max_latency_s - LATENCY_S - dc_pauses_sum_s(pauses);
    if (pauses->count == scenario->problem.max_barrier_count)
        return;
    for (uint32_t index = first_index; index < scenario->problem.insertion_point_count; index++)
        for (int i = 0; scenario->ranges[index].min_s + i * QUANTUM_S <= remaining_s; i++) {
            pauses->items[pauses->count++] =
                (dc_pause){.insertion_point_index = index,
                           .duration_s = scenario->ranges[index].min_s + i * QUANTUM_S};
            enumerate_plans(scenario, pauses, index + 1, optimum);
            pauses->count--;
        }
}

static brute_force_optimum find_optimum(const planner_scenario *scenario)
{
    brute_force_optimum optimum = {.min_peak = INFINITY};
    enumerate_plans(scenario, &(dc_pauses){0}, 0, &optimum);
    return optimum;
}

static planner_scenario *create_small_scenario(fixture *f, size_t waveform_count)
{
    planner_scenario *scenario = create_scenario(f, 8, waveform_count);
    scenario->problem.max_barrier_count = 1 + f->seed % 3;
    scenario->problem.max_latency_s = LATENCY_S + 12;
    return scenario;
}

/* The cost includes latency, so the plan need not reach the lowest peak. */
static void test_peak_is_near_brute_force_optimum(void **state)
{
    fixture *f = *state;
    double reduction_sum = 0, optimal_reduction_sum = 0;
    while (next_seed(f, 100)) {
        planner_scenario *scenario = create_small_scenario(f, 1);
        double baseline_peak = scenario->objective.baseline_peaks.items[0];
        double peak = plan_pauses(f, scenario).peaks.items[0],
               min_peak = find_optimum(scenario).min_peak;
        assert_at_most(min_peak, peak + 1e-9);
        assert_at_most(peak, min_peak + 0.02 * baseline_peak);
        reduction_sum += 1 - peak / baseline_peak;
        optimal_reduction_sum += 1 - min_peak / baseline_peak;
    }
    assert_at_least(reduction_sum / optimal_reduction_sum, 0.9);
}

static void test_all_peaks_fall_when_brute_force_lowers_all(void **state)
{
    enum { SEED_COUNT = 100 };
    fixture *f = *state;
    size_t feasible_count = 0;
    while (next_seed(f, SEED_COUNT)) {
        planner_scenario *scenario = create_small_scenario(f, 3);
        if (find_optimum(scenario).max_common_reduction_fraction < 0.02)
            continue;
        dc_pause_plan plan = plan_pauses(f, scenario);
        assert_at_least(compute_common_reduction_fraction(scenario, &plan.peaks), 0.001);
        feasible_count++;
    }
    assert_at_least(5 * feasible_count, SEED_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_plans_respect_limits_and_bound),
        TEST(test_plan_uses_required_points_and_omits_excluded_points),
        TEST(test_required_pauses_over_limits_have_infinite_cost),
        TEST(test_fixed_pauses_have_min_duration_and_reach_max_count),
        TEST(test_target_peak_adds_less_latency_than_lowest_peak),
        TEST(test_peak_is_near_brute_force_optimum),
        TEST(test_all_peaks_fall_when_brute_force_lowers_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
