/* Fits the device constants (the parameters of the NPU's latency and current models) to the
 * measurements in Table 1 of arXiv 2607.16555, and prints the cross-validation errors. The metrics
 * are latency, peak current and PAPR (peak-to-average power ratio), estimated from the compiler's
 * schedule of NPU operations. A split model has barriers; these are fences, which pause the matrix
 * unit. */
#include "calibrate/constants.h"
#include "htp/compile.h"
#include "htp/estimate.h"
#include "rate_bounds.h"
#include "split/context.h"
#include "split/goal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_BARRIER_COUNT = 4, MODEL_COUNT = 6, ROW_COUNT = 2 * MODEL_COUNT };

/* The paper splits a model whose PAPR is above papr_threshold. pause_s is the duration of a
 * fence. */
static const double papr_threshold = 2.0, pause_s = 0.16e-3, prior_weight = 0.1;

/* The tensors at which the barriers are inserted. */
static const char *const mobilenet_barriers[] = {
    "/blocks/blocks.3/blocks.3.1/Add_output_0", "/blocks/blocks.3/blocks.3.3/Add_output_0",
    "/blocks/blocks.3/blocks.3.5/Add_output_0", "/blocks/blocks.3/blocks.3.7/Add_output_0", NULL};
static const char *const hiera_barriers[] = {"/patch_embed/Transpose_output_0",
                                             "/blocks.0/Add_1_output_0", NULL};

/* Each model has two rows: the original, and the one with barriers. */
static const struct {
    const char *name;
    const char *const *barriers;
    double metrics[2][DC_METRIC_COUNT];
} models[MODEL_COUNT] = {
    {.name = "mobilenetv4-224",
     .barriers = mobilenet_barriers,
     .metrics = {{2.04e-3, 1.99, 1.57}, {2.56e-3, 1.54, 1.28}}},
    {.name = "mobilenetv4-512",
     .barriers = mobilenet_barriers,
     .metrics = {{6.18e-3, 3.06, 2.43}, {7.07e-3, 1.85, 1.49}}},
    {.name = "mobilenetv4-768",
     .barriers = mobilenet_barriers,
     .metrics = {{19.95e-3, 3.12, 2.60}, {20.70e-3, 1.94, 1.64}}},
    {.name = "mobilenetv4-1024",
     .barriers = mobilenet_barriers,
     .metrics = {{47.63e-3, 3.04, 2.60}, {48.42e-3, 2.51, 2.12}}},
    {.name = "hiera-224",
     .barriers = hiera_barriers,
     .metrics = {{6.29e-3, 1.74, 1.53}, {8.54e-3, 1.36, 1.62}}},
    {.name = "hiera-384",
     .barriers = hiera_barriers,
     .metrics = {{26.33e-3, 2.07, 1.66}, {32.90e-3, 2.06, 1.91}}},
};

typedef struct {
    dc_pool *pool;
    dc_device built_in_device, prior_device;
    dc_compilation rows[ROW_COUNT];
} table1_benchmark;

typedef struct {
    double metrics[ROW_COUNT][DC_METRIC_COUNT];
} estimate_table;

/* Whether `row` is in the training set of the fit that estimates `test_row`. */
typedef bool (*row_filter)(size_t row, size_t test_row);

static const double *get_measured_metrics(size_t row)
{
    return models[row / 2].metrics[row % 2];
}

static bool is_hiera(size_t row)
{
    return models[row / 2].barriers == hiera_barriers;
}

/* Hiera's split rows are a test set, and are in no fit. */
static bool is_training_row(size_t row)
{
    return row % 2 == 0 || !is_hiera(row);
}

static bool is_any_row(size_t row, size_t test_row)
{
    (void)row, (void)test_row;
    return true;
}

static bool is_other_row(size_t row, size_t test_row)
{
    return row != test_row;
}

static bool is_other_model(size_t row, size_t test_row)
{
    return row / 2 != test_row / 2;
}

static bool is_other_network(size_t row, size_t test_row)
{
    return is_hiera(row) != is_hiera(test_row);
}

/* Compiles the two rows of a model, with the fences that `decrest split --at` builds. */
static decrest_status compile_model(table1_benchmark *bench, const char *path,
                                    const char *const *tensors, dc_compilation rows[2],
                                    decrest_error *err)
{
    static const decrest_verify_options options = {.output_check = DECREST_NOWHERE};
    const dc_model *model;
    dc_split_context context;
    dc_explicit_point explicit_points[MAX_BARRIER_COUNT] = {0};
    size_t count = 0;
    DC_TRY(dc_model_open(bench->pool, path, &model, err));
    DC_TRY(dc_split_context_open(bench->pool, model, &options, &context, err));
    for (; tensors[count]; count++)
        DC_TRY(dc_baseline_find_tensor(&context.baseline, tensors[count],
                                       &explicit_points[count].tensor, err));
    DC_TRY(dc_split_context_compile(bench->pool, &context, explicit_points, count, err));

    dc_barrier_spec specs[MAX_BARRIER_COUNT];
    for (size_t i = 0; i < count; i++) {
        const dc_insertion_point *point =
            &context.points.list.items[context.first_explicit_index + i];
        specs[i] = point->fence;
        specs[i].step_count = dc_insertion_point_count_steps(point, pause_s);
    }
    rows[0] = *context.baseline.compiled;
    rows[1] = (dc_compilation){.soc = rows[0].soc};
    DC_TRY(dc_barriers_insert(bench->pool, rows[0].model, specs, count, &rows[1].model, err));
    DC_TRY(dc_compile_models(bench->pool, context.baseline.toolchain, &rows[1], 1, err));
    if (rows[1].failure)
        return dc_fail(err, DECREST_REFUSED, "%s, with fences: %s", path, rows[1].failure);
    return DECREST_OK;
}

static decrest_status compile_rows(table1_benchmark *bench, const char *model_directory,
                                   decrest_error *err)
{
    for (size_t i = 0; i < MODEL_COUNT; i++) {
        const char *path;
        DC_CHECK_ALLOC(path =
                           dc_format(bench->pool, "%s/%s.onnx", model_directory, models[i].name));
        DC_TRY(compile_model(bench, path, models[i].barriers, &bench->rows[2 * i], err));
    }
    return DECREST_OK;
}

/* The time model is fitted to the latencies first, and then the currents to the peaks and PAPRs.
 * A joint fit would distort the rates to compensate for the errors of the current model. */
typedef enum { TIME_STAGE, CURRENT_STAGE, STAGE_COUNT } fit_stage;

static fit_stage get_stage(size_t constant_index)
{
    return constant_index < DC_RATE_COUNT || constant_index == DC_SOFTMAX_FACTOR ? TIME_STAGE
                                                                                 : CURRENT_STAGE;
}

/* The table identifies only the Softmax rate, vector_bytes_per_s / softmax_factor, and not both. */
static bool is_fixed_constant(size_t constant_index)
{
    return constant_index == DC_VECTOR_RATE || constant_index == DC_SMOOTHING ||
           constant_index == DC_PAUSE_FACTOR;
}

/* Hiera compiles with nodes on the CPU, whose time no constant of the NPU should absorb. */
static dc_observation build_observation(const table1_benchmark *bench, size_t row, fit_stage stage)
{
    const double *measured_metrics = get_measured_metrics(row);
    bool fits_latency = stage == TIME_STAGE && !bench->rows[row].cpu_nodes.count;
    return (dc_observation){
        .schedule = &bench->rows[row].schedule,
        .metrics = {[DC_LATENCY_S] = fits_latency ? measured_metrics[DC_LATENCY_S] : NAN,
                    [DC_PEAK_A] = stage == CURRENT_STAGE ? measured_metrics[DC_PEAK_A] : NAN,
                    [DC_PAPR] = stage == CURRENT_STAGE ? measured_metrics[DC_PAPR] : NAN},
    };
}

static double get_max_rate(const table1_benchmark *bench, size_t constant_index)
{
    switch (constant_index) {
    case DC_MATRIX_RATE:
        return socs[SM8650_INDEX].max_int8_macs_per_s * bench->prior_device.int8_factor;
    case DC_DRAM_RATE: return socs[SM8650_INDEX].max_dram_bytes_per_s;
    default: return INFINITY;
    }
}

/* fits[CURRENT_STAGE].device has the constants of both stages. */
static decrest_status fit_rows(const table1_benchmark *bench, row_filter filter, size_t test_row,
                               dc_device_fit fits[STAGE_COUNT], decrest_error *err)
{
    for (fit_stage stage = 0; stage < STAGE_COUNT; stage++) {
        dc_observation observations[ROW_COUNT];
        dc_device_fit_input input = {
            .observations = observations,
            .prior = stage == TIME_STAGE ? &bench->prior_device : &fits[TIME_STAGE].device,
            .prior_weight = prior_weight,
            .should_fit_softmax_factor = stage == get_stage(DC_SOFTMAX_FACTOR),
        };
        for (size_t row = 0; row < ROW_COUNT; row++)
            if (is_training_row(row) && filter(row, test_row))
                observations[input.count++] = build_observation(bench, row, stage);
        for (size_t i = 0; i < DC_CONSTANT_COUNT; i++)
            input.is_fixed[i] = is_fixed_constant(i) || get_stage(i) != stage;
        for (size_t i = 0; i < DC_RATE_COUNT; i++)
            input.max_rates[i] = get_max_rate(bench, i);
        DC_TRY(dc_constants_fit(bench->pool, &input, &fits[stage], err));
    }
    return DECREST_OK;
}

static decrest_status estimate_row(const table1_benchmark *bench, const dc_device *device,
                                   size_t row, estimate_table *table, decrest_error *err)
{
    dc_observation estimate = {.schedule = &bench->rows[row].schedule};
    DC_TRY(dc_observation_estimate(bench->pool, device, false, &estimate, err));
    memcpy(table->metrics[row], estimate.metrics, sizeof estimate.metrics);
    return DECREST_OK;
}

static bool has_same_training_set(row_filter filter, size_t test_row, size_t other_test_row)
{
    for (size_t row = 0; row < ROW_COUNT; row++)
        if (is_training_row(row) && filter(row, test_row) != filter(row, other_test_row))
            return false;
    return true;
}

static decrest_status cross_validate(const table1_benchmark *bench, row_filter filter,
                                     estimate_table *table, decrest_error *err)
{
    dc_device_fit fits[STAGE_COUNT];
    for (size_t row = 0; row < ROW_COUNT; row++) {
        if (row == 0 || !has_same_training_set(filter, row, row - 1))
            DC_TRY(fit_rows(bench, filter, row, fits, err));
        DC_TRY(estimate_row(bench, &fits[CURRENT_STAGE].device, row, table, err));
    }
    return DECREST_OK;
}

/* A baseline that uses no schedule. */
static estimate_table average_other_rows(void)
{
    estimate_table table = {0};
    for (size_t test_row = 0; test_row < ROW_COUNT; test_row++)
        for (size_t metric_index = 0; metric_index < DC_METRIC_COUNT; metric_index++) {
            double sum = 0, count = 0;
            for (size_t row = 0; row < ROW_COUNT; row++)
                if (is_training_row(row) && row != test_row) {
                    sum += get_measured_metrics(row)[metric_index];
                    count++;
                }
            table.metrics[test_row][metric_index] = sum / count;
        }
    return table;
}

static double get_estimate_ratio(const estimate_table *table, size_t row, size_t metric)
{
    return table->metrics[row][metric] / get_measured_metrics(row)[metric];
}

/* Whether the estimated and the measured PAPR are on the same side of papr_threshold. */
static bool is_papr_classified_correctly(const estimate_table *table, size_t row)
{
    return (table->metrics[row][DC_PAPR] > papr_threshold) ==
           (get_measured_metrics(row)[DC_PAPR] > papr_threshold);
}

static void print_rows(const char *title, const estimate_table *table)
{
    printf(
        "\n%s (measured in the paper / estimated):\n\n"
        "| Row | Latency ms | Peak A | PAPR | Agrees on PAPR over %.1f |\n|---|---|---|---|---|\n",
        title, papr_threshold);
    for (size_t row = 0; row < ROW_COUNT; row++) {
        printf("| %s%s%s |", models[row / 2].name, row % 2 ? ", split" : "",
               is_training_row(row) ? "" : " (never fitted)");
        for (size_t metric_index = 0; metric_index < DC_METRIC_COUNT; metric_index++) {
            double scale = metric_index == DC_LATENCY_S ? 1e3 : 1;
            printf(" %.2f / %.2f (%+.0f%%) |", get_measured_metrics(row)[metric_index] * scale,
                   table->metrics[row][metric_index] * scale,
                   100 * (get_estimate_ratio(table, row, metric_index) - 1));
        }
        puts(is_papr_classified_correctly(table, row) ? " correct |" : " **wrong** |");
    }
}

static void print_summary(const char *title, const estimate_table *table)
{
    double error_sums[DC_METRIC_COUNT] = {0};
    int row_count = 0, correct_count = 0;
    for (size_t row = 0; row < ROW_COUNT; row++) {
        if (!is_training_row(row))
            continue;
        row_count++;
        correct_count += is_papr_classified_correctly(table, row);
        for (size_t metric_index = 0; metric_index < DC_METRIC_COUNT; metric_index++)
            error_sums[metric_index] +=
                100 * fabs(get_estimate_ratio(table, row, metric_index) - 1);
    }
    printf("| %s | %.0f%% | %.0f%% | %.0f%% | %d of %d |\n", title,
           error_sums[DC_LATENCY_S] / row_count, error_sums[DC_PEAK_A] / row_count,
           error_sums[DC_PAPR] / row_count, correct_count, row_count);
}

static double compute_error_factor(const estimate_table *table, size_t metric)
{
    double log_errors[ROW_COUNT];
    for (size_t row = 0; row < ROW_COUNT; row++)
        log_errors[row] = log(get_estimate_ratio(table, row, metric));
    return dc_compute_error_factor(log_errors, ROW_COUNT);
}

static decrest_status print_constants(const table1_benchmark *bench, decrest_error *err)
{
    dc_device_fit fits[STAGE_COUNT];
    DC_TRY(fit_rows(bench, is_any_row, 0, fits, err));
    puts("| Constant | Fitted | One standard error |\n|---|---|---|");
    for (size_t i = 0; i < DC_MAX_CONSTANT_COUNT; i++) {
        if (is_fixed_constant(i))
            continue;
        dc_device_fit *fit = &fits[get_stage(i)];
        double value = *dc_device_get_constant(&fit->device, i);
        printf("| `%s` | %.3g |", dc_constants[i].key, value);
        if (value >= 0.99 * get_max_rate(bench, i))
            puts(" at its bound |");
        else
            printf(" a factor of %.2f |\n",
                   exp(fit->residual_deviation * fit->unit_standard_errors[i]));
    }
    return DECREST_OK;
}

static decrest_status print_errors(const table1_benchmark *bench, decrest_error *err)
{
    enum { IN_SAMPLE, ROW_HELD_OUT, MODEL_HELD_OUT, NETWORK_HELD_OUT, TEST_COUNT };
    static const struct {
        const char *title;
        row_filter filter;
    } tests[TEST_COUNT] = {
        [IN_SAMPLE] = {.title = "In sample", .filter = is_any_row},
        [ROW_HELD_OUT] = {.title = "One row held out", .filter = is_other_row},
        [MODEL_HELD_OUT] = {.title = "One model's two rows held out", .filter = is_other_model},
        [NETWORK_HELD_OUT] = {.title = "One network held out, at all sizes",
                              .filter = is_other_network},
    };
    estimate_table tables[TEST_COUNT], built_in_table, baseline = average_other_rows();
    for (size_t i = 0; i < TEST_COUNT; i++)
        DC_TRY(cross_validate(bench, tests[i].filter, &tables[i], err));
    for (size_t row = 0; row < ROW_COUNT; row++)
        DC_TRY(estimate_row(bench, &bench->built_in_device, row, &built_in_table, err));

    const char *built_in_title = "The built-in description of sm8650";
    print_rows(tests[MODEL_HELD_OUT].title, &tables[MODEL_HELD_OUT]);
    print_rows(built_in_title, &built_in_table);
    puts("\nMean absolute error:\n\n| Test | Latency | Peak | PAPR | Agrees on the PAPR threshold "
         "|\n"
         "|---|---|---|---|---|");
    for (size_t i = 0; i < TEST_COUNT; i++)
        print_summary(tests[i].title, &tables[i]);
    print_summary(built_in_title, &built_in_table);
    print_summary("No estimate: the mean of the other rows", &baseline);
    printf("\nlatency_error_factor = %.2f\npeak_error_factor = %.2f\n",
           compute_error_factor(&tables[MODEL_HELD_OUT], DC_LATENCY_S),
           compute_error_factor(&tables[MODEL_HELD_OUT], DC_PEAK_A));
    return DECREST_OK;
}

static decrest_status run_benchmark(table1_benchmark *bench, const char *model_directory,
                                    decrest_error *err)
{
    DC_CHECK_ALLOC(bench->pool = dc_pool_new(NULL));
    DC_TRY(dc_device_read(bench->pool, NULL, &bench->built_in_device, err));
    DC_TRY(compile_rows(bench, model_directory, err));

    /* The built-in values of these constants come from this table, and would leak its rows. */
    bench->prior_device = bench->built_in_device;
    bench->prior_device.softmax_factor = 10;
    bench->prior_device.base_a = 0.5;
    bench->prior_device.matrix_a = bench->prior_device.vector_a = bench->prior_device.dram_a = 1;

    DC_TRY(print_constants(bench, err));
    return print_errors(bench, err);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: bench_table1 MODEL_DIRECTORY\n", stderr);
        return 2;
    }
    table1_benchmark bench = {0};
    decrest_error err;
    decrest_status status = run_benchmark(&bench, argv[1], &err);
    if (status != DECREST_OK)
        fprintf(stderr, "bench_table1: %s\n", err.message);
    dc_pool_free(bench.pool);
    return status == DECREST_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
