#include "capture/reader.h"

#include "base/options.h"
#include "base/simd.h"

#include <math.h>

decrest_status dc_capture_reader_override_unit(dc_capture_reader *reader, const char *option_name,
                                               const char *option_value, dc_physical_unit *unit,
                                               decrest_error *err)
{
    if (!option_value)
        return DECREST_OK;
    dc_physical_unit new_unit = dc_parse_unit(dc_str_from_cstr(option_value));
    DC_REQUIRE(new_unit.quantity, "%s is \"%s\"; expected a unit such as mA, W, V or ms",
               option_name, option_value);
    DC_REQUIRE(!new_unit.is_ambiguous,
               "%s is \"%s\", which is ambiguous: the prefix M means mega; write m for milli",
               option_name, option_value);
    if (unit->quantity && (unit->quantity != new_unit.quantity || unit->scale != new_unit.scale))
        DC_WARN(&reader->warnings, "%s (%s) overrides the unit in the file.", option_name,
                option_value);
    *unit = new_unit;
    return DECREST_OK;
}

static decrest_status check_signal_unit(const dc_capture_reader *reader, dc_physical_unit unit,
                                        decrest_error *err)
{
    const char *column = reader->capture->raw.column;
    const char *symbol = dc_quantity_get_symbol(unit.quantity);
    if (unit.is_ambiguous)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the unit of \"%s\" is ambiguous: the prefix M means mega, but may be "
                       "milli in upper case; if so, set %s to m%s",
                       reader->path, column, DC_OPTION(unit), symbol);
    if (!unit.quantity)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" has no unit; if it is a current, power or voltage, set %s to "
                       "the unit in which it was recorded",
                       reader->path, column, DC_OPTION(unit));
    if (unit.quantity != DC_AMPERES && unit.quantity != DC_WATTS && unit.quantity != DC_VOLTS)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" is in %s; expected a current, power or voltage", reader->path,
                       column, symbol);
    DC_REQUIRE(reader->options->shunt_ohm == 0 || unit.quantity == DC_VOLTS,
               "%s: %s requires a signal in volts, but \"%s\" is in %s; omit it", reader->path,
               DC_OPTION(shunt_ohm), column, symbol);
    return DECREST_OK;
}

decrest_status dc_capture_reader_begin(dc_capture_reader *reader, dc_physical_unit signal_unit,
                                       double voltage_scale, dc_sample_timing timing,
                                       decrest_error *err)
{
    DC_TRY(check_signal_unit(reader, signal_unit, err));
    if (!(timing.period_s >= 1e-15 && timing.period_s <= 1e9))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the sample period is %g s; expected 1e-15 to 1e9 s; check %s and %s",
                       reader->path, timing.period_s, DC_OPTION(rate_hz), DC_OPTION(time_unit));

    dc_resampler *resampler = reader->capture->resampler;
    double shunt_ohm = reader->options->shunt_ohm;
    reader->quantity = shunt_ohm > 0 ? DC_AMPERES : signal_unit.quantity;
    reader->capture->has_voltage = voltage_scale > 0;
    resampler->channels[DC_CHANNEL_SIGNAL].scale =
        shunt_ohm > 0 ? signal_unit.scale / shunt_ohm : signal_unit.scale;
    resampler->channels[DC_CHANNEL_VOLTAGE].scale = voltage_scale;
    dc_resampler_init(resampler, timing, reader->max_bin_width_s);
    if (reader->options->keeps_outline) {
        DC_CHECK_ALLOC(reader->outline = DC_NEW(reader->result_pool, decrest_outline, 1));
        /* A bin shorter than a sample interval would be empty, and look like a gap. */
        reader->outline->step_s = timing.is_nonuniform ? timing.max_interval_s : timing.period_s;
    }
    return DECREST_OK;
}

/* Returns the number of samples before `time_s`, allowing for rounding in the timestamps. */
static size_t count_samples_before(const dc_capture_reader *reader, const dc_sample_block *block,
                                   double time_s)
{
    time_s -= reader->capture->resampler->timing.period_s * 1e-4;
    if (block->count == 0 || dc_sample_block_get_time(block, block->count - 1) < time_s)
        return block->count;
    size_t low = 0, high = dc_sample_block_get_time(block, 0) < time_s ? block->count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (dc_sample_block_get_time(block, middle) < time_s)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Restricts *block to the range from `from_s` to options->to_s. Returns the number of leading
 * samples that were removed. */
static size_t trim_block(const dc_capture_reader *reader, dc_sample_block *block, double from_s)
{
    if (reader->options->to_s > 0)
        block->count = count_samples_before(reader, block, reader->options->to_s);
    size_t skipped_count = count_samples_before(reader, block, from_s);
    if (block->times_s)
        block->times_s += skipped_count;
    block->first_index += (double)skipped_count;
    block->count -= skipped_count;
    return skipped_count;
}

/* `previous_time_s` is the time of the sample before `block`. */
static void count_gaps(dc_capture_reader *reader, const dc_sample_block *block,
                       double previous_time_s)
{
    const double max_interval_s = reader->capture->resampler->timing.max_interval_s;
    const double *times_s = block->times_s;
    for (size_t i = 0; i < block->count; i++) {
        double interval_s = dc_sample_block_get_time(block, i) - previous_time_s;
        if (interval_s > max_interval_s) {
            reader->gap_count++;
            reader->gap_total_s += interval_s;
        }
        if (dc_sample_block_is_regular(block))
            break;
        i += dc_count_leading_in_range(times_s + i + 1, times_s + i, block->count - i - 1, 0,
                                       max_interval_s);
        previous_time_s = times_s[i];
    }
}

/* Bisects the samples from `begin` to `end` until a range is within one bin of the min/max
 * envelope and has no missing value. Only the minimum and maximum of that range are added. */
static void add_to_outline(const dc_capture_reader *reader, const dc_sample_block *block,
                           const double *values, size_t begin, size_t end)
{
    const dc_resampler *resampler = reader->capture->resampler;
    double first_edge_s = resampler->origin_s - resampler->timing.period_s / 2;
    double first_time_s = dc_sample_block_get_time(block, begin) - first_edge_s;
    double last_time_s = dc_sample_block_get_time(block, end - 1) - first_edge_s;
    double step_s = reader->outline->step_s, min = INFINITY, max = -INFINITY;
    bool is_single_bin = floor(first_time_s / step_s) == floor(last_time_s / step_s);
    for (size_t i = begin; is_single_bin && i < end; i++) {
        min = values[i] < min ? values[i] : min;
        max = values[i] > max ? values[i] : max;
        i += dc_count_leading_in_range(values + i + 1, NULL, end - i - 1, min, max);
    }
    dc_value_range valid_range = resampler->channels[DC_CHANNEL_SIGNAL].valid_range;
    if (dc_value_range_contains(valid_range, min) && dc_value_range_contains(valid_range, max)) {
        decrest_outline_add(reader->outline, first_time_s, (float)min);
        decrest_outline_add(reader->outline, first_time_s, (float)max);
    } else if (end - begin > 1) {
        size_t middle = begin + (end - begin) / 2;
        add_to_outline(reader, block, values, begin, middle);
        add_to_outline(reader, block, values, middle, end);
    }
}

decrest_status dc_capture_reader_add_samples(dc_capture_reader *reader, dc_channel channel,
                                             dc_sample_block block, const double *values,
                                             decrest_error *err)
{
    dc_resampler *resampler = reader->capture->resampler;
    const dc_resampler_channel *signal = &resampler->channels[DC_CHANNEL_SIGNAL];
    if (channel != DC_CHANNEL_SIGNAL && !signal->sample_count)
        return DECREST_OK; /* the origin is not known yet */
    size_t untrimmed_count = block.count;
    size_t skipped_count = trim_block(
        reader, &block, signal->sample_count ? resampler->origin_s : reader->options->from_s);
    values += skipped_count;
    if (channel == DC_CHANNEL_SIGNAL)
        reader->is_past_range = skipped_count + block.count < untrimmed_count;
    if (channel == DC_CHANNEL_SIGNAL && block.count) {
        if (!signal->sample_count)
            resampler->origin_s = dc_sample_block_get_time(&block, 0);
        count_gaps(reader, &block,
                   signal->sample_count ? signal->last_sample.time_s : resampler->origin_s);
        reader->has_timestamps = block.times_s != NULL;
        if (reader->outline)
            add_to_outline(reader, &block, values, 0, block.count);
    }
    if (reader->outlier_detectors[channel])
        dc_outlier_detector_add_samples(reader->outlier_detectors[channel], values, block.count);
    return dc_resampler_add_samples(resampler, channel, &block, values, err);
}

static void convert_floats_to_doubles(const char *floats, size_t count, double *doubles)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        dc_f64x4 vector =
            __builtin_convertvector((dc_f32x4)dc_simd_load(floats + i * sizeof(float)), dc_f64x4);
        memcpy(doubles + i, &vector, sizeof vector);
    }
    for (; i < count; i++) {
        float value;
        memcpy(&value, floats + i * sizeof value, sizeof value);
        doubles[i] = value;
    }
}

decrest_status dc_capture_reader_add_binary_samples(dc_capture_reader *reader, dc_channel channel,
                                                    dc_sample_block block, const char *bytes,
                                                    size_t value_size, decrest_error *err)
{
    double values[2048];
    for (size_t remaining = block.count; remaining; remaining -= block.count) {
        block.count = remaining < DC_ARRAY_SIZE(values) ? remaining : DC_ARRAY_SIZE(values);
        if (value_size == sizeof(float))
            convert_floats_to_doubles(bytes, block.count, values);
        else
            memcpy(values, bytes, block.count * value_size);
        DC_TRY(dc_capture_reader_add_samples(reader, channel, block, values, err));
        block.first_index += (double)block.count;
        bytes += block.count * value_size;
    }
    return DECREST_OK;
}

static decrest_status add_pin_edge(dc_pool *pool, dc_pin *pin, bool is_rising, double time_s,
                                   decrest_error *err)
{
    pin->has_overflowed |= is_rising && pin->pulses.count == DC_MAX_PIN_PULSES;
    if (pin->has_overflowed)
        return DECREST_OK;
    if (is_rising)
        DC_CHECK_ALLOC(DC_PUSH(pool, pin->pulses, (dc_interval){time_s, INFINITY}));
    else
        pin->pulses.items[pin->pulses.count - 1].end_s = time_s;
    return DECREST_OK;
}

decrest_status dc_capture_reader_add_pin_levels(dc_capture_reader *reader, dc_sample_block block,
                                                const uint8_t *levels, unsigned pin_mask,
                                                decrest_error *err)
{
    levels += trim_block(reader, &block, reader->options->from_s);
    for (size_t i = 0; i < block.count; i++) {
        unsigned changed_mask = (levels[i] ^ reader->high_pin_mask) & pin_mask;
        reader->high_pin_mask ^= changed_mask;
        for (size_t pin = 0; changed_mask >> pin; pin++)
            if (changed_mask >> pin & 1)
                DC_TRY(add_pin_edge(reader->scratch_pool, &reader->pins[pin], levels[i] >> pin & 1,
                                    dc_sample_block_get_time(&block, i), err));
    }
    return DECREST_OK;
}

/* `scale` may be negative. */
static void scale_outline(decrest_outline *outline, double scale)
{
    for (size_t i = 0; i < outline->count; i++) {
        float a = (float)(outline->low[i] * scale), b = (float)(outline->high[i] * scale);
        outline->low[i] = fminf(a, b);
        outline->high[i] = fmaxf(a, b);
    }
}

static void compute_statistics(dc_capture_reader *reader)
{
    dc_resampler *resampler = reader->capture->resampler;
    const dc_resampler_channel *signal = &resampler->channels[DC_CHANNEL_SIGNAL];
    decrest_capture *raw = &reader->capture->raw;
    const double *sums = signal->closed_sums;
    double mean = (sums[0] + sums[1] + sums[2] + sums[3]) /
                  (double)(signal->sample_count - signal->missing_count);
    /* A negative current or power indicates reversed polarity, but a negative voltage is valid. */
    resampler->is_signal_negated = mean < 0 && reader->quantity != DC_VOLTS;
    reader->capture->is_negated = resampler->is_signal_negated;
    double scale = resampler->is_signal_negated ? -signal->scale : signal->scale;
    dc_timed_sample peak = resampler->is_signal_negated ? signal->min : signal->max;

    double span_s = signal->last_sample.time_s - resampler->origin_s;
    double sampled_duration_s = span_s - reader->gap_total_s;
    uint64_t interval_count = signal->sample_count - 1 - reader->gap_count;
    raw->rate_hz = reader->has_timestamps && interval_count && sampled_duration_s > 0
                       ? (double)interval_count / sampled_duration_s
                       : 1 / resampler->timing.period_s;
    raw->unit = dc_quantity_get_symbol(reader->quantity);
    raw->samples = signal->sample_count;
    raw->missing = signal->missing_count;
    raw->start_s += resampler->origin_s;
    raw->duration_s = span_s + 1 / raw->rate_hz;
    raw->mean = mean * scale;
    raw->peak = peak.value * scale;
    raw->peak_at_s = peak.time_s - resampler->origin_s;
    raw->papr = raw->mean > 0 ? raw->peak / raw->mean : NAN;
    raw->outline = reader->outline;
    if (reader->outline)
        scale_outline(reader->outline, scale);
}

static decrest_status fail_no_values(const dc_capture_reader *reader, decrest_error *err)
{
    const char *column = reader->capture->raw.column;
    if (reader->options->from_s > 0 || reader->options->to_s > 0)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: \"%s\" has no values between %s and %s, which are in seconds from the "
                       "first sample",
                       reader->path, column, DC_OPTION(from_s), DC_OPTION(to_s));
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: \"%s\" has no values; enable that channel, and record again", reader->path,
                   column);
}

decrest_status dc_capture_reader_finish(dc_capture_reader *reader, decrest_error *err)
{
    dc_capture *capture = reader->capture;
    dc_resampler *resampler = capture->resampler;
    const dc_resampler_channel *signal = &resampler->channels[DC_CHANNEL_SIGNAL];
    const dc_resampler_channel *voltage = &resampler->channels[DC_CHANNEL_VOLTAGE];
    if (signal->sample_count == signal->missing_count)
        return fail_no_values(reader, err);
    capture->has_voltage = voltage->sample_count > voltage->missing_count;
    DC_TRY(dc_resampler_flush_channel(resampler, DC_CHANNEL_SIGNAL, err));
    if (capture->has_voltage)
        DC_TRY(dc_resampler_flush_channel(resampler, DC_CHANNEL_VOLTAGE, err));
    capture->bin_width_s = resampler->bin_width_s;
    capture->bin_count = dc_resampler_channel_get_bin_count(signal);
    compute_statistics(reader);

    if (resampler->is_signal_negated)
        DC_WARN(&reader->warnings, "The mean was negative, so the signal is negated.");
    if (signal->missing_count)
        DC_WARN(&reader->warnings, "Samples without a value are excluded: %ju of %ju.",
                (uintmax_t)signal->missing_count, (uintmax_t)signal->sample_count);
    if (reader->gap_count)
        DC_WARN(&reader->warnings, "Jumps in time are treated as gaps: %ju, totalling %g s.",
                (uintmax_t)reader->gap_count,
                reader->gap_total_s - (double)reader->gap_count / capture->raw.rate_hz);
    return DECREST_OK;
}
