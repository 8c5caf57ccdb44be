/* Sample inputs for a model: from the user's .npy files, or seeded random values. */
#ifndef DC_ONNX_SAMPLES_H
#define DC_ONNX_SAMPLES_H

#include "onnx/npy.h"
#include "onnx/signature.h"

typedef struct {
    dc_tensor_info_list inputs;
    dc_npy_array *arrays; /* by input; every `data` is NULL if there are no files */
    size_t count;         /* samples per input */
} dc_samples;

/* Each of `files` is "PATH" or "INPUT=PATH". An array has the input's shape, or stacks several
 * samples along its first axis or a new one. A dynamic dimension gets its size from the file. */
decrest_status dc_samples_open(dc_pool *pool, const dc_model *model, decrest_strings files,
                               dc_samples *samples, decrest_error *err);

/* An input of this rank takes its file's array as one sample. */
enum { DC_UNDECLARED_RANK = DC_MAX_RANK + 1 };

/* dc_samples_open for a caller that has already set samples->inputs. */
decrest_status dc_samples_read(dc_pool *pool, const dc_model *model, decrest_strings files,
                               dc_samples *samples, decrest_error *err);

/* Writes one sample to `data`, which must hold a tensor of that input's type. */
void dc_samples_fill(const dc_samples *samples, size_t input_index, size_t sample_index,
                     void *data);

/* Writes a tensor of any static `type` to `data`: the file's leading values, repeated as needed, or
 * random values if there is no file. */
void dc_samples_fill_with_type(const dc_samples *samples, size_t input_index, const dc_type *type,
                               void *data);

void dc_samples_add_to_digest(const dc_samples *samples, dc_digest *digest);

#endif
