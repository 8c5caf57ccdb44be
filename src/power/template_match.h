/* Finds the occurrences of a template in a waveform, by normalized cross-correlation. */
#ifndef DC_POWER_TEMPLATE_MATCH_H
#define DC_POWER_TEMPLATE_MATCH_H

#include "power/claims.h"
#include "power/shape.h"

typedef struct {
    dc_shape template;
    double duration_s;  /* of a typical occurrence */
    double correlation; /* of a typical occurrence with the template */
    dc_interval range;  /* in which to search */

    /* Further candidates, which may be NULL. The search itself finds only occurrences whose
     * duration is close to duration_s. */
    const dc_interval_list *seeds;
} dc_template_query;

/* Sets *matches to the unclaimed intervals that match the query. They hardly overlap: where two
 * candidates do, the better one is kept. */
decrest_status dc_match_template(dc_pool *pool, dc_claims claims, const dc_template_query *query,
                                 dc_interval_list *matches, decrest_error *err);

#endif
