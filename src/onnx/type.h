/* Element types and shapes of tensors. */
#ifndef DC_ONNX_TYPE_H
#define DC_ONNX_TYPE_H

#include "base/str.h"

/* An element type. The values are those of TensorProto.DataType. */
typedef enum {
    DC_UNKNOWN = 0,
    DC_FLOAT32 = 1,
    DC_UINT8 = 2,
    DC_INT8 = 3,
    DC_UINT16 = 4,
    DC_INT16 = 5,
    DC_INT32 = 6,
    DC_INT64 = 7,
    DC_BOOL = 9,
    DC_FLOAT16 = 10,
    DC_FLOAT64 = 11,
    DC_UINT32 = 12,
    DC_UINT64 = 13,
} dc_element_type;

enum { DC_MAX_RANK = 8 };

/* A tensor's element type and shape. Zeroed if the element type or the rank is unknown. A dynamic
 * dimension is -1. */
typedef struct {
    dc_element_type element;
    uint32_t rank;
    int64_t dims[DC_MAX_RANK];
} dc_type;

/* DC_UNKNOWN for the types that decrest cannot compute with, such as strings. */
dc_element_type dc_element_from_onnx(uint64_t data_type);

/* From NumPy's kind letter and size in bytes, as in "<f4". DC_UNKNOWN if unsupported. */
dc_element_type dc_element_from_numpy(char kind, size_t size);

/* From a name such as "float32". DC_UNKNOWN if unsupported. */
dc_element_type dc_element_from_name(const char *name);

char dc_element_get_numpy_kind(dc_element_type element);
size_t dc_element_get_size(dc_element_type element);
const char *dc_element_get_name(dc_element_type element);
bool dc_element_is_float(dc_element_type element);

/* Whether the integer `value` is within the range of the integer or bool type `element`. */
bool dc_element_can_represent(dc_element_type element, double value);

/* `data` need not be aligned. A store rounds `value` for a float type; for an integer type, `value`
 * must be in range. */
double dc_element_load(dc_element_type element, const void *data, size_t index);
void dc_element_store(dc_element_type element, void *data, size_t index, double value);

static inline bool dc_type_is_static(const dc_type *type)
{
    for (uint32_t axis = 0; axis < type->rank; axis++)
        if (type->dims[axis] < 0)
            return false;
    return type->element != DC_UNKNOWN;
}

static inline bool dc_type_equal(const dc_type *a, const dc_type *b)
{
    return a->element == b->element && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

/* `type` must be static. The count saturates at 2^53, so that a size in bytes cannot overflow. */
uint64_t dc_type_count_elements(const dc_type *type);

/* The size of a tensor's data. `type` must be static. */
static inline size_t dc_type_count_bytes(const dc_type *type)
{
    return dc_type_count_elements(type) * dc_element_get_size(type->element);
}

/* Formats as "float32[1,3,224,224]". NULL when out of memory. */
char *dc_type_format(dc_pool *pool, const dc_type *type);

#endif
