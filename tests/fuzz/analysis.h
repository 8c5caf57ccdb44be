/* Analyses a capture (an instrument's recording of current or power) for the fuzz targets, and
 * checks the invariants of the result. */
#ifndef FUZZ_ANALYSIS_H
#define FUZZ_ANALYSIS_H

#include "driver/target.h"

#include "capture/capture.h"
#include "power/analyse.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>

/* inference->profile is the mean waveform of inference->folded of the detected inferences. */
static inline void check_inference(const decrest_inference *inference)
{
    const decrest_profile *profile = &inference->profile;
    FUZZ_CHECK(inference->folded > 0 && inference->folded <= inference->count);
    FUZZ_CHECK(profile->count > 0 && profile->latency_s > 0 && isfinite(profile->latency_s));
    FUZZ_CHECK(isfinite(profile->peak) && isfinite(profile->mean));
    for (size_t i = 0; i < profile->layer_count; i++) {
        const decrest_layer *layer = &profile->layers[i];
        FUZZ_CHECK(layer->start_s >= 0 && layer->start_s <= layer->end_s);
        FUZZ_CHECK(layer->peak <= profile->peak);
    }
}

/* Each population has sorted spans, and the inference describes exactly one. */
static inline void check_populations(const decrest_trace_result *result)
{
    size_t selected_count = 0;
    for (size_t i = 0; i < result->population_count; i++) {
        const decrest_population *population = &result->populations[i];
        FUZZ_CHECK(population->count > 0 && population->duration_s > 0);
        for (size_t j = 1; j < population->count; j++)
            FUZZ_CHECK(population->spans[j - 1].start_s <= population->spans[j].start_s);
        selected_count += population->is_selected;
    }
    FUZZ_CHECK(selected_count == (result->inference != NULL));
}

/* A jump in time can produce 256 MB of empty time bins on disk, which would dominate the fuzzer's
 * run time. A file size limit ends such a run early, like a full disk. Returns the old limit. */
static inline struct rlimit limit_file_size(size_t input_bytes)
{
    struct rlimit previous_limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &previous_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = (1 << 16) + 16 * input_bytes,
                                             .rlim_max = previous_limit.rlim_max});
    return previous_limit;
}

/* Reads the capture in small blocks, and then analyses it with the default block size and thread
 * count. The statistics of both reads must be equal. */
static inline decrest_status analyse_capture(dc_pool *pool, const char *path,
                                             const decrest_trace_options *options,
                                             const dc_model *model, decrest_error *err)
{
    dc_capture reference;
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    struct rlimit previous_limit = limit_file_size(file->bytes.size);
    double max_bin_width_s = (options->window_s > 0 ? options->window_s : 1e-4) / 10;
    dc_capture_tuning tuning = {.block_bytes = 331, .thread_count = 1, .max_resident_bins = 512};
    decrest_status status = dc_capture_open_tuned(pool, path, &options->capture, max_bin_width_s,
                                                  NULL, tuning, &reference, err);
    setrlimit(RLIMIT_FSIZE, &previous_limit);
    DC_TRY(status);

    dc_device device;
    decrest_trace_result result;
    DC_TRY(dc_device_read(pool, NULL, &device, err));
    DC_TRY(dc_trace_analyse(pool, pool, path, options, model, &device, NULL, &result, err));
    const decrest_capture *raw = &result.capture;
    FUZZ_CHECK(raw->samples == reference.raw.samples && raw->missing == reference.raw.missing);
    FUZZ_CHECK(raw->mean == reference.raw.mean && raw->peak == reference.raw.peak);
    FUZZ_CHECK(raw->samples > raw->missing && isfinite(raw->mean) && isfinite(raw->peak));
    FUZZ_CHECK(raw->rate_hz > 0 && raw->duration_s > 0 && isfinite(raw->duration_s));
    FUZZ_CHECK(result.inference || result.notes.count);
    check_populations(&result);
    if (result.inference)
        check_inference(result.inference);
    return DECREST_OK;
}

#endif
