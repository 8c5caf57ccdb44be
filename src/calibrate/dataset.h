/* Loads the recordings of a calibration, each a model and a capture (a current meter's samples of
 * its inferences), and compiles the models for the NPU (Qualcomm's HTP). A barrier is a group of
 * ops that decrest inserts to keep the compiler from fusing layers; a model with barriers is
 * "split". */
#ifndef DC_CALIBRATE_DATASET_H
#define DC_CALIBRATE_DATASET_H

#include "calibrate/constants.h"
#include "htp/compile.h"

#include <decrest/calibrate.h>

/* Each array has `count` items, one per recording. */
typedef struct {
    size_t count;
    dc_toolchain toolchain;
    dc_compilation *compilations;
    dc_observation *observations;
    size_t *network_ids; /* the index of the first recording of that model, ignoring barriers */
    decrest_calibration_row *rows;
} dc_calibration_dataset;

/* Validates the options, the files and `output_path` before it compiles. dataset->rows is in
 * `result_pool`; its held_out and built_in estimates are left at 0. */
decrest_status dc_calibration_dataset_load(dc_pool *pool, dc_pool *result_pool,
                                           const decrest_recording *recordings, size_t count,
                                           const char *output_path,
                                           const decrest_calibrate_options *options,
                                           const dc_device *device, dc_calibration_dataset *dataset,
                                           decrest_error *err);

/* The steps that timing_fit.h shares. The first two fail if `output_path` would replace an input.
 * `dims` applies only to a model with dynamic dimensions, since all models share that option. */
decrest_status dc_calibration_open_toolchain(dc_pool *pool, const decrest_target *target,
                                             const char *output_path, dc_toolchain *toolchain,
                                             decrest_error *err);
decrest_status dc_calibration_open_model(dc_pool *pool, const decrest_recording *recording,
                                         const char *output_path, decrest_strings dims,
                                         const dc_model **model, decrest_error *err);
decrest_status dc_calibration_check_compiled(const dc_compilation *compilation, decrest_error *err);

#endif
