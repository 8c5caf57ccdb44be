/* dc_select_with_retries selects barriers (inserted nodes that pause the NPU), and replaces those
 * that fail to compile or that the compiler folds away. The linker substitutes a fake compiler for
 * the real one. */
#include "support.h"

#include "base/number.h"
#include "faults.h"
#include "split/selection.h"

enum { MAX_POINT_COUNT = 12, SAMPLE_COUNT = 64 };

typedef struct {
    bool is_folded[MAX_POINT_COUNT];
    bool is_crashing_pair[MAX_POINT_COUNT][MAX_POINT_COUNT];
    size_t max_count_in_budget;
} fake_compiler;

static fake_compiler compiler;

/* Insertion point i lies at tensor "t<i>". */
static dc_validation validate_points(const dc_barrier_config *barrier_config)
{
    dc_validation validation = {0};
    for (size_t i = 0; i < barrier_config->count; i++) {
        uint32_t insertion_point_index = barrier_config->items[i].insertion_point_index;
        if (compiler.is_folded[insertion_point_index])
            validation.barrier_errors[i] = "folded";
        for (size_t j = 0; j < barrier_config->count; j++)
            if (compiler.is_crashing_pair[insertion_point_index]
                                         [barrier_config->items[j].insertion_point_index])
                validation.failure = "crashed";
    }
    if (barrier_config->count > compiler.max_count_in_budget) {
        validation.violation = DC_OVER_BUDGET;
        validation.violation_reason = "over the budget";
    }
    return validation;
}

WRAP(decrest_status, dc_split_builds_compile, dc_pool *pool, const dc_baseline *baseline,
     const dc_criteria *criteria, dc_split_build *const *builds, size_t count, decrest_error *err)
{
    (void)baseline, (void)criteria;
    for (size_t i = 0; i < count; i++) {
        dc_split_build *build = builds[i];
        DC_TRY(dc_barriers_find(pool, build->model, &build->barriers, err));
        dc_barrier_config barrier_config = {.count = build->barriers.count};
        for (size_t b = 0; b < barrier_config.count; b++) {
            dc_str name = build->model->tensors.items[build->barriers.items[b].tensor].name;
            uint64_t insertion_point_index = 0;
            assert_true(dc_str_consume_prefix(&name, "t"));
            assert_true(dc_consume_uint(&name, &insertion_point_index));
            barrier_config.items[b].insertion_point_index = (uint32_t)insertion_point_index;
        }
        build->validation = validate_points(&barrier_config);
    }
    return DECREST_OK;
}

typedef struct {
    decrest_observer observer;
    dc_baseline baseline;
    dc_insertion_points points;
    double currents[SAMPLE_COUNT], times_s[MAX_POINT_COUNT];
    dc_load_profile profile;
    dc_goal goal;
    dc_validator validator;
} selection_scenario;

static selection_scenario *create_scenario(fixture *f, decrest_strategy strategy,
                                           uint32_t insertion_point_count)
{
    selection_scenario *scenario = DC_NEW(f->pool, selection_scenario, 1);
    const char *description = "input x; Relu x -> t0;";
    for (uint32_t i = 0; i < insertion_point_count; i++)
        description = dc_format(f->pool, "%s Relu t%u -> t%u;", description, i, i + 1);
    scenario->baseline =
        (dc_baseline){.observer = &scenario->observer, .model = open_model(f, description)};
    for (uint32_t i = 0; i < insertion_point_count; i++) {
        dc_str name = dc_str_from_cstr(dc_format(f->pool, "t%u", i));
        dc_insertion_point point = {
            .fence = {.tensor = dc_map_get(&scenario->baseline.model->tensor_ids, name),
                      .type = {.element = DC_FLOAT32}},
            .gate_s = 0.1,
            .step_s = 0.1};
        assert_true(DC_PUSH(f->pool, scenario->points.list, point));
        scenario->times_s[i] = 5 * i + 1 + dc_random_below(&f->random, 4);
    }
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        scenario->currents[i] = 1 + dc_random_uniform(&f->random);
    scenario->profile = (dc_load_profile){
        .sample_count = SAMPLE_COUNT,
        .step_s = 1,
        .waveforms = {{.currents = scenario->currents, .time_constant_s = 2, .gain = -expm1(-0.5)}},
        .waveform_count = 1,
        .insertion_point_times_s = scenario->times_s};
    dc_pauses no_pauses = {.count = 0};
    scenario->goal = (dc_goal){.profile = &scenario->profile,
                               .objective = {.baseline_peaks = dc_load_profile_predict_peaks(
                                                 &scenario->profile, &no_pauses),
                                             .waveform_count = 1,
                                             .baseline_latency_s = SAMPLE_COUNT},
                               .max_latency_s = INFINITY,
                               .strategy = strategy,
                               .seed = f->seed,
                               .max_barrier_count = 1 + dc_random_below(&f->random, 4),
                               .max_compiles = 100,
                               .pause_s = 0.2,
                               .duration_factor = 1};
    scenario->validator = (dc_validator){.pool = f->pool,
                                         .baseline = &scenario->baseline,
                                         .points = &scenario->points,
                                         .form = DECREST_FENCE};
    assert_ok(f, dc_validator_init(&scenario->validator, &f->err));
    compiler = (fake_compiler){.max_count_in_budget = DC_MAX_BARRIERS};
    return scenario;
}

static uint32_t generate_point_count(fixture *f)
{
    return 1 + dc_random_below(&f->random, MAX_POINT_COUNT);
}

static dc_barrier_config select_points(fixture *f, selection_scenario *scenario)
{
    dc_selection selection;
    assert_ok(f, dc_select_with_retries(&scenario->validator, &scenario->goal, false, &selection,
                                        &f->err));
    return selection.candidate ? selection.candidate->barrier_config : (dc_barrier_config){0};
}

/* The reference, which is Algorithm 1 of arXiv 2607.16555: validates each insertion point in order
 * of rank, together with the points accepted so far. */
static dc_barrier_config select_one_point_at_a_time(fixture *f, const selection_scenario *scenario)
{
    dc_goal unlimited_goal = scenario->goal;
    dc_barrier_config ranked_config, accepted_config = {0};
    unlimited_goal.max_barrier_count = MAX_POINT_COUNT;
    assert_ok(f, dc_barrier_config_create(f->pool, &scenario->points, NULL, &unlimited_goal,
                                          &ranked_config, &f->err));
    for (size_t i = 0;
         i < ranked_config.count && accepted_config.count < scenario->goal.max_barrier_count; i++) {
        accepted_config.items[accepted_config.count++] = ranked_config.items[i];
        dc_validation validation = validate_points(&accepted_config);
        accepted_config.count -= dc_validation_get_reason(&validation) != NULL;
    }
    return accepted_config;
}

static void test_retrying_equals_validating_one_point_at_a_time(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 500)) {
        selection_scenario *scenario = create_scenario(
            f, f->seed % 2 ? DECREST_PAPR : DECREST_RANDOM, generate_point_count(f));
        for (size_t i = 0; i < MAX_POINT_COUNT; i++) {
            compiler.is_folded[i] = dc_random_below(&f->random, 5) == 0;
            compiler.is_crashing_pair[i][dc_random_below(&f->random, MAX_POINT_COUNT)] = i % 2;
        }
        dc_barrier_config expected = select_one_point_at_a_time(f, scenario),
                          actual = select_points(f, scenario);
        assert_int_equal(actual.count, expected.count);
        for (size_t i = 0; i < actual.count; i++)
            assert_int_equal(actual.items[i].insertion_point_index,
                             expected.items[i].insertion_point_index);
    }
}

static void test_passing_config_is_compiled_once(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 40)) {
        uint32_t insertion_point_count = generate_point_count(f);
        selection_scenario *scenario = create_scenario(f, f->seed % 4, insertion_point_count);
        assert_int_equal(select_points(f, scenario).count,
                         scenario->goal.max_barrier_count < insertion_point_count
                             ? scenario->goal.max_barrier_count
                             : insertion_point_count);
        assert_int_equal(scenario->validator.compile_count, 1);
    }
}

static void test_barriers_are_dropped_until_latency_is_within_budget(void **state)
{
    fixture *f = *state;
    while (next_seed(f, 40)) {
        selection_scenario *scenario = create_scenario(f, f->seed % 4, MAX_POINT_COUNT);
        compiler.max_count_in_budget =
            dc_random_below(&f->random, (uint32_t)scenario->goal.max_barrier_count);
        assert_int_equal(select_points(f, scenario).count, compiler.max_count_in_budget);
        assert_int_equal(scenario->validator.rejections.count, 0);
    }
}

static void test_retrying_stops_at_compile_limit(void **state)
{
    fixture *f = *state;
    selection_scenario *scenario = create_scenario(f, DECREST_PAPR, MAX_POINT_COUNT);
    memset(compiler.is_folded, true, sizeof compiler.is_folded);
    scenario->goal.max_barrier_count = 2;
    scenario->goal.max_compiles = 3;
    assert_int_equal(select_points(f, scenario).count, 0);
    assert_int_equal(scenario->validator.compile_count, 3);
    assert_int_equal(scenario->validator.rejections.count, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_retrying_equals_validating_one_point_at_a_time),
        TEST(test_passing_config_is_compiled_once),
        TEST(test_barriers_are_dropped_until_latency_is_within_budget),
        TEST(test_retrying_stops_at_compile_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
