/* NumPy's .npy file format. */
#ifndef DC_ONNX_NPY_H
#define DC_ONNX_NPY_H

#include "base/file.h"
#include "onnx/type.h"

typedef struct {
    const char *path;
    dc_type type;
    const char *data; /* in the mapped file */
} dc_npy_array;

/* Maps a NumPy .npy file of little-endian numbers in C order. */
decrest_status dc_npy_open(dc_pool *pool, const char *path, dc_npy_array *array,
                           decrest_error *err);

/* The file header for `count` tensors of `type`. If count > 1, they are stacked along a new first
 * axis. */
dc_buffer dc_npy_encode_header(dc_pool *pool, const dc_type *type, size_t count);

#endif
