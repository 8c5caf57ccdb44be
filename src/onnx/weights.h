/* Locating a model's weights and rewriting their locations. The values are never decoded. */
#ifndef DC_ONNX_WEIGHTS_H
#define DC_ONNX_WEIGHTS_H

#include "onnx/model.h"

/* Smaller tensors stay inline: shape inference reads only inline tensors, and ONNX Runtime resolves
 * an external reference far more slowly than it copies this many bytes. */
enum { DC_MIN_LARGE_TENSOR_BYTES = 8192 };

/* The external_data entries of a TensorProto. */
typedef struct {
    dc_str location;
    uint64_t offset, length; /* a length of 0 selects the size that the shape implies */
} dc_external_range;

/* Whether the TensorProto field holds values in the same encoding as an external file. */
static inline bool dc_tensor_field_is_data(uint32_t number)
{
    return number == DC_TENSOR_RAW_DATA || number == DC_TENSOR_FLOAT_DATA ||
           number == DC_TENSOR_DOUBLE_DATA;
}

/* The inline data, if it is one field of at least DC_MIN_LARGE_TENSOR_BYTES; otherwise empty. */
dc_str dc_tensor_proto_find_large_data(dc_str tensor);

/* False if `tensor` is not external, or its entries are invalid. */
bool dc_tensor_proto_get_external_range(dc_str tensor, dc_external_range *range);

/* Both append the fields of `tensor` except its data and location. The second adds `range`. */
void dc_tensor_proto_put_without_data(dc_buffer *out, dc_str tensor);
void dc_tensor_proto_put_external(dc_buffer *out, dc_str tensor, dc_external_range range);

/* The total size of the external tensors in `message`, at any depth. */
double dc_message_count_external_bytes(dc_str message, dc_message_type type);

/* Called for each TensorProto. To replace it, write the new encoding to `replacement`. */
typedef decrest_status dc_tensor_rewriter(void *context, dc_str tensor, dc_buffer *replacement,
                                          decrest_error *err);

decrest_status dc_weights_rewrite(dc_pool *pool, const dc_model *model,
                                  dc_tensor_rewriter *rewriter, void *context,
                                  const dc_model **rewritten_model, decrest_error *err);

/* Adds the external data files to `source`, and checks that each tensor's byte range is inside its
 * file. A file must be under the directory of model->path or, if that is a symbolic link as in a
 * model cache, under the directory of its target. */
decrest_status dc_weights_find_data_files(dc_pool *pool, const dc_model *model,
                                          dc_model_source *source, decrest_error *err);

/* The data size that a TensorProto's shape and element type imply. It saturates at 2^64, and is 0
 * for strings and unknown element types. */
double dc_tensor_proto_compute_bytes(dc_str tensor);

/* The directory that the locations in an externalized model are relative to: "/", or on Windows the
 * drive or network share of the weights. ONNX Runtime must be configured with it. */
decrest_status dc_weights_get_root_directory(dc_pool *pool, const dc_model *model,
                                             const char **root, decrest_error *err);

/* Replaces large inline tensors by external data references into the model's file, and makes all
 * locations relative to dc_weights_get_root_directory. Tensors whose data is not file-backed stay
 * inline. */
decrest_status dc_weights_externalize(dc_pool *pool, const dc_model *model,
                                      const dc_model **externalized, decrest_error *err);

/* Redirects all external tensors to the file `location`, where data file i starts at offsets[i]. */
decrest_status dc_weights_relocate(dc_pool *pool, const dc_model *model, const char *location,
                                   const uint64_t *offsets, const dc_model **relocated,
                                   decrest_error *err);

/* Replaces the location of each external tensor by the digest of its data. The result is only valid
 * as input to a hash. */
decrest_status dc_weights_replace_with_digests(dc_pool *pool, const dc_model *model,
                                               const dc_model **hashable, decrest_error *err);

#endif
