#include "model/tensor.h"

#include <inttypes.h>

_Static_assert((int)DECREST_MAX_RANK == (int)DC_MAX_RANK, "dims arrays are copied with memcpy");

enum { MAP_PART_COUNT = 2, MAX_NESTING_DEPTH = 4, STRING = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING };

typedef struct {
    const char *name;
    size_t size, alignment;
} element_format;

/* The types that dc_element_type lacks, by TensorProto.DataType. */
static const element_format other_formats[] = {
    [STRING] = {"string", sizeof(const char *), _Alignof(const char *)},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64] = {"complex64", 8, 4},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128] = {"complex128", 16, 8},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16] = {"bfloat16", 2, 2},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN] = {"float8_e4m3fn", 1, 1},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ] = {"float8_e4m3fnuz", 1, 1},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2] = {"float8_e5m2", 1, 1},
    [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ] = {"float8_e5m2fnuz", 1, 1},
};

/* The size is 0 for an unsupported type. */
static element_format get_format(int data_type)
{
    if ((size_t)data_type < DC_ARRAY_SIZE(other_formats) && other_formats[data_type].name)
        return other_formats[data_type];
    dc_element_type element = dc_element_from_onnx((uint64_t)data_type);
    size_t size = dc_element_get_size(element);
    return (element_format){.name = dc_element_get_name(element), .size = size, .alignment = size};
}

/* 0 if `name` is not an element type. */
static int parse_data_type(const char *name)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(other_formats); i++)
        if (other_formats[i].name && strcmp(other_formats[i].name, name) == 0)
            return (int)i;
    return (int)dc_element_from_name(name);
}

static size_t compute_size(const dc_type *shape, size_t element_size)
{
    uint64_t count = dc_type_count_elements(shape);
    return element_size && count > SIZE_MAX / element_size ? SIZE_MAX : count * element_size;
}

size_t dc_tensor_compute_size(const dc_type *type)
{
    return compute_size(type, dc_element_get_size(type->element));
}

static decrest_tensor create_tensor(const char *name, element_format format, const dc_type *shape,
                                    void *data)
{
    decrest_tensor tensor = {.name = name,
                             .type = format.name,
                             .element_size = format.size,
                             .rank = shape->rank,
                             .data = data,
                             .size = data ? compute_size(shape, format.size) : 0};
    memcpy(tensor.dims, shape->dims, sizeof tensor.dims);
    return tensor;
}

/* `count` is -1 for a sequence of unknown length. */
static decrest_tensor create_container(const char *name, bool is_map, int64_t count,
                                       decrest_tensor *items)
{
    element_format format = {.name = is_map ? "map" : "sequence", .size = sizeof *items};
    return create_tensor(name, format, &(dc_type){.rank = 1, .dims = {count}}, items);
}

decrest_tensor dc_tensor_from_type(const char *name, const dc_type *type, void *data)
{
    return create_tensor(name, get_format((int)type->element), type, data);
}

decrest_tensor dc_tensor_from_declaration(const dc_declaration *declaration)
{
    bool is_map = declaration->kind == DC_KIND_MAP;
    if (is_map || declaration->kind == DC_KIND_SEQUENCE)
        return create_container(declaration->name, is_map, is_map ? MAP_PART_COUNT : -1, NULL);
    return create_tensor(declaration->name, get_format(declaration->data_type), &declaration->shape,
                         NULL);
}

static decrest_status check_shape(const char *path, const dc_declaration *declaration,
                                  const decrest_tensor *tensor, dc_type *type, decrest_error *err)
{
    const char *name = declaration->name;
    const dc_type *declared = &declaration->shape;
    if (declaration->has_rank ? tensor->rank != declared->rank : tensor->rank > DC_MAX_RANK)
        return dc_fail(err, DECREST_BAD_ARGUMENT, "%s: \"%s\" has rank %zu; expected %s%u", path,
                       name, tensor->rank, declaration->has_rank ? "" : "at most ",
                       declaration->has_rank ? declared->rank : (uint32_t)DC_MAX_RANK);
    *type = (dc_type){.element = declared->element, .rank = (uint32_t)tensor->rank};
    for (uint32_t axis = 0; axis < type->rank; axis++) {
        int64_t size = type->dims[axis] = tensor->dims[axis];
        if (declaration->has_rank && declared->dims[axis] >= 0 && size != declared->dims[axis])
            return dc_fail(err, DECREST_BAD_ARGUMENT,
                           "%s: axis %u of \"%s\" is %" PRId64 "; expected %" PRId64, path, axis,
                           name, size, declared->dims[axis]);
        if (size < 0)
            return dc_fail(err, DECREST_BAD_ARGUMENT,
                           "%s: axis %u of \"%s\" is dynamic; set its size in `dims`", path, axis,
                           name);
    }
    return DECREST_OK;
}

static decrest_status check_buffer(const char *path, const char *name, element_format format,
                                   const dc_type *shape, const decrest_tensor *tensor,
                                   decrest_error *err)
{
    size_t size = compute_size(shape, format.size);
    if (!format.size)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: \"%s\" has an unsupported type; expected a sequence, a map, or a dense "
                       "tensor of strings or of numbers of at least 8 bits",
                       path, name);
    if (size &&
        (!tensor->data || tensor->size < size || (uintptr_t)tensor->data % format.alignment))
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: \"%s\" takes %zu bytes of %s; set its `data` and `size` to an aligned "
                       "buffer of at least that size",
                       path, name, size, format.name);
    return DECREST_OK;
}

decrest_status dc_tensor_check(const char *path, const dc_declaration *declaration,
                               const decrest_tensor *tensor, dc_type *type, decrest_error *err)
{
    DC_TRY(check_shape(path, declaration, tensor, type, err));
    return check_buffer(path, declaration->name, get_format(declaration->data_type), type, tensor,
                        err);
}

static decrest_status copy_dense_tensor(const char *path, const dc_declaration *declaration,
                                        const decrest_tensor *tensor, dc_ort_value *value,
                                        decrest_error *err)
{
    const dc_ort *ort = value->ort;
    OrtAllocator *allocator;
    dc_type shape;
    DC_TRY(dc_tensor_check(path, declaration, tensor, &shape, err));
    DC_ORT(ort, path, GetAllocatorWithDefaultOptions(&allocator));
    DC_ORT(ort, path,
           CreateTensorAsOrtValue(allocator, shape.dims, shape.rank,
                                  (ONNXTensorElementDataType)declaration->data_type,
                                  &value->handle));
    size_t count = dc_type_count_elements(&shape);
    if (declaration->data_type == STRING) {
        const char *const *strings = tensor->data;
        for (size_t i = 0; i < count; i++)
            if (!strings[i])
                return dc_fail(err, DECREST_BAD_ARGUMENT,
                               "%s: element %zu of \"%s\" is NULL; expected a string", path, i,
                               declaration->name);
        DC_ORT(ort, path, FillStringTensor(value->handle, strings, count));
    } else if (count) {
        void *data;
        DC_ORT(ort, path, GetTensorMutableData(value->handle, &data));
        memcpy(data, tensor->data, count * get_format(declaration->data_type).size);
    }
    return dc_ort_value_read_info(value, err);
}

/* The items of a sequence or map have no declaration, so their `type` fields define them. */
static dc_declaration declare_item(const char *name, const decrest_tensor *item)
{
    const char *type = item->type ? item->type : "";
    return (dc_declaration){.name = name,
                            .kind = strcmp(type, "sequence") == 0 ? DC_KIND_SEQUENCE
                                    : strcmp(type, "map") == 0    ? DC_KIND_MAP
                                                                  : DC_KIND_TENSOR,
                            .data_type = parse_data_type(type)};
}

static decrest_status copy_value(dc_pool *scratch_pool, const char *path,
                                 const dc_declaration *declaration, const decrest_tensor *tensor,
                                 int depth, dc_ort_value *value, decrest_error *err)
{
    bool is_map = declaration->kind == DC_KIND_MAP;
    if (!is_map && declaration->kind != DC_KIND_SEQUENCE)
        return copy_dense_tensor(path, declaration, tensor, value, err);

    const char *name = declaration->name;
    const decrest_tensor *items = tensor->data;
    dc_declaration container = {.name = name,
                                .has_rank = true,
                                .shape = {.rank = 1, .dims = {is_map ? MAP_PART_COUNT : -1}}};
    element_format format = {
        .name = "decrest_tensor", .size = sizeof *items, .alignment = _Alignof(decrest_tensor)};
    dc_type shape;
    DC_TRY(check_shape(path, &container, tensor, &shape, err));
    DC_TRY(check_buffer(path, name, format, &shape, tensor, err));
    size_t count = (size_t)shape.dims[0];
    if (!count || depth == MAX_NESTING_DEPTH)
        return dc_fail(err, DECREST_BAD_ARGUMENT,
                       "%s: \"%s\" has %zu items at depth %d; ONNX Runtime's C API requires at "
                       "least one item, and a depth below %d",
                       path, name, count, depth, MAX_NESTING_DEPTH);
    const OrtValue **handles;
    DC_CHECK_ALLOC(handles = DC_NEW(scratch_pool, const OrtValue *, count));
    for (size_t i = 0; i < count; i++) {
        dc_declaration item_declaration = declare_item(name, &items[i]);
        dc_ort_value *item;
        DC_CHECK_ALLOC(item = dc_ort_value_new(scratch_pool, value->ort));
        DC_TRY(copy_value(scratch_pool, path, &item_declaration, &items[i], depth + 1, item, err));
        handles[i] = item->handle;
    }
    DC_ORT(
        value->ort, path,
        CreateValue(handles, count, is_map ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE, &value->handle));
    return DECREST_OK;
}

decrest_status dc_tensor_copy_to_value(const char *path, const dc_declaration *declaration,
                                       const decrest_tensor *tensor, dc_ort_value *value,
                                       decrest_error *err)
{
    dc_pool *scratch_pool;
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(NULL));
    decrest_status status = copy_value(scratch_pool, path, declaration, tensor, 0, value, err);
    dc_pool_free(scratch_pool);
    return status;
}

/* Sets *data to an array of `count` NUL-terminated copies. */
static decrest_status read_strings(dc_pool *pool, const dc_ort *ort, const char *name,
                                   const OrtValue *handle, size_t count, void **data,
                                   decrest_error *err)
{
    size_t total_length;
    const char **strings;
    char *text;
    DC_ORT(ort, "", GetStringTensorDataLength(handle, &total_length));
    DC_CHECK_ALLOC(*data = strings = DC_NEW(pool, const char *, count));
    DC_CHECK_ALLOC(text = DC_NEW(pool, char, total_length + count));
    for (size_t i = 0; i < count; i++) {
        size_t length;
        DC_ORT(ort, "", GetStringTensorElementLength(handle, i, &length));
        DC_ORT(ort, "", GetStringTensorElement(handle, length, i, text));
        if (strlen(text) < length)
            return dc_fail(err, DECREST_REFUSED,
                           "element %zu of the output \"%s\" has a NUL byte, which a C string "
                           "cannot hold; change the model to output bytes as uint8",
                           i, name);
        strings[i] = text;
        text += length + 1;
    }
    return DECREST_OK;
}

static decrest_status describe_dense_tensor(dc_pool *pool, const dc_ort *ort, OrtValue *handle,
                                            decrest_tensor *tensor, decrest_error *err)
{
    ONNXTensorElementDataType data_type;
    const int64_t *dims;
    size_t rank;
    DC_ORT(ort, "", GetTensorElementTypeAndShapeDataReference(handle, &data_type, &dims, &rank));
    element_format format = get_format((int)data_type);
    if (!format.size || rank > DC_MAX_RANK)
        return DECREST_OK;
    dc_type shape = {.rank = (uint32_t)rank};
    void *data;
    for (size_t axis = 0; axis < rank; axis++)
        shape.dims[axis] = dims[axis];
    if ((int)data_type == STRING)
        DC_TRY(read_strings(pool, ort, tensor->name, handle, dc_type_count_elements(&shape), &data,
                            err));
    else
        DC_ORT(ort, "", GetTensorMutableData(handle, &data));
    *tensor = create_tensor(tensor->name, format, &shape, data);
    return DECREST_OK;
}

decrest_status dc_tensor_from_value(dc_pool *pool, const dc_ort *ort, const char *name,
                                    OrtValue *handle, decrest_tensor *tensor, decrest_error *err)
{
    int has_value = false;
    enum ONNXType kind;
    if (handle)
        DC_ORT(ort, "", HasValue(handle, &has_value));
    *tensor = (decrest_tensor){.name = name, .type = has_value ? "unknown" : "none"};
    if (!has_value)
        return DECREST_OK;
    DC_ORT(ort, "", GetValueType(handle, &kind));
    if (kind == ONNX_TYPE_TENSOR)
        return describe_dense_tensor(pool, ort, handle, tensor, err);
    if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP)
        return DECREST_OK;

    OrtAllocator *allocator;
    decrest_tensor *items;
    size_t count;
    DC_ORT(ort, "", GetAllocatorWithDefaultOptions(&allocator));
    DC_ORT(ort, "", GetValueCount(handle, &count));
    DC_CHECK_ALLOC(items = DC_NEW(pool, decrest_tensor, count));
    for (size_t i = 0; i < count; i++) {
        dc_ort_value *item;
        DC_CHECK_ALLOC(item = dc_ort_value_new(pool, ort));
        DC_ORT(ort, "", GetValue(handle, (int)i, allocator, &item->handle));
        DC_TRY(dc_tensor_from_value(pool, ort, name, item->handle, &items[i], err));
    }
    *tensor = create_container(name, kind == ONNX_TYPE_MAP, (int64_t)count, items);
    return DECREST_OK;
}
