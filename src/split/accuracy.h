/* Calibrating the ranges of Q-DQ barriers (8-bit quantize and dequantize pairs inserted between
 * layers), and measuring a model's accuracy. Both run on the CPU. */
#ifndef DC_SPLIT_ACCURACY_H
#define DC_SPLIT_ACCURACY_H

#include "onnx/barrier_insert.h"
#include "onnx/samples.h"
#include "split/baseline.h"

#include <decrest/split.h>

/* Sets `low` and `high` of each spec to the range of its tensor's finite values over all samples,
 * extended to include 0. */
decrest_status dc_ranges_calibrate(dc_pool *pool, const dc_baseline *baseline,
                                   const dc_samples *samples, dc_barrier_spec *specs, size_t count,
                                   decrest_error *err);

/* Fills in rows[i] for models[i], except its `barriers` field. models[0] is the reference. */
decrest_status dc_accuracy_measure(dc_pool *pool, const dc_baseline *baseline,
                                   const dc_samples *samples, const dc_npy_array *labels,
                                   const dc_model *const *models, decrest_accuracy *rows,
                                   size_t count, decrest_error *err);

#endif
