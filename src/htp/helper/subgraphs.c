#include "htp/helper/subgraphs.h"

#include "htp/overridable.h"
#include "onnx/editor.h"
#include "onnx/weights.h"
#include "onnx/write.h"

#include <unistd.h>

enum { MAX_PASS_COUNT = 2 };

typedef struct {
    const char *model_path, *data_path;
} optimization_pass_files;

static const optimization_pass_files temporary_files[MAX_PASS_COUNT] = {
    {.model_path = "optimized.1.onnx", .data_path = "optimized.1.data"},
    {.model_path = "optimized.2.onnx", .data_path = "optimized.2.data"},
};

typedef struct {
    dc_model_editor editor;          /* of the tagged model */
    const dc_model *optimized_model; /* with external weights */
    dc_map initializers;             /* of `optimized_model`: name to index in graph_fields */
    bool has_copied_initializer;
} subgraph_rewriter;

/* ONNX Runtime leaves smaller initializers in their TensorProto. */
enum { MIN_EXTERNAL_BYTES = 128 };

typedef bool message_predicate(dc_str message, dc_message_type message_type);

static bool is_graph(dc_str message, dc_message_type message_type)
{
    (void)message;
    return message_type == DC_MESSAGE_GRAPH;
}

static bool is_external_tensor(dc_str message, dc_message_type message_type)
{
    return message_type == DC_MESSAGE_TENSOR &&
           dc_wire_get_field(message, DC_TENSOR_DATA_LOCATION).integer == 1;
}

/* Whether `message`, or one nested in it, satisfies `predicate`. */
static bool has_match(dc_str message, dc_message_type message_type, message_predicate *predicate)
{
    if (predicate(message, message_type))
        return true;
    for (dc_field field; message_type != DC_MESSAGE_OTHER && dc_wire_next_field(&message, &field);)
        if (has_match(field.payload, dc_schema_get_field_type(message_type, field.number),
                      predicate))
            return true;
    return false;
}

static bool has_control_flow(const dc_model *model)
{
    for (size_t i = 0; i < model->nodes.count; i++)
        if (has_match(model->nodes.items[i].message, DC_MESSAGE_NODE, is_graph))
            return true;
    for (size_t i = 0; i < model->fields.count; i++) {
        const dc_field *field = &model->fields.items[i];
        if (field->number == DC_MODEL_FUNCTION &&
            has_match(field->payload, DC_MESSAGE_FUNCTION, is_graph))
            return true;
    }
    return false;
}

/* IR version 3 requires each initializer to be an input of its graph, so none can be added to a
 * subgraph. In version 4 an initializer is constant only if it is not an input. */
static decrest_status upgrade_ir_version(dc_pool *pool, const dc_model **model, decrest_error *err)
{
    dc_model_editor editor = dc_editor_create(pool, *model);
    dc_buffer version = {.pool = pool};
    dc_wire_put_integer(&version, DC_MODEL_IR_VERSION, DC_OVERRIDABLE_IR_VERSION);
    DC_CHECK_ALLOC(!editor.has_failed && !version.has_failed);
    for (size_t i = 0; i < editor.fields.count; i++) {
        dc_str encoded_version = dc_buffer_get_str(&version);
        if (editor.fields.items[i].number == DC_MODEL_IR_VERSION)
            dc_wire_next_field(&encoded_version, &editor.fields.items[i]);
    }
    for (size_t i = 0; i < editor.graph_fields.count; i++) {
        dc_field *field = &editor.graph_fields.items[i];
        if (field->number != DC_GRAPH_INPUT)
            continue;
        uint32_t id = dc_map_get(&(*model)->tensor_ids,
                                 dc_wire_get_field(field->payload, DC_VALUE_NAME).payload);
        if (id != DC_NONE && (*model)->tensors.items[id].is_constant)
            *field = (dc_field){0};
    }
    return dc_editor_build_model(&editor, model, err);
}

/* Applies the optimizations that precede partitioning. Unlike a session, the compile API saves the
 * graph before the CPU provider's Cast nodes are inserted. The process exits without releasing
 * the options. */
static decrest_status write_optimized_model(const dc_ort *ort, dc_str model_bytes,
                                            const optimization_pass_files *files,
                                            decrest_error *err)
{
    const OrtCompileApi *api = ort->api->GetCompileApi();
    OrtSessionOptions *session_options;
    OrtModelCompilationOptions *options;
    DC_ORT(ort, "", CreateSessionOptions(&session_options));
    DC_ORT(ort, "", SetSessionLogSeverityLevel(session_options, ORT_LOGGING_LEVEL_FATAL));
    DC_ORT(ort, "",
           AddSessionConfigEntry(session_options,
                                 "session.model_external_initializers_file_folder_path", "/"));
    OrtStatus *status =
        api->CreateModelCompilationOptionsFromSessionOptions(ort->env, session_options, &options);
    if (!status)
        status = api->ModelCompilationOptions_SetInputModelFromBuffer(options, model_bytes.data,
                                                                      model_bytes.size);
    if (!status)
        status = api->ModelCompilationOptions_SetGraphOptimizationLevel(options, ORT_ENABLE_BASIC);
    if (!status)
        status = api->ModelCompilationOptions_SetOutputModelPath(options, files->model_path);
    if (!status)
        status = api->ModelCompilationOptions_SetOutputModelExternalInitializersFile(
            options, files->data_path, MIN_EXTERNAL_BYTES);
    if (!status)
        status = api->CompileModel(ort->env, options);
    return dc_ort_check_status(ort, status, "", err);
}

static const dc_node *find_node(const dc_model *model, dc_str name)
{
    for (size_t i = 0; i < model->nodes.count; i++)
        if (dc_str_equal(model->nodes.items[i].name, name))
            return &model->nodes.items[i];
    return NULL;
}

static bool is_defined_by_graph(dc_str graph, dc_str name)
{
    for (dc_field field; dc_wire_next_field(&graph, &field);) {
        uint32_t name_field = field.number == DC_GRAPH_INPUT         ? DC_VALUE_NAME
                              : field.number == DC_GRAPH_INITIALIZER ? DC_TENSOR_NAME
                                                                     : 0;
        if (name_field && dc_str_equal(dc_wire_get_field(field.payload, name_field).payload, name))
            return true;
    }
    return false;
}

/* Whether a node inside `message` has `name` as an input, or a graph has it as an output. */
static bool is_read_by_message(dc_str message, dc_message_type message_type, dc_str name)
{
    if (message_type == DC_MESSAGE_GRAPH && is_defined_by_graph(message, name))
        return false;
    for (dc_field field;
         message_type != DC_MESSAGE_OTHER && dc_wire_next_field(&message, &field);) {
        if (message_type == DC_MESSAGE_NODE && field.number == DC_NODE_INPUT &&
            dc_str_equal(field.payload, name))
            return true;
        if (message_type == DC_MESSAGE_GRAPH && field.number == DC_GRAPH_OUTPUT &&
            dc_str_equal(dc_wire_get_field(field.payload, DC_VALUE_NAME).payload, name))
            return true;
        if (is_read_by_message(field.payload, dc_schema_get_field_type(message_type, field.number),
                               name))
            return true;
    }
    return false;
}

/* Appends to `output` an attribute of `source`, a node of the optimized model. A subgraph gains a
 * copy of each initializer that it captures. Returns false if it captures any other tensor that the
 * editor's base model lacks. */
static bool put_attribute(subgraph_rewriter *rewriter, const dc_node *source, dc_str attribute,
                          dc_buffer *output)
{
    const dc_model *optimized_model = rewriter->optimized_model;
    dc_field graph_field = dc_wire_get_field(attribute, DC_ATTRIBUTE_GRAPH);
    dc_buffer graph = {.pool = output->pool}, edited_attribute = {.pool = output->pool};
    dc_buffer_append(&graph, graph_field.payload);
    for (uint32_t i = 0; graph_field.is_bytes && i < source->dependencies.count; i++) {
        dc_str name = optimized_model->tensors.items[source->dependencies.items[i]].name;
        if (!is_read_by_message(dc_buffer_get_str(&graph), DC_MESSAGE_GRAPH, name))
            continue;
        uint32_t index = dc_map_get(&rewriter->initializers, name);
        if (index != DC_NONE) {
            dc_wire_put_bytes(&graph, DC_GRAPH_INITIALIZER,
                              optimized_model->graph_fields.items[index].payload);
            rewriter->has_copied_initializer = true;
        } else if (dc_map_get(&rewriter->editor.base->tensor_ids, name) == DC_NONE) {
            return false;
        }
    }
    dc_wire_put_except(&edited_attribute, attribute, DC_ATTRIBUTE_GRAPH);
    if (graph_field.is_bytes)
        dc_wire_put_message(&edited_attribute, DC_ATTRIBUTE_GRAPH, &graph);
    dc_wire_put_message(output, DC_NODE_ATTRIBUTE, &edited_attribute);
    return true;
}

static bool should_rewrite(const subgraph_rewriter *rewriter, const dc_node *node)
{
    if (!has_match(node->message, DC_MESSAGE_NODE, is_graph))
        return false;
    for (uint32_t i = 0; i < node->dependencies.count; i++) {
        dc_str name = rewriter->optimized_model->tensors.items[node->dependencies.items[i]].name;
        bool is_input = false;
        for (uint32_t k = 0; k < node->inputs.count; k++)
            is_input |= node->inputs.items[k] == node->dependencies.items[i];
        if (!is_input && dc_map_get(&rewriter->initializers, name) != DC_NONE)
            return true;
    }
    return has_match(node->message, DC_MESSAGE_NODE, is_external_tensor);
}

/* Gives each node of the edited model the subgraphs of the optimized node with the same name.
 * Returns false if one has no counterpart, or if put_attribute fails. */
static bool replace_subgraphs(subgraph_rewriter *rewriter)
{
    dc_model_editor *editor = &rewriter->editor;
    for (size_t n = 0; n < rewriter->optimized_model->nodes.count; n++) {
        const dc_node *source = &rewriter->optimized_model->nodes.items[n];
        if (!should_rewrite(rewriter, source))
            continue;
        const dc_node *target = find_node(editor->base, source->name);
        if (!target || !dc_str_equal(target->op, source->op))
            return false;
        dc_buffer node = {.pool = editor->pool};
        dc_wire_put_except(&node, target->message, DC_NODE_ATTRIBUTE);
        dc_str remaining = source->message;
        for (dc_field attribute; dc_wire_find_next(&remaining, DC_NODE_ATTRIBUTE, &attribute);)
            if (!put_attribute(rewriter, source, attribute.payload, &node))
                return false;
        dc_editor_replace_field(editor, &editor->graph_fields, target->field_index, &node);
    }
    return true;
}

/* ONNX Runtime expands a standard operator that has no CPU kernel, such as HardSwish, and names the
 * intermediate tensors after it. The NPU's schedule for the expansion differs from the
 * application's. */
static decrest_status check_no_operator_expanded(const dc_model *model,
                                                 const dc_model *optimized_model,
                                                 decrest_error *err)
{
    for (size_t t = 0; t < optimized_model->tensors.count; t++) {
        dc_str name = optimized_model->tensors.items[t].name;
        if (!dc_str_consume_prefix(&name, "_inlfunc_"))
            continue;
        dc_str op = dc_str_consume_token(&name, '_');
        for (size_t n = 0; n < model->nodes.count; n++) {
            const dc_node *node = &model->nodes.items[n];
            if (dc_str_equal(node->op, op) && !dc_node_has_op(node, "CastLike"))
                return dc_fail(err, DECREST_REFUSED,
                               "ONNX Runtime cannot write a context model that has both %.*s and a "
                               "subgraph with constants inside a function or a constant If; inline "
                               "those, with onnx.inliner or onnxscript.optimizer",
                               DC_STR_ARG(op));
        }
    }
    return DECREST_OK;
}

/* Replaces *model, given its optimized form at `optimized_path`. *is_final is false if a subgraph
 * gained an initializer, which may allow further optimization. */
static decrest_status rewrite_model(dc_pool *pool, const char *optimized_path,
                                    const dc_model **model, bool *is_final, decrest_error *err)
{
    const dc_model *optimized_model;
    DC_TRY(dc_model_open(pool, optimized_path, &optimized_model, err));
    DC_TRY(dc_weights_externalize(pool, optimized_model, &optimized_model, err));
    subgraph_rewriter rewriter = {.editor = dc_editor_create(pool, *model),
                                  .optimized_model = optimized_model,
                                  .initializers.pool = pool};
    for (uint32_t i = 0; i < optimized_model->graph_fields.count; i++) {
        const dc_field *field = &optimized_model->graph_fields.items[i];
        if (field->number == DC_GRAPH_INITIALIZER)
            DC_CHECK_ALLOC(dc_map_put(&rewriter.initializers,
                                      dc_wire_get_field(field->payload, DC_TENSOR_NAME).payload,
                                      i));
    }
    /* A node that inlining moved to the main graph has no counterpart, so the entire optimized
     * model is compiled. Its other nodes keep their tags. */
    if (!replace_subgraphs(&rewriter)) {
        DC_TRY(check_no_operator_expanded(*model, optimized_model, err));
        rewriter.editor = dc_editor_create(pool, optimized_model);
        replace_subgraphs(&rewriter);
    }
    *is_final = !rewriter.has_copied_initializer;
    return dc_editor_build_model(&rewriter.editor, model, err);
}

decrest_status dc_subgraphs_rewrite(dc_pool *pool, const dc_ort *ort, dc_str *model_bytes,
                                    decrest_error *err)
{
    /* The tagged model's external data locations are relative to the root directory. */
    dc_file *file;
    const dc_model *model;
    DC_CHECK_ALLOC(file = DC_NEW(pool, dc_file, 1));
    *file = (dc_file){.path = "/the model", .bytes = *model_bytes, .descriptor = -1};
    DC_TRY(dc_model_read(pool, file, &model, err));
    if (!has_control_flow(model))
        return DECREST_OK;
    if (!dc_overridable_is_supported(model)) {
        DC_TRY(upgrade_ir_version(pool, &model, err));
        DC_TRY(dc_model_serialize(pool, model, model_bytes, err));
    }
    bool is_final = false;
    for (size_t i = 0; !is_final && i < MAX_PASS_COUNT; i++) {
        /* The CPU provider alone may reject a model that compiles. If the model is invalid, the
         * compilation reports that. */
        if (write_optimized_model(ort, *model_bytes, &temporary_files[i], err) != DECREST_OK)
            break;
        DC_TRY(rewrite_model(pool, temporary_files[i].model_path, &model, &is_final, err));
        DC_TRY(dc_model_serialize(pool, model, model_bytes, err));
    }
    return DECREST_OK;
}

void dc_subgraphs_remove_files(void)
{
    for (size_t i = 0; i < MAX_PASS_COUNT; i++) {
        unlink(temporary_files[i].model_path);
        unlink(temporary_files[i].data_path);
    }
}
