/* The search for the best placement: the compute unit of each stage (subgraph) of a model.
 * planner/planner.h defines the terms. */
#include "support.h"

#include "planner/planner.h"

/* Every segment starts with an infinite latency, and configuration i is on unit i. */
static dc_cost_table create_costs(fixture *f, uint32_t stage_count, uint32_t config_count)
{
    dc_cost_table costs = {.stage_count = stage_count, .config_count = config_count};
    costs.latencies_s = DC_NEW(f->pool, double, dc_cost_table_get_entry_count(&costs));
    for (size_t i = 0; i < dc_cost_table_get_entry_count(&costs); i++)
        costs.latencies_s[i] = INFINITY;
    for (uint32_t i = 0; i < config_count; i++)
        costs.configs[i] = (dc_exec_config){.unit_index = i, .power_w = 1};
    return costs;
}

/* Latencies are not additive, some segments cannot run, and configurations 2 and 3 share a unit. */
static dc_cost_table generate_costs(fixture *f)
{
    dc_random *random = &f->random;
    uint32_t stage_count = 1 + dc_random_below(random, 6);
    dc_cost_table costs = create_costs(f, stage_count, 1 + dc_random_below(random, 4));
    for (uint32_t i = 0; i < costs.config_count; i++) {
        costs.configs[i] = (dc_exec_config){.unit_index = i == 3 ? 2 : i,
                                            .power_w = 1 + 8 * dc_random_uniform(random)};
        for (uint32_t first = 0; first < stage_count; first++)
            for (uint32_t end = first + 1; end <= stage_count; end++)
                if (dc_random_below(random, 6))
                    *dc_cost_table_get_entry(&costs, dc_segment_make(first, end, i)) =
                        (end - first) * (0.5 + dc_random_uniform(random));
    }
    for (size_t source = 0; source < DC_MAX_UNITS; source++)
        for (size_t destination = 0; destination < DC_MAX_UNITS; destination++)
            costs.transfer_latency_s[source][destination] = 0.4 * dc_random_uniform(random);
    return costs;
}

/* Ordered lexicographically; lower is better. */
typedef struct {
    double lateness_s, score;
} placement_cost;

/* A reference implementation that shares no code with the planner. */
static placement_cost evaluate_placement(const dc_cost_table *costs, const dc_objective *objective,
                                         const dc_placement *placement)
{
    double latency_s = 0, energy_j = 0, bottleneck_s = 0, busy_s[DC_MAX_UNITS] = {0};
    uint32_t previous_unit = 0;
    for (uint32_t i = 0; i < placement->segment_count; i++) {
        dc_segment segment = placement->segments[i];
        dc_exec_config exec_config = costs->configs[segment.config_index];
        uint32_t unit = exec_config.unit_index;
        double time_s = *dc_cost_table_get_entry(costs, segment);
        if (!(objective->config_mask >> segment.config_index & 1) || isinf(time_s) ||
            (i && unit == previous_unit))
            return (placement_cost){INFINITY, INFINITY};
        latency_s += time_s + (i ? costs->transfer_latency_s[previous_unit][unit] : 0);
        energy_j += time_s * exec_config.power_w;
        busy_s[unit] += time_s;
        bottleneck_s = fmax(bottleneck_s, busy_s[unit]);
        previous_unit = unit;
    }
    double period_s = fmax(bottleneck_s, latency_s / objective->in_flight_count);
    const double scores[] = {
        [DECREST_BY_LOAD] = objective->in_flight_count > 1 ? period_s : latency_s,
        [DECREST_LATENCY] = latency_s,
        [DECREST_THROUGHPUT] = period_s,
        [DECREST_ENERGY] = energy_j,
    };
    double lateness_s = objective->deadline_s > 0 ? fmax(0, latency_s - objective->deadline_s) : 0;
    return (placement_cost){lateness_s, scores[objective->goal]};
}

/* Lowers *min_cost to the minimum over all completions of `prefix`. */
static void search_exhaustively(const dc_cost_table *costs, const dc_objective *objective,
                                dc_placement *prefix, placement_cost *min_cost)
{
    uint32_t first =
        prefix->segment_count ? prefix->segments[prefix->segment_count - 1].end_stage : 0;
    if (first == costs->stage_count) {
        placement_cost cost = evaluate_placement(costs, objective, prefix);
        if (cost.lateness_s < min_cost->lateness_s ||
            (cost.lateness_s == min_cost->lateness_s && cost.score < min_cost->score))
            *min_cost = cost;
    }
    for (uint32_t end = first + 1; end <= costs->stage_count; end++) {
        for (uint32_t i = 0; i < costs->config_count; i++) {
            prefix->segments[prefix->segment_count++] =
                (dc_segment){.first_stage = first, .end_stage = end, .config_index = i};
            search_exhaustively(costs, objective, prefix, min_cost);
            prefix->segment_count--;
        }
    }
}

static void test_search_matches_exhaustive_search(void **state)
{
    fixture *f = *state;
    size_t multi_segment_count = 0, late_count = 0, infeasible_count = 0;
    while (next_seed(f, 1200)) {
        dc_cost_table costs = generate_costs(f);
        dc_objective objective = {.goal = (decrest_goal)(f->seed % 4),
                                  .in_flight_count = 1 + dc_random_below(&f->random, 4),
                                  .config_mask = UINT32_MAX};
        if (dc_random_below(&f->random, 2))
            objective.deadline_s = costs.stage_count * (0.5 + 0.7 * dc_random_uniform(&f->random));
        if (!dc_random_below(&f->random, 4))
            objective.config_mask = dc_random_below(&f->random, 16);

        dc_placement placement;
        placement_cost expected = {INFINITY, INFINITY};
        search_exhaustively(&costs, &objective, &(dc_placement){0}, &expected);
        assert_ok(f, dc_placement_search(f->pool, &costs, &objective, &placement, &f->err));
        assert_int_equal(placement.segment_count == 0, isinf(expected.score) != 0);
        infeasible_count += !placement.segment_count;
        if (!placement.segment_count)
            continue;
        for (uint32_t i = 0; i < placement.segment_count; i++)
            assert_int_equal(placement.segments[i].first_stage,
                             i ? placement.segments[i - 1].end_stage : 0);
        assert_int_equal(placement.segments[placement.segment_count - 1].end_stage,
                         costs.stage_count);
        placement_cost actual = evaluate_placement(&costs, &objective, &placement);
        assert_near(actual.lateness_s, expected.lateness_s, 1e-9);
        assert_near(actual.score, expected.score, 1e-9);
        dc_cost_estimate estimate = dc_placement_estimate_cost(&costs, &objective, &placement);
        assert_near(estimate.score, expected.score, 1e-9);
        multi_segment_count += placement.segment_count > 1;
        late_count += expected.lateness_s > 0;
    }
    assert_greater_than(multi_segment_count, 100);
    assert_greater_than(late_count, 100);
    assert_greater_than(infeasible_count, 10);
}

/* Returns the best placement as one digit per segment: its configuration index. */
static const char *find_placement(fixture *f, const dc_cost_table *costs, decrest_goal goal,
                                  double deadline_s)
{
    const dc_objective objective = {.goal = goal,
                                    .in_flight_count = 2,
                                    .deadline_s = deadline_s,
                                    .config_mask = 1 << 0 | 1 << 1};
    dc_placement placement;
    assert_ok(f, dc_placement_search(f->pool, costs, &objective, &placement, &f->err));
    char *digits = DC_NEW(f->pool, char, DC_MAX_STAGES + 1);
    for (uint32_t i = 0; i < placement.segment_count; i++)
        digits[i] = (char)('0' + placement.segments[i].config_index);
    return digits;
}

static void test_goal_deadline_and_transfer_latency_change_placement(void **state)
{
    fixture *f = *state;
    dc_cost_table costs = create_costs(f, 2, 2);
    costs.configs[0].power_w = 9;
    *dc_cost_table_get_entry(&costs, dc_segment_make(0, 2, 0)) = 10;
    *dc_cost_table_get_entry(&costs, dc_segment_make(0, 2, 1)) = 16;
    *dc_cost_table_get_entry(&costs, dc_segment_make(0, 1, 0)) = 6;
    *dc_cost_table_get_entry(&costs, dc_segment_make(1, 2, 1)) = 7;
    assert_string_equal(find_placement(f, &costs, DECREST_LATENCY, 0), "0");
    assert_string_equal(find_placement(f, &costs, DECREST_THROUGHPUT, 0), "01");
    assert_string_equal(find_placement(f, &costs, DECREST_ENERGY, 0), "1");
    assert_string_equal(find_placement(f, &costs, DECREST_ENERGY, 14), "01");
    assert_string_equal(find_placement(f, &costs, DECREST_ENERGY, 1), "0");
    costs.transfer_latency_s[0][1] = 8;
    assert_string_equal(find_placement(f, &costs, DECREST_THROUGHPUT, 0), "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_search_matches_exhaustive_search),
        TEST(test_goal_deadline_and_transfer_latency_change_placement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
