#include "ort/description.h"

/* By TensorProto.DataType. */
static const char *const type_names[] = {
    "undefined",      "float",      "uint8",          "int8",       "uint16",   "int16",
    "int32",          "int64",      "string",         "bool",       "float16",  "double",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16", "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",     "float4e2m1",
    "float8e8m0",     "uint2",      "int2",
};

static const char *get_type_name(ONNXTensorElementDataType data_type)
{
    return type_names[(size_t)data_type < DC_ARRAY_SIZE(type_names) ? data_type : 0];
}

int dc_parse_onnx_type_name(dc_str name)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(type_names); i++)
        if (dc_str_equal_cstr(name, type_names[i]))
            return (int)i;
    return 0;
}

typedef struct {
    dc_pool *pool, *scratch_pool;
    const dc_ort *ort;
    const OrtSession *session;
    OrtAllocator *allocator;
} session_reader;

/* Objects that ONNX Runtime has allocated. The scratch pool releases those that are not NULL. */
typedef struct {
    const session_reader *reader;
    OrtTypeInfo *type_info;
    OrtModelMetadata *metadata;
    char *string, **strings;
    int64_t string_count;
} ort_objects;

static void release_objects(void *memory)
{
    const ort_objects *objects = memory;
    const OrtApi *api = objects->reader->ort->api;
    OrtAllocator *allocator = objects->reader->allocator;
    api->ReleaseTypeInfo(objects->type_info);
    api->ReleaseModelMetadata(objects->metadata);
    for (int64_t i = 0; i < objects->string_count; i++)
        allocator->Free(allocator, objects->strings[i]);
    allocator->Free(allocator, objects->strings);
    allocator->Free(allocator, objects->string);
}

static ort_objects *create_objects(const session_reader *reader)
{
    ort_objects *objects =
        dc_pool_alloc_resource(reader->scratch_pool, sizeof *objects, release_objects);
    if (objects)
        objects->reader = reader;
    return objects;
}

/* Moves objects->string to the result's pool. NULL when out of memory. */
static const char *consume_string(ort_objects *objects)
{
    const session_reader *reader = objects->reader;
    const char *copy = dc_format(reader->pool, "%s", objects->string ? objects->string : "");
    reader->allocator->Free(reader->allocator, objects->string);
    objects->string = NULL;
    return copy;
}

static decrest_status read_shape(const session_reader *reader,
                                 const OrtTensorTypeAndShapeInfo *tensor, decrest_value_info *value,
                                 decrest_error *err)
{
    const dc_ort *ort = reader->ort;
    decrest_dimension *dimensions;
    const char **names;
    int64_t *sizes;
    size_t rank;
    DC_ORT(ort, "", GetDimensionsCount(tensor, &rank));
    DC_CHECK_ALLOC(sizes = DC_NEW(reader->scratch_pool, int64_t, rank));
    DC_CHECK_ALLOC(names = DC_NEW(reader->scratch_pool, const char *, rank));
    DC_CHECK_ALLOC(dimensions = DC_NEW(reader->pool, decrest_dimension, rank));
    DC_ORT(ort, "", GetDimensions(tensor, sizes, rank));
    DC_ORT(ort, "", GetSymbolicDimensions(tensor, names, rank));
    for (size_t axis = 0; axis < rank; axis++) {
        dimensions[axis].size = sizes[axis];
        DC_CHECK_ALLOC(dimensions[axis].name =
                           dc_format(reader->pool, "%s", names[axis] ? names[axis] : ""));
    }
    value->dimensions = dimensions;
    value->dimension_count = rank;
    value->has_rank = ort->api->TensorTypeAndShape_HasShape(tensor);
    return DECREST_OK;
}

static decrest_status read_tensor_type(const session_reader *reader, const OrtTypeInfo *info,
                                       const char *kind_name, decrest_value_info *value,
                                       decrest_error *err)
{
    const OrtTensorTypeAndShapeInfo *tensor;
    ONNXTensorElementDataType data_type;
    DC_ORT(reader->ort, "", CastTypeInfoToTensorInfo(info, &tensor));
    DC_ORT(reader->ort, "", GetTensorElementType(tensor, &data_type));
    DC_CHECK_ALLOC(value->type =
                       dc_format(reader->pool, "%s(%s)", kind_name, get_type_name(data_type)));
    return read_shape(reader, tensor, value, err);
}

/* For a sequence, a map or an optional value: sets *prefix to its notation up to the item's type.
 */
static decrest_status read_container(const session_reader *reader, const OrtTypeInfo *info,
                                     enum ONNXType kind, const char **prefix,
                                     OrtTypeInfo **item_info, decrest_error *err)
{
    const dc_ort *ort = reader->ort;
    if (kind == ONNX_TYPE_SEQUENCE) {
        const OrtSequenceTypeInfo *sequence;
        DC_ORT(ort, "", CastTypeInfoToSequenceTypeInfo(info, &sequence));
        DC_ORT(ort, "", GetSequenceElementType(sequence, item_info));
        *prefix = "seq(";
    } else if (kind == ONNX_TYPE_OPTIONAL) {
        const OrtOptionalTypeInfo *optional;
        DC_ORT(ort, "", CastTypeInfoToOptionalTypeInfo(info, &optional));
        DC_ORT(ort, "", GetOptionalContainedTypeInfo(optional, item_info));
        *prefix = "optional(";
    } else {
        const OrtMapTypeInfo *map;
        ONNXTensorElementDataType key_type;
        DC_ORT(ort, "", CastTypeInfoToMapTypeInfo(info, &map));
        DC_ORT(ort, "", GetMapKeyType(map, &key_type));
        DC_ORT(ort, "", GetMapValueType(map, item_info));
        DC_CHECK_ALLOC(*prefix =
                           dc_format(reader->scratch_pool, "map(%s,", get_type_name(key_type)));
    }
    return DECREST_OK;
}

/* Sets the fields of *value other than its name. */
static decrest_status read_type(const session_reader *reader, const OrtTypeInfo *info,
                                decrest_value_info *value, decrest_error *err)
{
    enum ONNXType kind;
    DC_ORT(reader->ort, "", GetOnnxTypeFromTypeInfo(info, &kind));
    if (kind == ONNX_TYPE_TENSOR || kind == ONNX_TYPE_SPARSETENSOR)
        return read_tensor_type(reader, info, kind == ONNX_TYPE_TENSOR ? "tensor" : "sparse_tensor",
                                value, err);
    value->type = "opaque";
    if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP && kind != ONNX_TYPE_OPTIONAL)
        return DECREST_OK;

    const char *prefix;
    ort_objects *objects;
    decrest_value_info item = {0};
    DC_CHECK_ALLOC(objects = create_objects(reader));
    DC_TRY(read_container(reader, info, kind, &prefix, &objects->type_info, err));
    DC_TRY(read_type(reader, objects->type_info, kind == ONNX_TYPE_OPTIONAL ? value : &item, err));
    DC_CHECK_ALLOC(value->type = dc_format(reader->pool, "%s%s)", prefix,
                                           item.type ? item.type : value->type));
    return DECREST_OK;
}

/* The functions that list a session's inputs, its outputs, or its overridable initializers. */
typedef struct {
    OrtStatus *(ORT_API_CALL *get_count)(const OrtSession *, size_t *);
    OrtStatus *(ORT_API_CALL *get_name)(const OrtSession *, size_t, OrtAllocator *, char **);
    OrtStatus *(ORT_API_CALL *get_type_info)(const OrtSession *, size_t, OrtTypeInfo **);
} value_accessors;

#define DC_CHECK_ORT_STATUS(reader, call) DC_TRY(dc_ort_check_status((reader)->ort, call, "", err))

static decrest_status read_values(const session_reader *reader, value_accessors accessors,
                                  const decrest_value_info **result, size_t *count,
                                  decrest_error *err)
{
    const OrtSession *session = reader->session;
    decrest_value_info *values;
    DC_CHECK_ORT_STATUS(reader, accessors.get_count(session, count));
    DC_CHECK_ALLOC(*result = values = DC_NEW(reader->pool, decrest_value_info, *count));
    for (size_t i = 0; i < *count; i++) {
        ort_objects *objects;
        DC_CHECK_ALLOC(objects = create_objects(reader));
        DC_CHECK_ORT_STATUS(reader,
                            accessors.get_name(session, i, reader->allocator, &objects->string));
        DC_CHECK_ALLOC(values[i].name = consume_string(objects));
        DC_CHECK_ORT_STATUS(reader, accessors.get_type_info(session, i, &objects->type_info));
        DC_TRY(read_type(reader, objects->type_info, &values[i], err));
    }
    return DECREST_OK;
}

static decrest_status read_metadata_props(const session_reader *reader, ort_objects *objects,
                                          decrest_description *description, decrest_error *err)
{
    decrest_metadata_prop *props;
    DC_ORT(reader->ort, "",
           ModelMetadataGetCustomMetadataMapKeys(objects->metadata, reader->allocator,
                                                 &objects->strings, &objects->string_count));
    size_t count = description->metadata_prop_count = (size_t)objects->string_count;
    DC_CHECK_ALLOC(description->metadata_props = props =
                       DC_NEW(reader->pool, decrest_metadata_prop, count));
    for (size_t i = 0; i < count; i++) {
        DC_CHECK_ALLOC(props[i].key = dc_format(reader->pool, "%s", objects->strings[i]));
        DC_ORT(reader->ort, "",
               ModelMetadataLookupCustomMetadataMap(objects->metadata, reader->allocator,
                                                    props[i].key, &objects->string));
        DC_CHECK_ALLOC(props[i].value = consume_string(objects));
    }
    return DECREST_OK;
}

static decrest_status read_metadata(const session_reader *reader, decrest_description *description,
                                    decrest_error *err)
{
    const OrtApi *api = reader->ort->api;
    const struct {
        OrtStatus *(ORT_API_CALL *get_string)(const OrtModelMetadata *, OrtAllocator *, char **);
        const char **field;
    } strings[] = {
        {api->ModelMetadataGetProducerName, &description->producer_name},
        {api->ModelMetadataGetDomain, &description->domain},
        {api->ModelMetadataGetDescription, &description->doc_string},
        {api->ModelMetadataGetGraphName, &description->graph_name},
        {api->ModelMetadataGetGraphDescription, &description->graph_doc_string},
    };
    ort_objects *objects;
    DC_CHECK_ALLOC(objects = create_objects(reader));
    DC_ORT(reader->ort, "", SessionGetModelMetadata(reader->session, &objects->metadata));
    DC_ORT(reader->ort, "",
           ModelMetadataGetVersion(objects->metadata, &description->model_version));
    for (size_t i = 0; i < DC_ARRAY_SIZE(strings); i++) {
        DC_CHECK_ORT_STATUS(
            reader, strings[i].get_string(objects->metadata, reader->allocator, &objects->string));
        DC_CHECK_ALLOC(*strings[i].field = consume_string(objects));
    }
    return read_metadata_props(reader, objects, description, err);
}

static decrest_status read_description(session_reader *reader, decrest_description *description,
                                       decrest_error *err)
{
    const OrtApi *api = reader->ort->api;
    const value_accessors inputs = {api->SessionGetInputCount, api->SessionGetInputName,
                                    api->SessionGetInputTypeInfo};
    const value_accessors outputs = {api->SessionGetOutputCount, api->SessionGetOutputName,
                                     api->SessionGetOutputTypeInfo};
    const value_accessors initializers = {api->SessionGetOverridableInitializerCount,
                                          api->SessionGetOverridableInitializerName,
                                          api->SessionGetOverridableInitializerTypeInfo};
    DC_ORT(reader->ort, "", GetAllocatorWithDefaultOptions(&reader->allocator));
    DC_TRY(read_values(reader, inputs, &description->inputs, &description->input_count, err));
    DC_TRY(read_values(reader, outputs, &description->outputs, &description->output_count, err));
    DC_TRY(read_values(reader, initializers, &description->initializers,
                       &description->initializer_count, err));
    return read_metadata(reader, description, err);
}

decrest_status dc_session_describe(dc_pool *pool, const dc_session *session,
                                   decrest_description *description, decrest_error *err)
{
    session_reader reader = {.pool = pool, .ort = session->ort, .session = session->handle};
    DC_CHECK_ALLOC(reader.scratch_pool = dc_pool_new(NULL));
    decrest_status status = read_description(&reader, description, err);
    dc_pool_free(reader.scratch_pool);
    return status;
}
