/* A snapshot is a model that later writes to its files cannot change, for a long-lived runtime.
 *
 * Its graph and small tensors are in private memory. Each large tensor stays on disk as a blob: a
 * byte range with a digest. Blobs are never memory-mapped, and every read verifies the digest, so
 * it yields the original data or an error. In the model, a blob's tensor is an external tensor
 * whose location is that digest. The model's own digest therefore covers its weights. */
#ifndef DC_ONNX_SNAPSHOT_H
#define DC_ONNX_SNAPSHOT_H

#include "onnx/signature.h"

typedef struct dc_blob dc_blob;

/* Like dc_model_read, but it accepts any opset and does not access the mapping of `file`. The file,
 * or the memory if it has no descriptor, must outlive *model. */
decrest_status dc_snapshot_open(dc_pool *pool, const dc_file *file, const dc_model **model,
                                decrest_error *err);

/* An initializer or Constant of the main graph whose data is a blob. */
typedef struct {
    dc_tensor_info info;  /* its element type is DC_UNKNOWN if dc_element_type lacks data_type */
    int data_type;        /* a TensorProto.DataType */
    uint32_t field_index; /* of the initializer or node, in dc_model.graph_fields */
    const dc_blob *blob;
} dc_blob_tensor;

typedef DC_LIST(dc_blob_tensor) dc_blob_tensor_list;

/* Lists those whose rank and size are valid and whose names are unique. The list is empty unless
 * `model` derives from a snapshot. */
decrest_status dc_snapshot_list_tensors(dc_pool *pool, const dc_model *model,
                                        dc_blob_tensor_list *tensors, decrest_error *err);

/* Reads the blobs that `model` refers to, and makes them inline data in *loaded_model. */
decrest_status dc_snapshot_inline_blobs(dc_pool *pool, const dc_model *model,
                                        const dc_model **loaded_model, decrest_error *err);

/* `data` must have the tensor's size. Fails with DECREST_IO if the file has changed. Thread-safe.
 */
decrest_status dc_blob_read(const dc_blob *blob, void *data, decrest_error *err);

/* The digest that the data of the TensorProto `tensor` has as a blob, wherever it is stored.
 * `model` need not be a snapshot. */
decrest_status dc_snapshot_hash_tensor(dc_pool *pool, const dc_model *model, dc_str tensor,
                                       dc_digest *digest, decrest_error *err);

/* Whether every bit of the values in the TensorProto `tensor` is 0. It reads no file, so it is
 * false for external data that is not a blob. */
bool dc_snapshot_is_tensor_zero(const dc_model *model, dc_str tensor);

/* Adds a file to *digest without accessing a mapping, and sets *size to its size in bytes. */
decrest_status dc_snapshot_hash_file(dc_pool *pool, const char *path, dc_digest *digest,
                                     uint64_t *size, decrest_error *err);

#endif
