/* An input sample: a private copy of one real request's inputs, on which units are profiled and
 * checked. It exists only in memory, owns its root pool, and is immutable, so it can be created on
 * one thread and used or freed on another. */
#ifndef DC_MODEL_INPUT_SAMPLE_H
#define DC_MODEL_INPUT_SAMPLE_H

#include "model/binding.h"

typedef struct dc_input_sample dc_input_sample;

/* Copies the inputs of a bound request, whose buffers must still be valid. *sample is NULL on
 * failure. */
decrest_status dc_input_sample_copy_request(const dc_binding *binding, dc_input_sample **sample,
                                            decrest_error *err);

/* Copies a sample of options.inputs; sample_index < info->file_sample_count. *sample is NULL on
 * failure. */
decrest_status dc_input_sample_copy_file(const dc_model_info *info, const dc_ort *ort,
                                         size_t sample_index, dc_input_sample **sample,
                                         decrest_error *err);

/* `sample` may be NULL. */
void dc_input_sample_free(dc_input_sample *sample);

/* Sets the graph inputs in `table`, which borrows the values. */
void dc_input_sample_fill_table(const dc_input_sample *sample, dc_tensor_table *table);

/* As dc_binding_count_input_elements and dc_binding_has_shape. */
double dc_input_sample_count_elements(const dc_input_sample *sample);
bool dc_input_sample_has_shape(const dc_input_sample *sample, const dc_exact_shape *shape);

#endif
