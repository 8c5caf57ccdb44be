#include "governor/usage.h"

#include "governor/kalman.h"
#include "governor/unit_specs.h"

const double dc_usage_time_constant_s = 1.5;

/* Over a shorter time, the quantization of the counters dominates. */
static const double MIN_ELAPSED_S = 0.2;

/* A slowdown needs a sample of this many requests, a latency this far above the baseline, and a
 * distribution over the units that is within this L1 distance of the baseline's. */
static const double MIN_REQUEST_COUNT = 10, MIN_LATENCY_FACTOR = 1.1, MAX_MIX_DISTANCE = 0.1;

static const double BASELINE_RISE_TIME_CONSTANT_S = 600;

double dc_usage_get_max_utilization(const dc_usage *usage, size_t kind)
{
    double utilization = 0;
    for (size_t i = 0; i < DC_USAGE_HISTORY_LENGTH; i++)
        utilization = fmax(utilization, usage->history[i].utilization[kind]);
    return utilization;
}

static dc_usage_sample compute_sample(const dc_activity *previous, const dc_activity *current,
                                      double elapsed_s)
{
    dc_usage_sample sample = {.elapsed_s = elapsed_s,
                              .rate_hz = (double)(current->served_count - previous->served_count) /
                                         elapsed_s};
    for (decrest_unit_kind kind = 0; (int)kind < DECREST_UNIT_KINDS; kind++) {
        const dc_performance_mode *mode = dc_get_performance_mode(kind, current->performance_level);
        double utilization = (current->busy_s[kind] - previous->busy_s[kind]) / elapsed_s;
        sample.utilization[kind] = utilization;
        sample.power_utilization[kind] = utilization * mode->power_factor;
        sample.work_utilization[kind] = utilization / mode->latency_factor;
    }
    return sample;
}

/* Requests that take proportionally longer on every unit are throttled, and use no more energy. */
static void update_latency_factor(dc_usage *usage, const dc_usage_sample *sample)
{
    double total_s = 0, baseline_s = 0, mix_distance = 0;
    usage->latency_factor = 1;
    if (sample->rate_hz * sample->elapsed_s < MIN_REQUEST_COUNT)
        return;
    double busy_s[DECREST_UNIT_KINDS];
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        busy_s[kind] = sample->work_utilization[kind] / sample->rate_hz;
        total_s += busy_s[kind];
        baseline_s += usage->baseline_busy_s[kind];
    }
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        mix_distance += fabs(busy_s[kind] / total_s - usage->baseline_busy_s[kind] / baseline_s);
    bool is_same_mix = mix_distance < MAX_MIX_DISTANCE;
    if (is_same_mix && total_s > MIN_LATENCY_FACTOR * baseline_s)
        usage->latency_factor = total_s / baseline_s;
    double time_constant_s =
        total_s > baseline_s ? BASELINE_RISE_TIME_CONSTANT_S : dc_usage_time_constant_s;
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++)
        usage->baseline_busy_s[kind] =
            dc_update_average(is_same_mix ? usage->baseline_busy_s[kind] : NAN, busy_s[kind],
                              sample->elapsed_s, time_constant_s);
}

static void update_mean(dc_usage_sample *mean, const dc_usage_sample *sample)
{
    double elapsed_s = sample->elapsed_s, time_constant_s = dc_usage_time_constant_s;
    mean->rate_hz = dc_update_average(mean->rate_hz, sample->rate_hz, elapsed_s, time_constant_s);
    for (size_t kind = 0; kind < DECREST_UNIT_KINDS; kind++) {
        mean->utilization[kind] = dc_update_average(
            mean->utilization[kind], sample->utilization[kind], elapsed_s, time_constant_s);
        mean->power_utilization[kind] =
            dc_update_average(mean->power_utilization[kind], sample->power_utilization[kind],
                              elapsed_s, time_constant_s);
    }
}

bool dc_usage_observe(dc_usage *usage, double now_s, const dc_activity *activity)
{
    double elapsed_s = now_s - usage->observed_at_s;
    if (usage->has_observation && elapsed_s < MIN_ELAPSED_S)
        return false;
    dc_usage_sample sample = usage->has_observation
                                 ? compute_sample(&usage->activity, activity, elapsed_s)
                                 : (dc_usage_sample){0};
    usage->has_observation = true;
    usage->observed_at_s = now_s;
    usage->activity = *activity;
    memmove(usage->history + 1, usage->history, sizeof usage->history - sizeof sample);
    usage->history[0] = sample;
    update_latency_factor(usage, &sample);
    update_mean(&usage->mean, &sample);
    return true;
}
