/* Autotuning: selecting barriers (inserted nodes that pause the NPU) by running successive
 * candidate models on the device. Each round (iteration) records one capture of the current with a
 * power meter. The baseline is the model without barriers, and a fence is the lossless form of
 * barrier. */
#ifndef DC_AUTOTUNE_AUTOTUNE_H
#define DC_AUTOTUNE_AUTOTUNE_H

#include "split/result.h"

/* Runs the rounds of options->measure, and sets the result's trace, rounds, chosen_round,
 * stopped_by and compares_on_device. On success *goal is based on the baseline's capture, and
 * *validator has the rejections. */
decrest_status dc_autotune_run(const dc_result_builder *builder,
                               const decrest_split_options *options, dc_goal *goal,
                               dc_validator *validator, dc_selection *selection,
                               decrest_error *err);

#endif
