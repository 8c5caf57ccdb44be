/* A model's sample inputs, and its outputs as .npy files. Both functions are thread-safe. */
#ifndef DC_MODEL_SAMPLES_H
#define DC_MODEL_SAMPLES_H

#include "model/model_info.h"

/* Implements decrest_sample_inputs. */
decrest_status dc_model_info_get_sample_inputs(const dc_model_info *info, decrest_samples **samples,
                                               decrest_error *err);

/* Implements decrest_save_outputs. */
decrest_status dc_model_info_save_outputs(const dc_model_info *info, const char *directory,
                                          const decrest_samples *outputs, decrest_error *err);

#endif
