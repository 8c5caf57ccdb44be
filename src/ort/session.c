#include "ort/session.h"

#include "base/system.h"
#include "onnx/ort_format.h"
#include "onnx/weights.h"
#include "onnx/write.h"
#include "ort/low_priority.h"
#include "ort/session_settings.h"
#include "ort/session_weights.h"

typedef struct {
    const char **keys, **values;
} key_value_arrays;

static decrest_status split_key_values(dc_pool *pool, decrest_strings entries,
                                       key_value_arrays *arrays, decrest_error *err)
{
    DC_CHECK_ALLOC(arrays->keys = DC_NEW(pool, const char *, entries.count));
    DC_CHECK_ALLOC(arrays->values = DC_NEW(pool, const char *, entries.count));
    for (size_t i = 0; i < entries.count; i++) {
        dc_str value = dc_str_from_cstr(entries.items[i]);
        DC_CHECK_ALLOC(arrays->keys[i] = dc_str_copy(pool, dc_str_consume_token(&value, '=')));
        arrays->values[i] = value.data;
    }
    return DECREST_OK;
}

static decrest_status create_session_options(dc_pool *pool, dc_session *session,
                                             const dc_session_options *options, decrest_error *err)
{
    const dc_ort *ort = session->ort;
    const char *path = session->path;
    DC_ORT(ort, path, CreateSessionOptions(&session->options));
    /* If the application created the ONNX Runtime environment first, its logger is in use. */
    DC_ORT(ort, path, SetSessionLogSeverityLevel(session->options, ORT_LOGGING_LEVEL_FATAL));
    if (options->uses_basic_optimization)
        DC_ORT(ort, path, SetSessionGraphOptimizationLevel(session->options, ORT_ENABLE_BASIC));

    DC_ORT(ort, path, SetIntraOpNumThreads(session->options, options->thread_count));
    if (options->has_low_priority_threads)
        DC_TRY(dc_use_low_priority_threads(ort, session->options, err));

    key_value_arrays arrays;
    DC_TRY(split_key_values(pool, options->config, &arrays, err));
    for (size_t i = 0; i < options->config.count; i++)
        DC_ORT(ort, path,
               AddSessionConfigEntry(session->options, arrays.keys[i], arrays.values[i]));
    DC_TRY(dc_session_settings_apply(pool, ort, options->settings,
                                     options->device || options->built_in_provider,
                                     session->options, err));
    DC_TRY(split_key_values(pool, options->provider_options, &arrays, err));
    if (options->built_in_provider)
        DC_ORT(ort, path,
               SessionOptionsAppendExecutionProvider(session->options, options->built_in_provider,
                                                     arrays.keys, arrays.values,
                                                     options->provider_options.count));
    if (!options->device)
        return DECREST_OK;
    DC_ORT(ort, path,
           SessionOptionsAppendExecutionProvider_V2(session->options, ort->env, &options->device, 1,
                                                    arrays.keys, arrays.values,
                                                    options->provider_options.count));
    return DECREST_OK;
}

static void release_session(void *memory)
{
    dc_session *session = memory;
    session->ort->api->ReleaseSession(session->handle);
    session->ort->api->ReleaseSessionOptions(session->options);
}

static decrest_status create_session(dc_pool *pool, dc_session *session, dc_str bytes,
                                     const char *root, const dc_session_weights *weights,
                                     decrest_error *err)
{
    const dc_ort *ort = session->ort;
    const char *path = session->path;
    if (bytes.size == 0) {
        const ORTCHAR_T *native_path;
        DC_CHECK_ALLOC(native_path = dc_system_to_native_path(pool, path));
        DC_ORT(ort, path, CreateSession(ort->env, native_path, session->options, &session->handle));
        return DECREST_OK;
    }
    DC_ORT(ort, path,
           AddSessionConfigEntry(session->options,
                                 "session.model_external_initializers_file_folder_path",
                                 root ? root : "/"));
    if (weights->tensors.count)
        return dc_session_weights_create_session(pool, weights, bytes, session, err);
    DC_ORT(ort, path,
           CreateSessionFromArray(ort->env, bytes.data, bytes.size, session->options,
                                  &session->handle));
    return DECREST_OK;
}

static decrest_status open_session(dc_pool *pool, const dc_ort *ort, const char *path, dc_str bytes,
                                   const dc_session_weights *weights,
                                   const dc_session_options *options, const dc_session **session,
                                   decrest_error *err)
{
    dc_session *new_session;
    DC_CHECK_ALLOC(new_session =
                       dc_pool_alloc_resource(pool, sizeof *new_session, release_session));
    *new_session = (dc_session){.ort = ort, .path = path};
    *session = new_session;
    DC_TRY(create_session_options(pool, new_session, options, err));
    dc_ort_set_loading_session(ort, new_session->options);
    decrest_status status =
        create_session(pool, new_session, bytes, options->weights_root, weights, err);
    dc_ort_set_loading_session(ort, NULL);
    return status;
}

decrest_status dc_session_open(dc_pool *pool, const dc_ort *ort, const char *path, dc_str bytes,
                               const dc_session_options *options, const dc_session **session,
                               decrest_error *err)
{
    return open_session(pool, ort, path, bytes, &(dc_session_weights){0}, options, session, err);
}

decrest_status dc_session_open_model(dc_pool *pool, const dc_ort *ort, const dc_model *model,
                                     const dc_session_options *options, const dc_session **session,
                                     decrest_error *err)
{
    dc_pool *scratch_pool;
    const dc_model *externalized_model;
    dc_session_weights weights;
    dc_session_options options_with_root = *options;
    dc_str bytes = dc_model_get_ort_format_bytes(model);
    if (bytes.size)
        return dc_session_open(pool, ort, model->path, bytes, options, session, err);
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
    DC_TRY(dc_session_weights_extract(scratch_pool, model, &weights, &model, err));
    DC_TRY(
        dc_weights_get_root_directory(scratch_pool, model, &options_with_root.weights_root, err));
    DC_TRY(dc_weights_externalize(scratch_pool, model, &externalized_model, err));
    DC_TRY(dc_model_serialize(scratch_pool, externalized_model, &bytes, err));
    DC_TRY(open_session(pool, ort, model->path, bytes, &weights, &options_with_root, session, err));
    dc_pool_free(scratch_pool);
    return DECREST_OK;
}

static void release_value(void *memory)
{
    dc_ort_value *value = memory;
    value->ort->api->ReleaseValue(value->handle);
}

dc_ort_value *dc_ort_value_new(dc_pool *pool, const dc_ort *ort)
{
    dc_ort_value *value = dc_pool_alloc_resource(pool, sizeof *value, release_value);
    if (value)
        value->ort = ort;
    return value;
}

decrest_status dc_ort_value_allocate(dc_ort_value *value, OrtAllocator *allocator,
                                     const dc_type *type, decrest_error *err)
{
    const dc_ort *ort = value->ort;
    if (!allocator)
        DC_ORT(ort, "", GetAllocatorWithDefaultOptions(&allocator));
    DC_ORT(ort, "",
           CreateTensorAsOrtValue(allocator, type->dims, type->rank,
                                  (ONNXTensorElementDataType)type->element, &value->handle));
    return dc_ort_value_read_info(value, err);
}

decrest_status dc_ort_value_read_info(dc_ort_value *value, decrest_error *err)
{
    const dc_ort *ort = value->ort;
    int has_value = false, is_tensor = false;
    value->type = (dc_type){0};
    value->data = NULL;
    if (value->handle)
        DC_ORT(ort, "", HasValue(value->handle, &has_value));
    if (has_value)
        DC_ORT(ort, "", IsTensor(value->handle, &is_tensor));
    if (!is_tensor)
        return DECREST_OK;

    ONNXTensorElementDataType data_type;
    const int64_t *dims;
    size_t rank;
    DC_ORT(ort, "",
           GetTensorElementTypeAndShapeDataReference(value->handle, &data_type, &dims, &rank));
    if (rank > DC_MAX_RANK || !dc_element_from_onnx(data_type))
        return DECREST_OK;
    value->type = (dc_type){.element = dc_element_from_onnx(data_type), .rank = (uint32_t)rank};
    for (size_t axis = 0; axis < rank; axis++)
        value->type.dims[axis] = dims[axis];
    DC_ORT(ort, "", GetTensorMutableData(value->handle, &value->data));
    return DECREST_OK;
}

static decrest_status read_type(const dc_ort *ort, const OrtTypeInfo *info, dc_type *type,
                                decrest_error *err)
{
    const OrtTensorTypeAndShapeInfo *tensor;
    DC_ORT(ort, "", CastTypeInfoToTensorInfo(info, &tensor));
    if (!tensor || !ort->api->TensorTypeAndShape_HasShape(tensor))
        return DECREST_OK;

    ONNXTensorElementDataType element;
    size_t rank;
    DC_ORT(ort, "", GetTensorElementType(tensor, &element));
    DC_ORT(ort, "", GetDimensionsCount(tensor, &rank));
    dc_type tensor_type = {.element = dc_element_from_onnx(element), .rank = (uint32_t)rank};
    if (rank > DC_MAX_RANK || !tensor_type.element)
        return DECREST_OK;
    DC_ORT(ort, "", GetDimensions(tensor, tensor_type.dims, rank));
    *type = tensor_type;
    return DECREST_OK;
}

decrest_status dc_type_from_ort_info(const dc_ort *ort, OrtTypeInfo *info, dc_type *type,
                                     decrest_error *err)
{
    *type = (dc_type){0};
    decrest_status status = info ? read_type(ort, info, type, err) : DECREST_OK;
    ort->api->ReleaseTypeInfo(info);
    return status;
}
