/* Fits the time model (the device constants that convert a compiled NPU schedule into a latency) to
 * the latencies that Qualcomm published in qualcomm/ai-hub-models, and prints its error on each
 * network family when that is held out. The error factor f gives the 95% prediction interval
 * [estimate / f, estimate * f]. */
#include "calibrate/constants.h"
#include "latency_fit.h"

#include <stdlib.h>

static const char usage[] = "usage: bench_latency LATENCY_CSV MODEL_DIRECTORY [CACHE_DIRECTORY]\n";

enum { HELD_OUT, REGRESSION, BUILT_IN, METHOD_COUNT };
enum { ALL_SOCS = SOC_COUNT };
enum { FLOAT_MASK = 1 << FLOAT_INDEX, ALL_PRECISIONS_MASK = (1 << PRECISION_COUNT) - 1 };

typedef struct {
    dc_pool *pool;
    latency_table table;
    device_set built_in_devices, fitted_devices;
    double *estimates_s[METHOD_COUNT]; /* by row */
} latency_benchmark;

static decrest_status compile_table(latency_benchmark *bench, const char *model_directory,
                                    const char *cache_directory, decrest_error *err)
{
    const decrest_target target = {.cache_folder = cache_directory, .no_cache = !cache_directory};
    dc_toolchain toolchain;
    DC_TRY(dc_toolchain_open(bench->pool, &target, &toolchain, err));
    if (cache_directory)
        toolchain.cache.max_bytes = INFINITY;
    for (size_t i = 0; i < bench->table.count; i++)
        DC_TRY(compile_row(bench->pool, &toolchain, model_directory, &bench->table.items[i], err));
    return DECREST_OK;
}

static decrest_status estimate_family(latency_benchmark *bench, dc_str family, decrest_error *err)
{
    device_set devices;
    DC_TRY(fit_time_model(bench->pool, &bench->table, &bench->built_in_devices, family, &devices,
                          err));
    for (size_t i = 0; i < bench->table.count; i++)
        if (dc_str_equal(bench->table.items[i].family, family))
            bench->estimates_s[HELD_OUT][i] = estimate_latency_s(&bench->table.items[i], &devices);
    return DECREST_OK;
}

static decrest_status estimate_rows(latency_benchmark *bench, decrest_error *err)
{
    for (size_t method = 0; method < METHOD_COUNT; method++)
        DC_CHECK_ALLOC(bench->estimates_s[method] =
                           DC_NEW(bench->pool, double, bench->table.count));
    for (size_t i = 0; i < bench->table.count; i++) {
        const latency_row *row = &bench->table.items[i];
        if (bench->estimates_s[HELD_OUT][i] == 0)
            DC_TRY(estimate_family(bench, row->family, err));
        DC_TRY(predict_by_regression(bench->pool, &bench->table, row,
                                     &bench->estimates_s[REGRESSION][i], err));
        bench->estimates_s[BUILT_IN][i] = estimate_latency_s(row, &bench->built_in_devices);
    }
    return DECREST_OK;
}

static double get_estimate_ratio(const latency_benchmark *bench, size_t method, size_t row_index)
{
    return bench->estimates_s[method][row_index] / bench->table.items[row_index].measured_s;
}

static void print_constants(latency_benchmark *bench)
{
    printf("| Constant |");
    for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++)
        printf(" %s |", socs[soc_index].name);
    puts("\n|---|---|---|---|---|");
    for (size_t i = 0; i < DC_ARRAY_SIZE(fitted_constants); i++) {
        printf("| `%s` |", fitted_constants[i].key);
        for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++)
            printf(" %.3g |", *get_constant(&bench->fitted_devices.by_soc[soc_index], i));
        putchar('\n');
    }
    printf("\nsoftmax_factor = %.3g, for an unchanged Softmax rate on sm8650\n",
           bench->fitted_devices.by_soc[SM8650_INDEX].softmax_factor);
}

/* Prints the latency error factor of one SoC's float or quantized rows, and how many rows lie
 * within it. `log_errors` is scratch space for one value per table row. */
static void print_interval(const latency_benchmark *bench, size_t soc_index, bool is_quantized,
                           double *log_errors)
{
    size_t count = 0, inside_count = 0;
    for (size_t i = 0; i < bench->table.count; i++) {
        const latency_row *row = &bench->table.items[i];
        if (row->soc_index == soc_index &&
            dc_schedule_has_quantized_tiles(&row->schedule) == is_quantized)
            log_errors[count++] = log(get_estimate_ratio(bench, HELD_OUT, i));
    }
    if (!count) {
        printf(" | |");
        return;
    }
    double factor = dc_compute_error_factor(log_errors, count);
    for (size_t i = 0; i < count; i++)
        inside_count += fabs(log_errors[i]) <= log(factor);
    printf(" %.2f | %zu of %zu |", factor, inside_count, count);
}

static decrest_status print_intervals(const latency_benchmark *bench, decrest_error *err)
{
    double *log_errors;
    DC_CHECK_ALLOC(log_errors = DC_NEW(bench->pool, double, bench->table.count));
    puts("\n| SoC | `latency_error_factor` | Held-out rows inside it "
         "| `quantized_latency_error_factor` | Held-out rows inside it |\n|---|---|---|---|---|");
    for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++) {
        printf("| %s |", socs[soc_index].name);
        print_interval(bench, soc_index, false, log_errors);
        print_interval(bench, soc_index, true, log_errors);
        putchar('\n');
    }
    return DECREST_OK;
}

static void print_group(const latency_benchmark *bench, size_t soc_index, unsigned precision_mask,
                        const char *precision_name)
{
    double error_sums[METHOD_COUNT] = {0}, min_ratio = INFINITY, max_ratio = 0;
    size_t count = 0;
    for (size_t i = 0; i < bench->table.count; i++) {
        const latency_row *row = &bench->table.items[i];
        if ((soc_index != ALL_SOCS && row->soc_index != soc_index) ||
            !(precision_mask >> row->precision_index & 1))
            continue;
        count++;
        min_ratio = fmin(min_ratio, get_estimate_ratio(bench, HELD_OUT, i));
        max_ratio = fmax(max_ratio, get_estimate_ratio(bench, HELD_OUT, i));
        for (size_t method = 0; method < METHOD_COUNT; method++)
            error_sums[method] += fabs(get_estimate_ratio(bench, method, i) - 1);
    }
    if (!count)
        return;
    double scale = 100 / (double)count;
    printf("| %s | %s | %zu | %.1f%% | %.2f to %.2f | %.1f%% | %.1f%% |\n",
           soc_index == ALL_SOCS ? "all" : socs[soc_index].name, precision_name, count,
           error_sums[HELD_OUT] * scale, min_ratio, max_ratio, error_sums[REGRESSION] * scale,
           error_sums[BUILT_IN] * scale);
}

static void print_summary(const latency_benchmark *bench)
{
    puts("\nMean absolute error against Qualcomm's measurements:\n\n"
         "| SoC | Precision | Rows | Family held out | Its estimated / measured "
         "| Regression, family held out | Built-in constants |\n|---|---|---|---|---|---|---|");
    for (size_t i = 0; i < PRECISION_COUNT; i++)
        for (size_t soc_index = 0; soc_index < SOC_COUNT; soc_index++)
            print_group(bench, soc_index, 1u << i, precisions[i]);
    print_group(bench, ALL_SOCS, FLOAT_MASK, precisions[FLOAT_INDEX]);
    print_group(bench, ALL_SOCS, ALL_PRECISIONS_MASK & ~FLOAT_MASK, "quantized");
}

static void print_rows(const latency_benchmark *bench)
{
    puts("\n| Model | SoC | Measured ms | Family held out | Regression | Built in |\n"
         "|---|---|---|---|---|---|");
    for (size_t i = 0; i < bench->table.count; i++) {
        const latency_row *row = &bench->table.items[i];
        printf("| %s | %s | %.3f |", row->model_name, socs[row->soc_index].name,
               row->measured_s * 1e3);
        for (size_t method = 0; method < METHOD_COUNT; method++)
            printf(" %+.0f%% |", 100 * (get_estimate_ratio(bench, method, i) - 1));
        putchar('\n');
    }
}

static decrest_status run_benchmark(latency_benchmark *bench, char **arguments, decrest_error *err)
{
    DC_CHECK_ALLOC(bench->pool = dc_pool_new(NULL));
    for (size_t i = 0; i < SOC_COUNT; i++)
        DC_TRY(dc_device_select(bench->pool, NULL, socs[i].number,
                                &bench->built_in_devices.by_soc[i], err));
    DC_TRY(read_table(bench->pool, arguments[0], &bench->table, err));
    DC_TRY(compile_table(bench, arguments[1], arguments[2], err));
    DC_TRY(fit_time_model(bench->pool, &bench->table, &bench->built_in_devices, (dc_str){0},
                          &bench->fitted_devices, err));
    print_constants(bench);
    fflush(stdout);
    DC_TRY(estimate_rows(bench, err));
    DC_TRY(print_intervals(bench, err));
    print_summary(bench);
    print_rows(bench);
    return DECREST_OK;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4) {
        fputs(usage, stderr);
        return 2;
    }
    latency_benchmark bench = {0};
    decrest_error err;
    decrest_status status = run_benchmark(&bench, argv + 1, &err);
    if (status != DECREST_OK)
        fprintf(stderr, "bench_latency: %s\n", err.message);
    dc_pool_free(bench.pool);
    return status == DECREST_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
