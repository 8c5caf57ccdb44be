/* Reading a model file into memory without its large tensor data. */
#ifndef DC_ONNX_SPARSE_READ_H
#define DC_ONNX_SPARSE_READ_H

#include "base/file.h"

/* Reads exactly `size` bytes at `offset`. A file that ends earlier is DECREST_IO. */
decrest_status dc_descriptor_read_exact(int descriptor, const char *path, uint64_t offset,
                                        void *data, size_t size, decrest_error *err);

/* Sets *bytes to a copy of the range that `file` maps, without accessing the mapping. Data that
 * dc_tensor_proto_find_large_data selects is not read, so most of it takes no physical memory. A
 * malformed message is read in full, for dc_model_check to report. */
decrest_status dc_model_read_sparse(dc_pool *pool, const dc_file *file, dc_str *bytes,
                                    decrest_error *err);

#endif
