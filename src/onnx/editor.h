/* The model editor: accumulates edits to an immutable base model, and builds a new model from them.
 * An allocation failure sets `has_failed`, which dc_editor_build_model reports. */
#ifndef DC_ONNX_EDITOR_H
#define DC_ONNX_EDITOR_H

#include "onnx/model.h"
#include "onnx/type.h"

/* Both lists start as copies of the base model's, with the same indices. Zero a field to remove
 * it. */
typedef struct {
    dc_pool *pool;
    const dc_model *base;
    dc_field_list fields, graph_fields;
    bool has_failed;
} dc_model_editor;

dc_model_editor dc_editor_create(dc_pool *pool, const dc_model *base);

/* Builds and indexes the edited model. Later edits do not affect *model. */
decrest_status dc_editor_build_model(dc_model_editor *editor, const dc_model **model,
                                     decrest_error *err);

/* Returns `text`. If it is NULL, sets editor->has_failed and returns an empty string. */
dc_str dc_editor_check_string(dc_model_editor *editor, const char *text);

/* dc_format followed by dc_editor_check_string. */
#define dc_editor_format(editor, ...)                                                              \
    dc_editor_check_string(editor, dc_format((editor)->pool, __VA_ARGS__))

/* `list` is &editor->fields or &editor->graph_fields. */
void dc_editor_add_field(dc_model_editor *editor, dc_field_list *list, uint32_t number,
                         const dc_buffer *message);
void dc_editor_replace_field(dc_model_editor *editor, dc_field_list *list, size_t index,
                             const dc_buffer *message);

/* `node` belongs to editor->base. Each function sees the earlier edits to that node. */
dc_str dc_editor_get_input(const dc_model_editor *editor, const dc_node *node, uint32_t position);
void dc_editor_remove_node(dc_model_editor *editor, const dc_node *node);
void dc_editor_rename_node(dc_model_editor *editor, const dc_node *node, dc_str name);
void dc_editor_set_string_attribute(dc_model_editor *editor, const dc_node *node, const char *name,
                                    dc_str value);
void dc_editor_rename_input(dc_model_editor *editor, const dc_node *node, dc_str old_name,
                            dc_str new_name);
void dc_editor_rename_output(dc_model_editor *editor, const dc_node *node, dc_str old_name,
                             dc_str new_name);

/* A node to add, with one output. */
typedef struct {
    const char *op;
    dc_str domain;
    dc_str name;
    dc_str inputs[4];          /* the first empty name ends the list */
    dc_str output;             /* defaults to `name` */
    const char *int_attribute; /* the name of an integer attribute to set to int_value, or NULL */
    int64_t int_value;
    dc_str attribute_source; /* a NodeProto whose attributes are copied; may be empty */
} dc_node_spec;

/* Both return the name of the new node's output. */
dc_str dc_editor_add_node(dc_model_editor *editor, dc_node_spec node);
dc_str dc_editor_add_constant(dc_model_editor *editor, dc_str name, const dc_type *type,
                              const void *data);

/* Adds a graph output without a type, which ONNX Runtime infers. */
void dc_editor_add_output(dc_model_editor *editor, dc_str tensor_name);

#endif
