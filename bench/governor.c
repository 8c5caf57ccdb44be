/* Compares the frames that the governor (the power and thermal controller) misses on random
 * simulated devices with those of three simpler control policies, the baselines, and of a
 * clairvoyant (oracle) policy. It also measures the governor's CPU time. A stage is a subgraph of
 * the model.
 *
 *     bench_governor [FIRST_SEED [COUNT]]
 *
 * The default seeds are the test set. For tuning, use other seeds, such as 1001 and up. */
#include "clocks.h"
#include "random_scenario.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/quantile.h"
#include "sim/policy.h"
#include "sim/simulate.h"

#include <stdio.h>
#include <stdlib.h>

/* The result columns are the policies, the best baseline for each scenario, and the clairvoyant
 * policy under the governor's rule that the battery's limit takes priority. */
enum { BEST_BASELINE = DECREST_POLICIES, LIMITED_CLAIRVOYANT, COLUMN_COUNT };
enum { MAX_CAUSES = 12 };

static const double TIE_TOLERANCE = 0.005; /* as a fraction of frames */
static const double TARGET_GAP = 0.02, TARGET_LOSS_FRACTION = 0.1, TARGET_ADVICE_S = 5e-6;

typedef struct {
    uint64_t seed;
    double missed_fractions[COLUMN_COUNT];
    double plan_change_count;
    double mean_power_w, served_fraction; /* of the governor's inference */
    bool has_shut_down;
    const char *main_cause;
} scenario_result;

/* Missed frames, summed over the scenarios and grouped by the constraint that the governor was
 * reporting (decrest_advice.restraint). */
typedef struct {
    const char *name;
    double governor_missed_fraction, clairvoyant_missed_fraction;
} miss_cause;

static miss_cause causes[MAX_CAUSES];

static void exit_on_error(decrest_status status, const decrest_error *err)
{
    if (status == DECREST_OK)
        return;
    fprintf(stderr, "%s\n", err->message);
    exit(1);
}

static const char *get_cause_name(const decrest_simulation *simulation, const decrest_moment *bin)
{
    if (isnan(bin->latency_s))
        return "the device is off";
    const char *constraint = NULL;
    for (size_t i = 0; i < simulation->change_count && simulation->changes[i].time_s <= bin->time_s;
         i++)
        constraint = simulation->changes[i].advice.restraint;
    return constraint ? constraint : "no constraint";
}

/* Returns the index of `name` in `causes`. Once the table is full, the last entry is reused. */
static size_t intern_cause(const char *name)
{
    size_t index = 0;
    while (index + 1 < MAX_CAUSES && causes[index].name && strcmp(causes[index].name, name) != 0)
        index++;
    causes[index].name = name;
    return index;
}

/* Adds `simulation` to `causes`. Returns the cause under which the governor missed the most frames
 * relative to the clairvoyant policy. */
static const char *accumulate_causes(const decrest_simulation *simulation)
{
    const decrest_simulated_run *governor_run = &simulation->runs[DECREST_GOVERNED];
    double regrets[MAX_CAUSES] = {0};
    size_t bin_count = governor_run->moment_count, main_index = 0;
    for (size_t i = 0; i < bin_count; i++) {
        const decrest_moment *bin = &governor_run->moments[i];
        double clairvoyant_missed_fraction =
            simulation->runs[DECREST_CLAIRVOYANT].moments[i].missed;
        size_t cause_index = intern_cause(get_cause_name(simulation, bin));
        causes[cause_index].governor_missed_fraction += bin->missed / (double)bin_count;
        causes[cause_index].clairvoyant_missed_fraction +=
            clairvoyant_missed_fraction / (double)bin_count;
        regrets[cause_index] += bin->missed - clairvoyant_missed_fraction;
    }
    for (size_t i = 0; i < MAX_CAUSES; i++)
        if (regrets[i] > regrets[main_index])
            main_index = i;
    return causes[main_index].name;
}

/* Returns the fraction of frames missed. The limit applies only if the device has an onset line. */
static double simulate_limited_clairvoyant(const dc_scenario *scenario, uint32_t variant_index)
{
    dc_plant plant;
    dc_plant_init(&plant, scenario);
    dc_clairvoyant clairvoyant = {.variant_index = variant_index,
                                  .respects_limit = !isnan(scenario->specs.onset_v)};
    dc_plant_input input = {.segments = {dc_segment_make(0, plant.stage_count, DECREST_NPU)},
                            .segment_count = 1};
    double missed_sum = 0;
    while (plant.time_s < scenario->duration_s) {
        dc_clairvoyant_decide(&clairvoyant, &plant, &input);
        dc_plant_output output = dc_plant_evaluate(&plant, &input);
        dc_plant_step(&plant, &output);
        missed_sum += output.missed_fraction;
    }
    return missed_sum / scenario->duration_s;
}

static scenario_result run_scenario(uint64_t seed)
{
    decrest_error err;
    dc_scenario scenario;
    decrest_simulation simulation;
    dc_pool *pool = dc_pool_new(NULL);
    generate_random_scenario(seed, &scenario);
    exit_on_error(dc_simulate(pool, &scenario, UINT32_MAX, NULL, &simulation, &err), &err);
    const decrest_simulated_run *run = &simulation.runs[DECREST_GOVERNED];
    scenario_result result = {.seed = seed,
                              .missed_fractions = {[BEST_BASELINE] = 1, [LIMITED_CLAIRVOYANT] = 1},
                              .plan_change_count = run->plan_changes,
                              .mean_power_w = run->rate_hz > 0 ? run->energy_j * run->rate_hz : 0,
                              .served_fraction = run->rate_hz / scenario.app.rate_hz,
                              .has_shut_down = !isnan(run->off_s)};
    result.main_cause = accumulate_causes(&simulation);
    double *missed_fractions = result.missed_fractions;
    for (size_t policy = 0; policy < DECREST_POLICIES; policy++) {
        missed_fractions[policy] = simulation.runs[policy].missed;
        if (policy != DECREST_GOVERNED && policy != DECREST_CLAIRVOYANT)
            missed_fractions[BEST_BASELINE] =
                fmin(missed_fractions[BEST_BASELINE], missed_fractions[policy]);
    }
    for (uint32_t i = 0; i < DC_CLAIRVOYANT_VARIANT_COUNT; i++)
        missed_fractions[LIMITED_CLAIRVOYANT] =
            fmin(missed_fractions[LIMITED_CLAIRVOYANT], simulate_limited_clairvoyant(&scenario, i));
    dc_pool_free(pool);
    return result;
}

/* Positive if the governor missed more frames than the best baseline. */
static double get_loss(const scenario_result *result)
{
    return result->missed_fractions[DECREST_GOVERNED] - result->missed_fractions[BEST_BASELINE];
}

static int compare_losses_descending(const void *a, const void *b)
{
    return dc_compare_values(get_loss(b), get_loss(a));
}

/* Sorts `fractions`, prints their distribution, and returns their mean. */
static double print_row(const char *name, double *fractions, size_t count)
{
    double mean = 0;
    size_t under_one_percent_count = 0;
    dc_sort_doubles(fractions, count);
    for (size_t i = 0; i < count; i++) {
        mean += fractions[i] / (double)count;
        under_one_percent_count += fractions[i] < 0.01;
    }
    printf("%-26s %6.2f %6.2f %6.2f %6.2f %6.2f %8zu\n", name, 100 * mean,
           100 * fractions[count / 2], 100 * fractions[count * 3 / 4],
           100 * fractions[count * 9 / 10], 100 * fractions[count - 1], under_one_percent_count);
    return mean;
}

/* `scratch` has `count` elements. */
static void print_distributions(const scenario_result *results, size_t count, double *scratch)
{
    double means[COLUMN_COUNT];
    printf("%-26s %6s %6s %6s %6s %6s %8s\n", "Frames missed, % (simulated)", "mean", "median",
           "p75", "p90", "worst", "under 1%");
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        const char *name = column == BEST_BASELINE         ? "best baseline per device"
                           : column == LIMITED_CLAIRVOYANT ? "clairvoyant within limit"
                                                           : decrest_policy_names()[column];
        for (size_t i = 0; i < count; i++)
            scratch[i] = results[i].missed_fractions[column];
        means[column] = print_row(name, scratch, count);
    }
    for (size_t i = 0; i < count; i++)
        scratch[i] = results[i].missed_fractions[DECREST_GOVERNED] -
                     results[i].missed_fractions[DECREST_CLAIRVOYANT];
    print_row("decrest minus clairvoyant", scratch, count);
    for (size_t i = 0; i < count; i++)
        scratch[i] = results[i].plan_change_count;
    dc_sort_doubles(scratch, count);
    printf("\nPlan changes in 30 minutes: median %.0f, p90 %.0f, max %.0f\n", scratch[count / 2],
           scratch[count * 9 / 10], scratch[count - 1]);

    double governor_mean = means[DECREST_GOVERNED];
    double baseline_mean = fmin(means[DECREST_NPU_ONLY],
                                fmin(means[DECREST_ALWAYS_SUSTAINED], means[DECREST_FIXED_RULES]));
    double gap = governor_mean - means[DECREST_CLAIRVOYANT];
    printf("Miss ratio to the best baseline: %.3f; to the best per device: %.3f\n",
           governor_mean / baseline_mean, governor_mean / means[BEST_BASELINE]);
    printf("Gap to the clairvoyant: %.2f percentage points (target %.0f)%s\n", 100 * gap,
           100 * TARGET_GAP, gap <= TARGET_GAP ? "" : "  MISS");
}

static void print_power_and_shutdowns(const scenario_result *results, size_t count)
{
    double power_sum_w = 0, served_fraction_sum = 0;
    size_t shutdown_count = 0;
    for (size_t i = 0; i < count; i++) {
        power_sum_w += results[i].mean_power_w;
        served_fraction_sum += results[i].served_fraction;
        shutdown_count += results[i].has_shut_down;
    }
    printf("Mean inference power: %.3f W, or %.3f W per full frame rate; shutdowns: %zu\n",
           power_sum_w / (double)count, power_sum_w / served_fraction_sum, shutdown_count);
}

static void print_losses(scenario_result *results, size_t count)
{
    size_t win_count = 0, loss_count = 0, clairvoyant_loss_count = 0;
    for (size_t i = 0; i < count; i++) {
        const double *fractions = results[i].missed_fractions;
        clairvoyant_loss_count +=
            fractions[LIMITED_CLAIRVOYANT] - fractions[BEST_BASELINE] > TIE_TOLERANCE;
        win_count += get_loss(&results[i]) < -TIE_TOLERANCE;
        loss_count += get_loss(&results[i]) > TIE_TOLERANCE;
    }
    double max_loss_count = TARGET_LOSS_FRACTION * (double)count;
    printf("Against the best baseline per device: %zu wins, %zu ties, %zu losses (target %.0f)%s\n",
           win_count, count - win_count - loss_count, loss_count, max_loss_count,
           (double)loss_count <= max_loss_count ? "" : "  MISS");
    printf("The clairvoyant within the limit has %zu losses\n", clairvoyant_loss_count);
    qsort(results, count, sizeof *results, compare_losses_descending);
    for (size_t i = 0; i < loss_count; i++) {
        const double *missed_fractions = results[i].missed_fractions;
        printf("  seed %4llu: %6.2f%% against %6.2f%% (clairvoyant %6.2f%%); %s\n",
               (unsigned long long)results[i].seed, 100 * missed_fractions[DECREST_GOVERNED],
               100 * missed_fractions[BEST_BASELINE], 100 * missed_fractions[DECREST_CLAIRVOYANT],
               results[i].main_cause);
    }
}

/* The cost table has a latency for each single stage and the full model, in every configuration. */
static void measure_decision_time(uint32_t stage_count, uint32_t in_flight)
{
    enum { ITERATION_COUNT = 20 };
    decrest_error err;
    dc_pool *pool = dc_pool_new(NULL);
    dc_scenario scenario;
    dc_plant plant;
    dc_policy_state state;
    generate_random_scenario(0, &scenario);
    dc_plant_init(&plant, &scenario);
    exit_on_error(dc_policy_init(&state, DECREST_GOVERNED, 0, &plant, &err), &err);
    dc_cost_table costs = state.costs;
    costs.stage_count = stage_count;
    costs.latencies_s = DC_NEW(pool, double, dc_cost_table_get_entry_count(&costs));
    for (size_t i = 0; i < dc_cost_table_get_entry_count(&costs); i++) {
        size_t range_index = i / DC_SIM_CONFIG_COUNT;
        size_t first = range_index / stage_count, end = range_index % stage_count + 1;
        bool is_profiled = end == first + 1 || end - first == stage_count;
        costs.latencies_s[i] =
            is_profiled ? (double)(end - first) * 1e-3 * (1 + dc_random_uniform(&plant.random))
                        : INFINITY;
    }

    const dc_objective objective = {.goal = DECREST_BY_LOAD,
                                    .in_flight_count = in_flight,
                                    .config_mask = (1u << DC_SIM_CONFIG_COUNT) - 1};
    double start_s = get_cpu_time_s();
    for (int i = 0; i < ITERATION_COUNT; i++) {
        dc_governor_observe(&state.governor, i, dc_plant_get_true_conditions(&plant),
                            &state.activity);
        exit_on_error(dc_governor_decide(pool, &state.governor, &state.workload, &costs, &objective,
                                         &state.active_placement, &state.decision, &err),
                      &err);
    }
    printf("Governor update (once a second), %2u stages, %u in flight: %6.0f us (measured)\n",
           stage_count, in_flight, 1e6 * (get_cpu_time_s() - start_s) / (double)ITERATION_COUNT);
    dc_pool_free(pool);
}

static void measure_advice_time(void)
{
    enum { ITERATION_COUNT = 1000000 };
    decrest_error err;
    decrest_governor *governor;
    exit_on_error(decrest_governor_open(NULL, NULL, &governor, &err), &err);
    double start_s = dc_now_s();
    for (int i = 0; i < ITERATION_COUNT; i++)
        decrest_governor_note(governor, DECREST_NPU,
                              1e-6 + decrest_governor_advice(governor).interval_s);
    double mean_s = (dc_now_s() - start_s) / (double)ITERATION_COUNT;
    decrest_governor_close(governor);
    printf("decrest_governor_advice and _note, per request: %.3f us (measured; target %.0f)%s\n",
           1e6 * mean_s, 1e6 * TARGET_ADVICE_S, mean_s < TARGET_ADVICE_S ? "" : "  MISS");
}

int main(int argc, char **argv)
{
    uint64_t first_seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : TEST_SEED_COUNT;
    dc_pool *pool = dc_pool_new(NULL);
    scenario_result *results = DC_NEW(pool, scenario_result, count);
    double *scratch = DC_NEW(pool, double, count);
    if (!count || !results || !scratch) {
        fputs("usage: bench_governor [FIRST_SEED [COUNT]]\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < count; i++)
        results[i] = run_scenario(first_seed + i);
    print_distributions(results, count, scratch);
    print_power_and_shutdowns(results, count);
    print_losses(results, count);
    printf("\nPercentage points of the mean, by the governor's constraint (clairvoyant in "
           "parentheses):\n");
    for (size_t i = 0; i < MAX_CAUSES && causes[i].name; i++)
        printf("  %5.2f (%5.2f) %s\n", 100 * causes[i].governor_missed_fraction / (double)count,
               100 * causes[i].clairvoyant_missed_fraction / (double)count, causes[i].name);
    dc_pool_free(pool);
    putchar('\n');
    for (uint32_t in_flight = 1; in_flight <= 4; in_flight *= 2) {
        measure_decision_time(12, in_flight);
        measure_decision_time(DC_MAX_STAGES, in_flight);
    }
    measure_advice_time();
    return 0;
}
