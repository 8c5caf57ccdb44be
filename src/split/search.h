/* Best-first search for the barriers (inserted nodes that pause the NPU) with the lowest peak
 * current. It plans pauses on the current of the baseline, the model without barriers, compiles the
 * lowest-cost plans into candidate models, and derives new plans from their compiled schedules. */
#ifndef DC_SPLIT_SEARCH_H
#define DC_SPLIT_SEARCH_H

#include "split/goal.h"

typedef struct dc_search dc_search;

/* Allocates the search in validator->pool. `validator` and `goal` must outlive it. */
decrest_status dc_search_create(dc_validator *validator, const dc_goal *goal, dc_search **search,
                                decrest_error *err);

/* Compiles up to `max_compiles` candidates, and selects the best so far that uses no excluded
 * insertion point. Call it again to resume after further exclusions. */
decrest_status dc_search_run(dc_search *search, size_t max_compiles, dc_selection *selection,
                             decrest_error *err);

#endif
