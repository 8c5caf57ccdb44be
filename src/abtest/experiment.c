#include "abtest/experiment.h"

#include "base/random.h"

#include <math.h>

/* The limit on pairs when a falling charge cannot end the test. */
enum { DEFAULT_PAIR_COUNT = 30 };

static const double DEFAULT_MIN_CHARGE_PERCENT = 10, MAX_BATTERY_C = 45;
static const double SENSOR_INTERVAL_S = 0.25;

/* Android hides external power from the adb shell. It is assumed if the charge does not fall for
 * this long. */
static const double DISCHARGE_TIMEOUT_S = 30 * 60;

/* Each block is preceded by unmeasured runs for this fraction of its duration, so that the other
 * variant's throttling and cache contents do not carry over into it. */
static const double WASHOUT_FRACTION = 0.1;

typedef struct {
    dc_ab_experiment *experiment;
    decrest_ab_block summary;
    DC_LIST(double) latencies_ns;
    double next_run_s, next_reading_s;
    double initial_interrupt_count;
    size_t reading_count, throttled_count; /* of the NPU's cooling state */
} block_measurement;

/* The lowest state of charge so far, and when it was first read. */
typedef struct {
    double percent, time_s;
} charge_minimum;

/* The check_ functions return a stop reason, or NULL if the test may continue. */
static const char *check_battery(const dc_ab_experiment *experiment,
                                 const decrest_conditions *conditions)
{
    double min_percent = experiment->min_charge_percent;
    if (min_percent == 0)
        min_percent =
            fmax(DEFAULT_MIN_CHARGE_PERCENT, conditions->throttling.threshold_percent + 1);
    if (conditions->battery.percent <= min_percent)
        return "the battery reached the minimum charge";
    if (conditions->battery.temperature_c >= MAX_BATTERY_C)
        return "the battery reached 45 C";
    return NULL;
}

static const char *check_pair_count(const dc_ab_experiment *experiment, size_t pair_count,
                                    const decrest_conditions *conditions)
{
    uint32_t max_count = experiment->max_pair_count;
    bool is_discharging =
        conditions->on_mains != DECREST_YES && !isnan(conditions->battery.percent);
    if (!max_count && !is_discharging && pair_count >= DEFAULT_PAIR_COUNT)
        return "the default number of pairs was reached, and the battery is not known to discharge";
    if (pair_count >= (max_count ? max_count : DC_AB_MAX_PAIR_COUNT))
        return "the requested number of pairs was reached";
    return NULL;
}

static const char *check_discharge(const dc_ab_experiment *experiment,
                                   const decrest_conditions *conditions, charge_minimum *minimum)
{
    double now_s = experiment->device.get_time_s(experiment->device.context);
    double percent = conditions->battery.percent;
    if (percent < minimum->percent)
        *minimum = (charge_minimum){.percent = percent, .time_s = now_s};
    if (!experiment->max_pair_count && conditions->on_mains == DECREST_UNSURE &&
        now_s - minimum->time_s >= DISCHARGE_TIMEOUT_S)
        return "the charge has not fallen for 30 minutes; disconnect USB and external power";
    return NULL;
}

/* fmin and fmax ignore NAN, so a metric stays NAN only if no reading has it. */
static void record_sensors(block_measurement *block)
{
    const dc_ab_device *device = &block->experiment->device;
    const decrest_conditions conditions = device->read_sensors(device->context);
    const decrest_throttling *throttling = &conditions.throttling;
    decrest_ab_metrics *metrics = &block->summary.metrics;
    block->next_reading_s = device->get_time_s(device->context) + SENSOR_INTERVAL_S;
    block->experiment->stop_reason = check_battery(block->experiment, &conditions);

    if (!isnan(conditions.battery.percent))
        block->summary.charge_percent = fmin(fmax(conditions.battery.percent, 0), 100);
    if (block->summary.on_mains != DECREST_YES)
        block->summary.on_mains = conditions.on_mains;
    metrics->min_voltage_v = fmin(metrics->min_voltage_v, conditions.battery.voltage_v);
    metrics->max_temperature_c = fmax(metrics->max_temperature_c, conditions.board.temperature_c);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        metrics->max_temperature_c =
            fmax(metrics->max_temperature_c, conditions.units[kind].temperature_c);

    block->reading_count += isnan(throttling->npu_cooling_state) ? 0u : 1u;
    block->throttled_count += throttling->npu_cooling_state > 0;
    block->initial_interrupt_count =
        fmin(block->initial_interrupt_count, throttling->bcl_interrupt_count);
    metrics->bcl_interrupt_count =
        fmax(metrics->bcl_interrupt_count,
             throttling->bcl_interrupt_count - block->initial_interrupt_count);
}

/* Runs one inference at its scheduled time. After a late one the schedule shifts, since a burst of
 * runs to catch up would be another load. */
static decrest_status run_on_schedule(block_measurement *block, double *latency_s,
                                      decrest_error *err)
{
    const dc_ab_experiment *experiment = block->experiment;
    const dc_ab_device *device = &experiment->device;
    DC_TRY(dc_check_cancelled(experiment->observer, err));
    DC_TRY(device->wait_until(device->context, block->next_run_s, err));
    DC_TRY(device->run_inference(device->context, block->summary.is_split, latency_s, err));
    block->next_run_s = fmax(block->next_run_s + 1 / experiment->record->settings.rate_hz,
                             device->get_time_s(device->context));
    return DECREST_OK;
}

static decrest_status run_block(block_measurement *block, decrest_error *err)
{
    dc_ab_experiment *experiment = block->experiment;
    const dc_ab_device *device = &experiment->device;
    double block_s = experiment->record->settings.block_s, latency_s;
    block->next_run_s = device->get_time_s(device->context);
    for (double end_s = block->next_run_s + WASHOUT_FRACTION * block_s; block->next_run_s < end_s;)
        DC_TRY(run_on_schedule(block, &latency_s, err));

    record_sensors(block);
    for (double end_s = block->next_run_s + block_s;
         !experiment->stop_reason && block->next_run_s < end_s;) {
        DC_TRY(run_on_schedule(block, &latency_s, err));
        DC_CHECK_ALLOC(
            DC_PUSH(experiment->pool, block->latencies_ns, fmax(round(1e9 * latency_s), 1)));
        if (block->next_run_s >= fmin(block->next_reading_s, end_s))
            record_sensors(block);
    }
    return DECREST_OK;
}

/* Measures and saves a block, unless a stop condition interrupts it. */
static decrest_status add_block(dc_ab_experiment *experiment, uint32_t pair_index, bool is_split,
                                decrest_error *err)
{
    block_measurement measurement = {
        .experiment = experiment,
        .summary = {.pair_index = pair_index,
                    .is_split = is_split,
                    .charge_percent = NAN,
                    .metrics = {.bcl_interrupt_count = NAN,
                                .min_voltage_v = NAN,
                                .max_temperature_c = NAN}},
        .initial_interrupt_count = NAN,
    };
    DC_TRY(run_block(&measurement, err));
    if (experiment->stop_reason)
        return DECREST_OK;
    dc_ab_raw_block block = {.summary = measurement.summary,
                             .latencies_ns = measurement.latencies_ns.items};
    block.summary.run_count = measurement.latencies_ns.count;
    block.summary.metrics.throttled_fraction =
        measurement.reading_count
            ? (double)measurement.throttled_count / (double)measurement.reading_count
            : NAN;
    DC_CHECK_ALLOC(DC_PUSH(experiment->pool, experiment->record->blocks, block));
    return experiment->writer ? dc_ab_writer_append(experiment->writer, &block, err) : DECREST_OK;
}

/* The order depends only on the seed and `pair_index`, so a resumed test continues the sequence. */
static decrest_status add_pair(dc_ab_experiment *experiment, uint32_t pair_index,
                               decrest_error *err)
{
    dc_random random = {(uint64_t)experiment->record->settings.seed << 32 | pair_index};
    bool is_split_first = dc_random_below(&random, 2);
    DC_TRY(add_block(experiment, pair_index, is_split_first, err));
    return experiment->stop_reason ? DECREST_OK
                                   : add_block(experiment, pair_index, !is_split_first, err);
}

static void report_progress(const dc_ab_experiment *experiment, size_t pair_count, double percent)
{
    if (isnan(percent))
        dc_report_progress(experiment->observer, "pair %zu", pair_count + 1);
    else
        dc_report_progress(experiment->observer, "pair %zu, at %.0f%% charge", pair_count + 1,
                           percent);
}

decrest_status dc_ab_experiment_run(dc_ab_experiment *experiment, decrest_error *err)
{
    /* An interrupted pair is not completed, since its blocks would not be adjacent in time. */
    const dc_ab_record *record = experiment->record;
    size_t pair_count = 0;
    uint32_t pair_index = 0;
    for (size_t i = 0; i < record->blocks.count; i++) {
        pair_count += dc_ab_record_is_pair_end(record, i);
        pair_index = record->blocks.items[i].summary.pair_index + 1;
    }
    charge_minimum minimum = {.percent = INFINITY, .time_s = INFINITY};
    for (; !experiment->stop_reason; pair_count++, pair_index++) {
        const decrest_conditions conditions =
            experiment->device.read_sensors(experiment->device.context);
        experiment->stop_reason = check_battery(experiment, &conditions);
        if (!experiment->stop_reason)
            experiment->stop_reason = check_pair_count(experiment, pair_count, &conditions);
        if (!experiment->stop_reason)
            experiment->stop_reason = check_discharge(experiment, &conditions, &minimum);
        if (experiment->stop_reason)
            break;
        report_progress(experiment, pair_count, conditions.battery.percent);
        DC_TRY(add_pair(experiment, pair_index, err));
    }
    return DECREST_OK;
}
