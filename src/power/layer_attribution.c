#include "power/layer_attribution.h"

#include "power/align.h"
#include "power/clock_match.h"

static const double max_duration_error = 0.1; /* of a profiled run, relative to an inference */

/* Runs that pair with independently detected inferences are evidence for the alignment, so they
 * lower the required confidence, and more so on one clock. If they are exactly those inferences,
 * their timestamps alone place the layers, even layers that draw equal currents. */
static double get_min_confidence(const dc_attribution_input *input,
                                 const dc_layer_timeline *timeline, double inference_duration_s,
                                 const decrest_alignment *alignment)
{
    if (isnan(alignment->offset_s) || input->is_segmented_by_runs)
        return 0.999;
    if (isnan(alignment->lag_s))
        return 0.995;
    bool is_identical = timeline->runs.count == input->inferences->count &&
                        fabs(alignment->offset_s - input->inferences->items[0].start_s) <
                            inference_duration_s / 20 &&
                        dc_is_near(timeline->duration_s, inference_duration_s, 0.01);
    return is_identical ? 0 : 0.95;
}

/* Sets alignment->is_doubtful and alignment->reason. */
static decrest_status validate_alignment(dc_pool *pool, const dc_attribution_input *input,
                                         const dc_layer_timeline *timeline,
                                         double inference_duration_s, dc_layer_alignment fit,
                                         decrest_alignment *alignment, decrest_error *err)
{
    double run_duration_s = timeline->duration_s;
    if (alignment->origin == DECREST_MEASURED &&
        fabs(run_duration_s / inference_duration_s - 1) > max_duration_error)
        DC_CHECK_ALLOC(alignment->reason = dc_format(
                           pool,
                           "a run in the timings takes %.4g ms, but an inference in the capture "
                           "takes %.4g ms; record both with the same model and settings",
                           run_duration_s * 1e3, inference_duration_s * 1e3));
    else if (fit.confidence < get_min_confidence(input, timeline, inference_duration_s, alignment))
        alignment->reason = "the layer boundaries match the waveform's edges no better than "
                            "chance; check that the timings are from this model and have start "
                            "times";
    else if (fit.is_ambiguous)
        alignment->reason = "the layers fit the waveform equally well at two offsets; record with "
                            "a marker, or with idle time between inferences";
    alignment->is_doubtful = alignment->reason != NULL;
    return DECREST_OK;
}

/* Sets alignment->offset_s, drift and lag_s (the sensor's delay). `run_start_s` is the start of the
 * first layer in the folded waveform. */
static void match_clocks(const dc_attribution_input *input, const dc_layer_timeline *timeline,
                         double run_start_s, decrest_alignment *alignment)
{
    const dc_interval_list *runs = &timeline->runs;
    alignment->offset_s = alignment->drift = alignment->lag_s = NAN;
    if (!runs->count)
        return;
    double shared_clock_offset_s = runs->items[0].start_s - input->capture_start_s;
    dc_clock_match match =
        dc_match_clocks(runs, input->inferences, shared_clock_offset_s - run_start_s);
    if (!match.is_matched)
        return;
    alignment->offset_s = match.offset_s + run_start_s;
    alignment->drift = match.drift;
    if (fabs(alignment->offset_s - shared_clock_offset_s) < timeline->duration_s / 10)
        alignment->lag_s = alignment->offset_s - shared_clock_offset_s;
}

/* Converts a fraction of `run` to seconds from the start of `bounds`, clamped to `bounds`. */
static double convert_layer_time(double fraction, dc_interval run, dc_interval bounds)
{
    double time_s = run.start_s + fraction * dc_get_duration(run);
    return fmin(fmax(time_s - bounds.start_s, 0), dc_get_duration(bounds));
}

decrest_status dc_attribute_layers(dc_pool *scratch_pool, dc_pool *result_pool,
                                   const dc_attribution_input *input,
                                   dc_folded_inference *inference,
                                   dc_layer_attribution *attribution, decrest_error *err)
{
    dc_layer_timeline timeline;
    dc_layer_alignment fit;
    DC_TRY(dc_layer_timeline_create(scratch_pool, input->timings,
                                    dc_get_duration(inference->bounds), &timeline, err));

    /* Layers that fill a period whose start is known can have no other phase. */
    bool is_phase_free = inference->is_back_to_back &&
                         (!inference->has_known_start ||
                          timeline.duration_s < 0.95 * dc_get_duration(inference->bounds));
    DC_TRY(dc_layer_timeline_align(scratch_pool, &timeline, &inference->waveform, inference->bounds,
                                   is_phase_free, &fit, err));
    if (is_phase_free)
        inference->bounds = fit.run;

    decrest_alignment *alignment = &attribution->alignment;
    *alignment = (decrest_alignment){
        .origin =
            input->timings->kind == DC_TIMING_DURATIONS_ONLY ? DECREST_ESTIMATED : DECREST_MEASURED,
        .confidence = fit.confidence,
        .unmatched_share = input->unmatched_fraction,
    };
    DC_CHECK_ALLOC(alignment->format = dc_format(result_pool, "%s", input->timings->format));
    match_clocks(input, &timeline, inference->ensemble.shift_s + fit.run.start_s, alignment);
    DC_TRY(validate_alignment(result_pool, input, &timeline, dc_get_duration(inference->bounds),
                              fit, alignment, err));

    attribution->layer_count = timeline.layer_count;
    DC_CHECK_ALLOC(attribution->layers = DC_NEW(result_pool, decrest_layer, timeline.layer_count));
    for (size_t i = 0; i < timeline.layer_count; i++) {
        decrest_layer layer = timeline.layers[i];
        layer.start_s = convert_layer_time(layer.start_s, fit.run, inference->bounds);
        layer.end_s = convert_layer_time(layer.end_s, fit.run, inference->bounds);
        DC_CHECK_ALLOC(layer.name = dc_format(result_pool, "%s", layer.name));
        attribution->layers[i] = layer;
    }
    return DECREST_OK;
}
