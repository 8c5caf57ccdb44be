/* decrest_fit: fits a line to the onset (the supply voltage below which a device throttles) against
 * the peak current, and writes it to a device description (a file of device parameters). The inputs
 * are CSV tables of onsets, or voltage sweeps: a step runs one model variant at one voltage, and a
 * pass (decrest_descent) is a variant's steps by descending voltage. */
#include "base/number.h"
#include "base/options.h"
#include "base/text.h"
#include "base/warnings.h"
#include "device/device.h"
#include "sweep/onset_line.h"
#include "sweep/pass.h"

#include <decrest/sweep.h>

#include <math.h>
#include <stdlib.h>

typedef struct {
    dc_pool *scratch_pool, *result_pool;
    dc_sweep_step_list steps;
    DC_LIST(decrest_descent) passes; /* in result_pool */
    double max_step_v;               /* the largest voltage decrement of any input */
    const char *slope_error;         /* NULL if the slope is significant */
    dc_warnings warnings;
    decrest_fit_result *result;
} onset_fitter;

static decrest_status add_pass(onset_fitter *state, decrest_descent pass, dc_str variant_name,
                               decrest_error *err)
{
    DC_CHECK_ALLOC(pass.variant = dc_str_copy(state->result_pool, variant_name));
    DC_CHECK_ALLOC(DC_PUSH(state->result_pool, state->passes, pass));
    return DECREST_OK;
}

/* A variant is identified by its peak current and its name. */
static int compare_variants(double peak_a, const char *name, double other_peak_a,
                            const char *other_name)
{
    return peak_a != other_peak_a ? dc_compare_values(peak_a, other_peak_a)
                                  : strcmp(name, other_name);
}

static int compare_passes(const void *left, const void *right)
{
    const decrest_descent *a = left, *b = right;
    int order = compare_variants(a->peak_a, a->variant, b->peak_a, b->variant);
    order = order ? order : dc_compare_values(a->repeat, b->repeat);
    return order ? order : dc_compare_values(fmax(a->onset_v, 0), fmax(b->onset_v, 0));
}

/* By variant, then by descending voltage. */
static int compare_step_variants(const void *left, const void *right)
{
    const dc_sweep_step *a = left, *b = right;
    int order = compare_variants(a->peak_a, a->variant, b->peak_a, b->variant);
    return order ? order : dc_compare_values(b->set_v, a->set_v);
}

/* By repeat, then as compare_step_variants. */
static int compare_step_repeats(const void *left, const void *right)
{
    const dc_sweep_step *a = left, *b = right;
    int order = dc_compare_values(a->repeat, b->repeat);
    return order ? order : compare_step_variants(a, b);
}

static bool is_same_pass(const dc_sweep_step *a, const dc_sweep_step *b)
{
    return a->repeat == b->repeat &&
           compare_variants(a->peak_a, a->variant, b->peak_a, b->variant) == 0;
}

static decrest_status read_sweep(onset_fitter *state, const char *path, dc_str text,
                                 decrest_error *err)
{
    size_t previous_count = state->steps.count;
    DC_TRY(dc_sweep_csv_parse(state->scratch_pool, path, text, &state->steps, err));
    size_t count = state->steps.count - previous_count;
    if (!count)
        return DECREST_OK;

    /* A spreadsheet may have reordered the rows. */
    dc_sweep_step *steps = state->steps.items + previous_count;
    qsort(steps, count, sizeof *steps, compare_step_repeats);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && is_same_pass(&steps[end], &steps[first]); end++)
            if (steps[end].set_v == steps[end - 1].set_v)
                return dc_fail(err, DECREST_BAD_INPUT,
                               "%s: repeat %g of \"%s\" has the step at %g V twice; store each "
                               "sweep in its own file",
                               path, steps[end].repeat, steps[end].variant, steps[end].set_v);
        if (end - first > 1)
            state->max_step_v =
                fmax(state->max_step_v, steps[first].set_v - steps[first + 1].set_v);
        DC_TRY(add_pass(state, dc_sweep_pass_find_onset(&steps[first], end - first),
                        dc_str_from_cstr(steps[first].variant), err));
    }
    for (size_t i = 0; i < count; i++) {
        if (steps[i].is_simulated)
            state->result->origin = DECREST_SIMULATED;
        if (steps[i].state == DC_STEP_SHUTDOWN)
            state->result->shutdown_v = fmax(state->result->shutdown_v, steps[i].set_v);
    }
    return DECREST_OK;
}

/* Rejects a row with a sum or a mean, which would count as another variant, and a row that is
 * inconsistent with the `reference` pass from `reference_line`. Either of the two may be wrong. */
static decrest_status check_table_row(const dc_table *table, const dc_table_row *row,
                                      const decrest_descent *pass, const decrest_descent *reference,
                                      size_t reference_line, decrest_error *err)
{
    if (dc_name_is_one_of(row->cells[0], "total sum mean average"))
        return dc_fail(err, DECREST_BAD_INPUT, "%s:%zu: this row is a summary; remove it",
                       table->path, row->line);
    if (fabs(log2(pass->onset_v / reference->onset_v)) >= 1 ||
        fabs(log10(pass->peak_a / reference->peak_a)) >= 2)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s:%zu: %g V at %g A is inconsistent with %g V at %g A in line %zu; correct "
            "or remove the row that is a summary, is in another unit or is from another "
            "device",
            table->path, row->line, pass->onset_v, pass->peak_a, reference->onset_v,
            reference->peak_a, reference_line);
    return DECREST_OK;
}

static decrest_status read_onset_table(onset_fitter *state, const char *path, dc_str text,
                                       decrest_error *err)
{
    dc_pool *pool = state->scratch_pool;
    dc_table table;
    uint32_t peak_column, onset_column;
    DC_TRY(dc_table_parse(pool, path, text, &table, err));
    DC_TRY(dc_table_require_column(pool, &table, "peak_a peak peak_current", &peak_column, err));
    DC_TRY(
        dc_table_require_column(pool, &table, "onset_v onset onset_voltage", &onset_column, err));
    uint32_t name_column = dc_csv_find_column(&table.format, "variant model name");
    uint32_t origin_column = dc_csv_find_column(&table.format, "origin");
    /* A table does not record its step, and rounded onsets can be exactly collinear. */
    state->max_step_v = fmax(state->max_step_v, decrest_sweep_defaults().step_v);
    decrest_descent reference = {.onset_v = NAN}; /* the first row with an onset */
    size_t reference_line = 0;
    for (size_t i = 0; i < table.rows.count; i++) {
        const dc_table_row *row = &table.rows.items[i];
        decrest_descent pass = {.onset_v = NAN};
        DC_TRY(
            dc_sweep_csv_parse_quantity(&table, row, peak_column, DC_AMPERES, &pass.peak_a, err));
        if (dc_parse_cell(row->cells[onset_column], 0).kind == DC_CELL_MISSING)
            pass.no_onset = "the onset column is empty";
        else
            DC_TRY(dc_sweep_csv_parse_quantity(&table, row, onset_column, DC_VOLTS, &pass.onset_v,
                                               err));
        if (isnan(reference.onset_v)) {
            reference = pass;
            reference_line = row->line;
        }
        DC_TRY(check_table_row(&table, row, &pass, &reference, reference_line, err));
        if (origin_column != DC_NONE &&
            dc_str_equal_ignore_case(row->cells[origin_column], "simulated"))
            state->result->origin = DECREST_SIMULATED;
        dc_str name = name_column == DC_NONE ? dc_str_from_cstr("") : row->cells[name_column];
        DC_TRY(add_pass(state, pass, name, err));
    }
    return DECREST_OK;
}

static decrest_status read_input(onset_fitter *state, const char *path, decrest_error *err)
{
    dc_str text;
    bool is_sweep;
    size_t previous_count = state->passes.count;
    DC_TRY(dc_text_read(state->scratch_pool, path, DC_MAX_SWEEP_FILE_BYTES, &text, err));
    DC_TRY(dc_sweep_csv_detect(path, text, &is_sweep, err));
    DC_TRY(is_sweep ? read_sweep(state, path, text, err)
                    : read_onset_table(state, path, text, err));
    if (state->passes.count == previous_count)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the file has no rows; expected a sweep, or rows of peak_a and onset_v",
                       path);
    return DECREST_OK;
}

/* Consumes the variant's steps from the front of *steps, which is sorted by compare_step_variants,
 * and averages them per voltage. */
static decrest_status compute_curve(dc_pool *result_pool, dc_sweep_step_list *steps,
                                    decrest_fit_variant *variant, decrest_error *err)
{
    DC_LIST(decrest_curve_point) curve = {0};
    for (; steps->count; steps->items++, steps->count--) {
        const dc_sweep_step *step = steps->items;
        if (compare_variants(step->peak_a, step->variant, variant->peak_a, variant->name) != 0)
            break;
        if (step->state != DC_STEP_STEADY && step->state != DC_STEP_THROTTLED)
            continue;
        if (!curve.count || curve.items[curve.count - 1].supply_v != step->set_v)
            DC_CHECK_ALLOC(
                DC_PUSH(result_pool, curve, (decrest_curve_point){.supply_v = step->set_v}));
        decrest_curve_point *point = &curve.items[curve.count - 1];
        point->steps++;
        point->latency_s += (step->mean_latency_s - point->latency_s) / (double)point->steps;
        point->throttled_share +=
            (step->throttled_fraction - point->throttled_share) / (double)point->steps;
    }
    variant->curve = curve.items;
    variant->curve_count = curve.count;
    return DECREST_OK;
}

/* Averages the onsets of the variant whose passes start at `first_index`. */
static decrest_status summarize_variant(onset_fitter *state, size_t first_index,
                                        decrest_fit_variant *variant, decrest_error *err)
{
    const decrest_descent *passes = state->passes.items;
    *variant = (decrest_fit_variant){.name = passes[first_index].variant,
                                     .peak_a = passes[first_index].peak_a};
    const char *first_reason = NULL;
    double sum_v = 0;
    for (size_t i = first_index; i < state->passes.count; i++) {
        const decrest_descent *pass = &passes[i];
        if (compare_variants(pass->peak_a, pass->variant, variant->peak_a, variant->name) != 0)
            break;
        variant->descents++;
        variant->onsets += !pass->no_onset;
        sum_v += pass->no_onset ? 0 : pass->onset_v;
        first_reason = first_reason ? first_reason : pass->no_onset;
    }
    variant->onset_v = variant->onsets ? sum_v / (double)variant->onsets : NAN;
    if (first_reason)
        DC_WARN(&state->warnings, "%s%sAt %g A, %zu of %zu passes found no onset: %s.%s",
                variant->name, *variant->name ? ": " : "", variant->peak_a,
                variant->descents - variant->onsets, variant->descents, first_reason,
                variant->onsets ? " If their onsets are lower, the mean is too high." : "");
    return DECREST_OK;
}

static decrest_status list_variants(onset_fitter *state, decrest_error *err)
{
    decrest_fit_variant *variants;
    dc_sweep_step_list steps = state->steps;
    if (steps.count)
        qsort(steps.items, steps.count, sizeof *steps.items, compare_step_variants);
    DC_CHECK_ALLOC(variants = DC_NEW(state->result_pool, decrest_fit_variant, state->passes.count));
    size_t variant_count = 0;
    for (size_t pass_index = 0; pass_index < state->passes.count; variant_count++) {
        decrest_fit_variant *variant = &variants[variant_count];
        DC_TRY(summarize_variant(state, pass_index, variant, err));
        DC_TRY(compute_curve(state->result_pool, &steps, variant, err));
        pass_index += variant->descents;
    }
    state->result->variants = variants;
    state->result->variant_count = variant_count;
    return DECREST_OK;
}

/* Returns why `line` has no significant positive slope, and the remedy. NULL if out of memory. */
static const char *format_slope_error(dc_pool *pool, const dc_onset_line *line)
{
    decrest_statistic slope = line->slope_v_per_a;
    if (line->point_count < 2)
        return "a line requires onsets at two peak currents or more; sweep four or more variants "
               "with different peaks";
    if (line->point_count < DC_MIN_INTERVAL_POINTS)
        return "two distinct peak currents cannot show how far models deviate from the line, so "
               "the slope has no confidence interval; sweep four or more variants with different "
               "peaks";
    return dc_format(pool,
                     "the slope's 95%% confidence interval, %.3f to %.3f V/A, does not show that "
                     "the onset rises with the peak current; %s",
                     slope.value - slope.margin, slope.value + slope.margin,
                     slope.value + slope.margin < 0
                         ? "check each variant's peak current"
                         : "sweep more variants, over a wider range of peaks");
}

static decrest_status fit_line(onset_fitter *state, decrest_error *err)
{
    decrest_fit_result *result = state->result;
    const decrest_descent *passes = state->passes.items;
    dc_onset_line line = dc_onset_line_fit(passes, state->passes.count, state->max_step_v);
    decrest_statistic slope = line.slope_v_per_a;
    result->slope_v_per_a = slope;
    result->intercept_v = dc_onset_line_evaluate(&line, 0);
    result->line_count = line.point_count < 2 ? 0 : DECREST_LINE_POINTS;
    double range_a = passes[state->passes.count - 1].peak_a - passes[0].peak_a;
    for (size_t i = 0; i < result->line_count; i++) {
        double peak_a = passes[0].peak_a + range_a * (double)i / (DECREST_LINE_POINTS - 1);
        result->line[i] = (decrest_line_point){peak_a, dc_onset_line_evaluate(&line, peak_a)};
    }
    result->is_significant = slope.value > slope.margin;
    if (result->is_significant)
        return DECREST_OK;
    DC_CHECK_ALLOC(state->slope_error = format_slope_error(state->scratch_pool, &line));
    DC_WARN(&state->warnings, "The fit is inconclusive: %s.", state->slope_error);
    return DECREST_OK;
}

static decrest_status write_device(onset_fitter *state, const decrest_fit_options *options,
                                   dc_device *device, decrest_error *err)
{
    const decrest_fit_result *result = state->result;
    if (state->slope_error)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: not written, because %s", options->output_path,
                       state->slope_error);
    if (!options->device_path)
        device->name = dc_path_get_basename(options->output_path);
    device->onset_v = result->intercept_v.value;
    device->onset_v_per_a = result->slope_v_per_a.value;
    device->onset_v_per_a_ci95 = result->slope_v_per_a.margin;
    device->shutdown_v = isnan(result->shutdown_v) ? device->shutdown_v : result->shutdown_v;
    if (device->onset_v < 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: not written, because the fitted onset is %.3f V + %.3f V/A; expected "
                       "an intercept >= 0; check each variant's peak current",
                       options->output_path, device->onset_v, device->onset_v_per_a);

    dc_outputs outputs = {.pool = state->scratch_pool};
    dc_output *output;
    dc_str text;
    const char *comment;
    DC_TRY(dc_device_serialize(state->scratch_pool, device, &text, err));
    DC_CHECK_ALLOC(comment = dc_format(state->scratch_pool, "# The onset is fitted to %s sweeps.\n",
                                       decrest_origin_name(result->origin)));
    DC_TRY(dc_output_open(&outputs, options->output_path, &output, err));
    DC_TRY(dc_output_write(output, dc_str_from_cstr(comment), NULL, err));
    DC_TRY(dc_output_write(output, text, NULL, err));
    return dc_outputs_commit(&outputs, err);
}

static decrest_status check_paths(dc_pool *pool, decrest_strings paths,
                                  const decrest_fit_options *options, decrest_error *err)
{
    DC_REQUIRE(paths.count > 0, "no input file; expected at least one sweep or onset table");
    DC_TRY(dc_output_check_not_input(pool, options->output_path, options->device_path, err));
    for (size_t i = 0; i < paths.count; i++) {
        DC_TRY(dc_output_check_not_input(pool, options->output_path, paths.items[i], err));
        for (size_t j = 0; j < i; j++)
            DC_REQUIRE(!dc_path_is_same_file(pool, paths.items[i], paths.items[j]),
                       "%s: this is the same file as %s, so its onsets would count twice; list it "
                       "once",
                       paths.items[i], paths.items[j]);
    }
    return DECREST_OK;
}

static decrest_status run_fit(onset_fitter *state, decrest_strings paths,
                              const decrest_fit_options *options, decrest_error *err)
{
    decrest_fit_result *result = state->result;
    dc_device device;
    DC_TRY(check_paths(state->scratch_pool, paths, options, err));
    DC_TRY(dc_device_read(state->scratch_pool, options->device_path, &device, err));
    result->shutdown_v = NAN;
    for (size_t i = 0; i < paths.count; i++)
        DC_TRY(read_input(state, paths.items[i], err));
    qsort(state->passes.items, state->passes.count, sizeof *state->passes.items, compare_passes);
    result->descents = state->passes.items;
    result->descent_count = state->passes.count;
    DC_TRY(list_variants(state, err));
    DC_TRY(fit_line(state, err));
    result->notes = DC_STRINGS(state->warnings.messages);

    /* A sweep's latency curves are a useful result even without a line. */
    if (!result->line_count && !state->steps.count)
        return dc_fail(err, DECREST_BAD_INPUT, "%s: %s", paths.items[0], state->slope_error);
    return options->output_path ? write_device(state, options, &device, err) : DECREST_OK;
}

decrest_status decrest_fit(decrest_strings paths, const decrest_fit_options *options,
                           decrest_fit_result **result, decrest_error *err)
{
    dc_call call;
    *result = NULL;
    DC_TRY(dc_call_begin(&call, sizeof **result, err));
    onset_fitter state = {.scratch_pool = call.scratch_pool,
                          .result_pool = call.result_pool,
                          .warnings = {.pool = call.result_pool},
                          .result = call.result};
    decrest_status status = run_fit(&state, paths, options, err);
    *result = dc_call_end(&call, status == DECREST_OK);
    return status;
}
