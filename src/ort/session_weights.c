#include "ort/session_weights.h"

#include "onnx/editor.h"

/* One change to a loaded session. Its pool releases the handles that are not NULL. */
typedef struct {
    const dc_ort *ort;
    const OrtModelEditorApi *api;
    const dc_session *session;
    OrtGraph *graph;
    OrtModel *model;
    OrtTypeInfo *input_type;
    OrtValueInfo **inputs;
    size_t input_count;
} session_edit;

#define DC_EDITOR_API(edit, call)                                                                  \
    DC_TRY(dc_ort_check_status((edit)->ort, (edit)->api->call, (edit)->session->path, err))

decrest_status dc_session_weights_extract(dc_pool *pool, const dc_model *model,
                                          dc_session_weights *weights,
                                          const dc_model **stripped_model, decrest_error *err)
{
    *weights = (dc_session_weights){0};
    DC_TRY(dc_snapshot_list_tensors(pool, model, &weights->tensors, err));
    if (!weights->tensors.count)
        return dc_snapshot_inline_blobs(pool, model, stripped_model, err);

    dc_map input_names = {.pool = pool};
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number != DC_GRAPH_INPUT)
            continue;
        dc_str name = dc_wire_get_field(field->payload, DC_VALUE_NAME).payload;
        const char *copy = dc_str_copy(pool, name);
        DC_CHECK_ALLOC(copy && DC_PUSH(pool, weights->input_names, copy));
        DC_CHECK_ALLOC(dc_map_put(&input_names, name, 0));
    }
    dc_model_editor editor = dc_editor_create(pool, model);
    DC_CHECK_ALLOC(!editor.has_failed);
    for (size_t i = 0; i < weights->tensors.count; i++) {
        const dc_blob_tensor *tensor = &weights->tensors.items[i];
        dc_str name = dc_str_from_cstr(tensor->info.name);
        editor.graph_fields.items[tensor->field_index] = (dc_field){0};
        if (dc_map_get(&input_names, name) != DC_NONE)
            continue;
        dc_type type = tensor->info.type;
        type.element = (dc_element_type)tensor->data_type; /* only encoded, so any value is valid */
        dc_buffer input = dc_value_info_encode(pool, name, &type);
        dc_editor_add_field(&editor, &editor.graph_fields, DC_GRAPH_INPUT, &input);
    }
    DC_TRY(dc_editor_build_model(&editor, &model, err));
    return dc_snapshot_inline_blobs(pool, model, stripped_model, err);
}

static void release_edit(void *memory)
{
    session_edit *edit = memory;
    const OrtApi *api = edit->ort->api;
    for (size_t i = 0; i < edit->input_count; i++)
        if (edit->inputs[i])
            api->ReleaseValueInfo(edit->inputs[i]);
    api->ReleaseTypeInfo(edit->input_type);
    if (edit->graph)
        api->ReleaseGraph(edit->graph);
    if (edit->model)
        api->ReleaseModel(edit->model);
}

static decrest_status add_initializers(dc_pool *pool, session_edit *edit,
                                       const dc_session_weights *weights, decrest_error *err)
{
    const dc_ort *ort = edit->ort;
    const char *path = edit->session->path;
    OrtAllocator *allocator;
    dc_ort_value *value;
    DC_ORT(ort, path, GetAllocatorWithDefaultOptions(&allocator));
    DC_CHECK_ALLOC(value = dc_ort_value_new(pool, ort));
    for (size_t i = 0; i < weights->tensors.count; i++) {
        const dc_blob_tensor *tensor = &weights->tensors.items[i];
        const dc_type *type = &tensor->info.type;
        DC_ORT(ort, path,
               CreateTensorAsOrtValue(allocator, type->dims, type->rank,
                                      (ONNXTensorElementDataType)tensor->data_type,
                                      &value->handle));
        DC_ORT(ort, path, GetTensorMutableData(value->handle, &value->data));
        DC_TRY(dc_blob_read(tensor->blob, value->data, err));
        DC_EDITOR_API(edit,
                      AddInitializerToGraph(edit->graph, tensor->info.name, value->handle, true));
        value->handle = NULL; /* the graph owns it */
    }
    return DECREST_OK;
}

/* ONNX Runtime treats an initializer as a constant only if it is not also an input. An existing
 * input keeps its type, so each gets the same placeholder type. */
static decrest_status restore_inputs(session_edit *edit, const dc_session_weights *weights,
                                     decrest_error *err)
{

    const dc_ort *ort = edit->ort;
    OrtTensorTypeAndShapeInfo *placeholder;
    DC_ORT(ort, edit->session->path, CreateTensorTypeAndShapeInfo(&placeholder));
    OrtStatus *status =
        ort->api->SetTensorElementType(placeholder, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    if (!status)
        status = edit->api->CreateTensorTypeInfo(placeholder, &edit->input_type);
    ort->api->ReleaseTensorTypeAndShapeInfo(placeholder);
    DC_TRY(dc_ort_check_status(ort, status, edit->session->path, err));
    for (size_t i = 0; i < edit->input_count; i++)
        DC_EDITOR_API(edit, CreateValueInfo(weights->input_names.items[i], edit->input_type,
                                            &edit->inputs[i]));
    DC_EDITOR_API(edit, SetGraphInputs(edit->graph, edit->inputs, edit->input_count));
    edit->input_count = 0; /* the graph owns them */
    return DECREST_OK;
}

typedef enum { ADD_INITIALIZERS, RESTORE_INPUTS } edit_kind;

static decrest_status apply_edit(dc_pool *pool, edit_kind kind, const dc_session_weights *weights,
                                 const dc_session *session, decrest_error *err)
{
    static const char *const domain = "";
    session_edit *edit;
    OrtValueInfo **inputs;
    int opset;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(inputs = DC_NEW(pool, OrtValueInfo *, weights->input_names.count));
    DC_CHECK_ALLOC(edit = dc_pool_alloc_resource(pool, sizeof *edit, release_edit));
    *edit = (session_edit){.ort = session->ort,
                           .api = session->ort->api->GetModelEditorApi(),
                           .session = session,
                           .inputs = inputs,
                           .input_count = weights->input_names.count};
    DC_EDITOR_API(edit, SessionGetOpsetForDomain(session->handle, domain, &opset));
    DC_EDITOR_API(edit, CreateModel(&domain, &opset, 1, &edit->model));
    DC_EDITOR_API(edit, CreateGraph(&edit->graph));
    DC_TRY(kind == ADD_INITIALIZERS ? add_initializers(pool, edit, weights, err)
                                    : restore_inputs(edit, weights, err));
    DC_EDITOR_API(edit, AddGraphToModel(edit->model, edit->graph));
    edit->graph = NULL; /* the model owns it */
    DC_EDITOR_API(edit, ApplyModelToModelEditorSession(session->handle, edit->model));
    dc_pool_free(pool);
    return DECREST_OK;
}

decrest_status dc_session_weights_create_session(dc_pool *pool, const dc_session_weights *weights,
                                                 dc_str bytes, dc_session *session,
                                                 decrest_error *err)
{
    const dc_ort *ort = session->ort;
    const session_edit edit = {
        .ort = ort, .api = ort->api->GetModelEditorApi(), .session = session};
    if (!edit.api)
        return dc_fail(err, DECREST_MISSING,
                       "%s: this is a minimal build of ONNX Runtime; use a full build", ort->path);
    DC_EDITOR_API(&edit, CreateModelEditorSessionFromArray(ort->env, bytes.data, bytes.size,
                                                           session->options, &session->handle));
    /* In one edit, the inputs would be set first, and an overridable weight would be required. */
    DC_TRY(apply_edit(pool, ADD_INITIALIZERS, weights, session, err));
    if (weights->input_names.count)
        DC_TRY(apply_edit(pool, RESTORE_INPUTS, weights, session, err));
    DC_EDITOR_API(&edit, FinalizeModelEditorSession(session->handle, session->options, NULL));
    return DECREST_OK;
}
