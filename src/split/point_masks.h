/* Masks of the insertion points that the search for barriers avoids, because the compiler may
 * schedule a fence (a barrier that pauses the NPU) there with a high overhead. Each mask is a bool
 * array by insertion point, in validator->pool. */
#ifndef DC_SPLIT_POINT_MASKS_H
#define DC_SPLIT_POINT_MASKS_H

#include "split/validator.h"

/* Masks the fences that depend on only a strip of a tensor's rows. One such fence can make the
 * compiler reorder the entire graph, which helps some networks and harms others. */
decrest_status dc_point_mask_create_for_strips(const dc_validator *validator, const bool **mask,
                                               decrest_error *err);

/* Extends `base_mask`, which may be NULL, with the class of points that added the most time to the
 * layers of `candidate`. A class is the same position in each repeated block of the network. *mask
 * is NULL if no class dominates. */
decrest_status dc_point_mask_create_for_overhead(const dc_validator *validator,
                                                 const dc_candidate_model *candidate,
                                                 const bool *base_mask, const bool **mask,
                                                 decrest_error *err);

#endif
