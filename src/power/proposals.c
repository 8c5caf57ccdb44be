#include "power/proposals.h"

#include "base/number.h"
#include "power/bursts.h"
#include "power/pattern_match.h"

#include <stdlib.h>

enum { SUBSAMPLE_COUNT = 48 };

static const double threshold_fractions[] = {0.05, 0.15, 0.3, 0.5};
static const double pause_factor = 1.6; /* between successive values of max_pause_s */

/* Between two members of a cluster. */
static const double duration_tolerance = 0.25, min_correlation = 0.7;

typedef struct {
    dc_interval interval;
    dc_shape shape;
    double weight; /* the charge of the spans that this one stands for */
} sampled_span;

/* Returns 0 for a span that cannot be an inference, or is not about `latency_s` long. */
static double compute_span_charge(const dc_pattern_context *context, dc_interval span,
                                  double latency_s)
{
    double duration_s = dc_get_duration(span);
    if (duration_s < dc_get_min_duration_s(context->overview) ||
        dc_overview_is_truncated(context->overview, span) ||
        !(isnan(latency_s) || dc_is_near(duration_s, latency_s, 0.1)))
        return 0;
    return fmax(0, dc_overview_compute_charge(context->overview, span, context->baseline));
}

/* Systematic sampling, in proportion to the square root of the charge, so that neither one long
 * load nor thousands of spikes can exclude the inferences. Returns the number of samples. */
static size_t sample_spans(const dc_pattern_context *context, const dc_interval_list *spans,
                           double latency_s, sampled_span *samples)
{
    double total_weight = 0;
    for (size_t i = 0; i < spans->count; i++)
        total_weight += sqrt(compute_span_charge(context, spans->items[i], latency_s));
    double stride = total_weight / (double)SUBSAMPLE_COUNT, position = stride / 2;
    size_t count = 0;
    for (size_t i = 0; i < spans->count && count < SUBSAMPLE_COUNT; i++) {
        dc_interval span = spans->items[i];
        double weight = sqrt(compute_span_charge(context, span, latency_s));
        position -= weight;
        if (!(position < 0))
            continue;
        position += stride * ceil(-position / stride);
        if (dc_claims_is_free(context->claims, span))
            samples[count++] = (sampled_span){
                .interval = span,
                .shape = dc_shape_extract(&context->overview->waveform, span, DC_SHAPE_PADDING),
                .weight = weight * fmax(weight, stride)};
    }
    return count;
}

/* The correlation of two spans, or 0 if they do not belong to one cluster. */
static double compute_affinity(dc_interval a, const dc_shape *a_shape, dc_interval b,
                               const dc_shape *b_shape)
{
    if (!dc_is_near(dc_get_duration(b), dc_get_duration(a), duration_tolerance))
        return 0;
    double correlation = dc_shape_correlate(a_shape, b_shape);
    return correlation > min_correlation ? correlation : 0;
}

/* Adds `proposal`, unless an equivalent one exists. That one has the lower threshold, which also
 * finds weaker runs whole. */
static decrest_status add_proposal(dc_pool *pool, dc_proposals *proposals, dc_proposal proposal,
                                   decrest_error *err)
{
    for (size_t i = 0; i < proposals->clusters.count; i++) {
        dc_proposal *other = &proposals->clusters.items[i];
        if (dc_is_near(dc_get_duration(proposal.medoid), dc_get_duration(other->medoid), 0.02) &&
            dc_shape_correlate(&proposal.shape, &other->shape) > 0.9) {
            other->charge = fmax(other->charge, proposal.charge);
            return DECREST_OK;
        }
    }
    DC_CHECK_ALLOC(DC_PUSH(pool, proposals->clusters, proposal));
    return DECREST_OK;
}

/* Proposes the largest cluster of `spans`, and also the largest that has several members. */
static decrest_status propose_clusters(const dc_pattern_context *context, dc_proposal proposal,
                                       const dc_interval_list *spans, double latency_s,
                                       dc_proposals *proposals, decrest_error *err)
{
    sampled_span samples[SUBSAMPLE_COUNT];
    dc_proposal best_proposals[2] = {proposal, proposal}; /* with one member, and with several */
    size_t count = sample_spans(context, spans, latency_s, samples);
    for (const sampled_span *a = samples; a < samples + count; a++) {
        double charge = 0;
        for (const sampled_span *b = samples; b < samples + count; b++)
            if (b != a)
                charge +=
                    b->weight * compute_affinity(a->interval, &a->shape, b->interval, &b->shape);
        dc_proposal *best_proposal = &best_proposals[charge > 0];
        if (charge + a->weight > best_proposal->charge) {
            best_proposal->charge = charge + a->weight;
            best_proposal->medoid = a->interval;
            best_proposal->shape = a->shape;
        }
    }
    best_proposals[0].charge *= dc_single_occurrence_factor;
    for (size_t i = 0; i < DC_ARRAY_SIZE(best_proposals); i++) {
        if (!(best_proposals[i].charge > 0))
            continue;
        best_proposals[i].charge = isnan(latency_s) ? best_proposals[i].charge : INFINITY;
        DC_TRY(add_proposal(context->pool, proposals, best_proposals[i], err));
    }
    return DECREST_OK;
}

static bool is_long_span_listed(const dc_proposals *proposals, double duration_s)
{
    for (size_t i = 0; i < proposals->long_spans.count; i++)
        if (fabs(log(duration_s / dc_get_duration(proposals->long_spans.items[i]))) < log(1.5))
            return true;
    return false;
}

/* Lists the longest unclaimed `spans`, one for each distinct duration. */
static decrest_status add_long_spans(const dc_pattern_context *context,
                                     const dc_interval_list *spans, dc_proposals *proposals,
                                     decrest_error *err)
{
    double min_duration_s = 2 * dc_get_min_duration_s(context->overview);
    for (size_t i = 0; i < spans->count; i++)
        min_duration_s = fmax(min_duration_s, dc_get_duration(spans->items[i]) / 8);
    for (size_t i = 0; i < spans->count; i++) {
        dc_interval span = spans->items[i];
        if (dc_get_duration(span) > min_duration_s &&
            !is_long_span_listed(proposals, dc_get_duration(span)) &&
            dc_claims_is_free(context->claims, span))
            DC_CHECK_ALLOC(DC_PUSH(context->pool, proposals->long_spans, span));
    }
    return DECREST_OK;
}

/* Proposes clusters for one threshold, with pauses from 0 to the longest gap. */
static decrest_status propose_at_threshold(const dc_pattern_context *context,
                                           double threshold_fraction, double latency_s,
                                           dc_proposals *proposals, decrest_error *err)
{
    dc_proposal proposal = {0};
    dc_interval_list spans = {0};
    DC_TRY(dc_find_bursts(context->pool, context->overview, context->claims, context->baseline,
                          threshold_fraction, &proposal.bursts, err));
    for (size_t previous_count = SIZE_MAX; previous_count > 1; previous_count = spans.count) {
        DC_TRY(
            dc_intervals_merge(context->pool, &proposal.bursts, proposal.max_pause_s, &spans, err));
        if (spans.count < previous_count) {
            DC_TRY(propose_clusters(context, proposal, &spans, NAN, proposals, err));
            if (!isnan(latency_s))
                DC_TRY(propose_clusters(context, proposal, &spans, latency_s, proposals, err));
            if (spans.count == 1 || (proposal.max_pause_s == 0 && threshold_fraction < 0.2))
                DC_TRY(add_long_spans(context, &spans, proposals, err));
        }
        proposal.max_pause_s =
            fmax(pause_factor * proposal.max_pause_s, 2 * context->overview->waveform.step_s);
    }
    return DECREST_OK;
}

static int compare_charges(const void *left, const void *right)
{
    const dc_proposal *a = left, *b = right;
    int order = dc_compare_values(b->charge, a->charge);
    return order ? order
                 : dc_compare_values(dc_get_duration(b->medoid), dc_get_duration(a->medoid));
}

decrest_status dc_propose_patterns(const dc_pattern_context *context, double latency_s,
                                   dc_proposals *proposals, decrest_error *err)
{
    *proposals = (dc_proposals){0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(threshold_fractions); i++)
        DC_TRY(propose_at_threshold(context, threshold_fractions[i], latency_s, proposals, err));

    /* Without a burst, the whole waveform may still be periodic. */
    const dc_prefix_sums *waveform = &context->overview->waveform;
    dc_interval full_span = {waveform->start_s, dc_prefix_sums_get_end_s(waveform)};
    if (!proposals->long_spans.count)
        DC_TRY(add_long_spans(context, &(dc_interval_list){.items = &full_span, .count = 1},
                              proposals, err));
    if (proposals->clusters.count)
        qsort(proposals->clusters.items, proposals->clusters.count, sizeof(dc_proposal),
              compare_charges);
    return DECREST_OK;
}

decrest_status dc_proposal_match(const dc_pattern_context *context, const dc_proposal *proposal,
                                 dc_pattern *pattern, decrest_error *err)
{
    dc_interval_list spans = {0}, members = {0};
    DC_TRY(
        dc_intervals_merge(context->pool, &proposal->bursts, proposal->max_pause_s, &spans, err));
    for (size_t i = 0; i < spans.count; i++) {
        dc_interval span = spans.items[i];
        if (!dc_is_near(dc_get_duration(span), dc_get_duration(proposal->medoid),
                        duration_tolerance))
            continue;
        dc_shape shape = dc_shape_extract(&context->overview->waveform, span, DC_SHAPE_PADDING);
        if (span.start_s == proposal->medoid.start_s ||
            compute_affinity(proposal->medoid, &proposal->shape, span, &shape) > 0)
            DC_CHECK_ALLOC(DC_PUSH(context->pool, members, span));
    }
    return dc_pattern_match_isolated(context, &members, &spans, pattern, err);
}
