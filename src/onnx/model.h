/* An ONNX model as a list of byte ranges, with an index of its main graph.
 *
 * A model is immutable. The editor (editor.h) builds a new one that shares every unchanged range,
 * so weights stay in the mapped file and unknown fields are preserved. A derived model must not
 * outlive its base. */
#ifndef DC_ONNX_MODEL_H
#define DC_ONNX_MODEL_H

#include "base/hash.h"
#include "onnx/check.h"
#include "onnx/schema.h"

/* A borrowed array of node or tensor indices. */
typedef struct {
    const uint32_t *items;
    uint32_t count;
} dc_index_span;

typedef struct {
    dc_str name, op, domain;
    dc_str message;             /* the encoded NodeProto */
    uint32_t field_index;       /* in dc_model.graph_fields */
    dc_index_span inputs;       /* tensor indices; DC_NONE for an omitted optional input */
    dc_index_span dependencies; /* the present inputs, then the tensors that subgraphs capture */
    dc_index_span outputs;      /* tensor indices; DC_NONE for an omitted optional output */
} dc_node;

typedef struct {
    dc_str name;
    uint32_t producer;       /* a node index; DC_NONE for graph inputs and initializers */
    dc_index_span consumers; /* node indices in ascending order, one for each use */
    bool is_constant;        /* it depends on no graph input */
    bool is_output;
} dc_tensor;

/* A file of external tensor data. */
typedef struct {
    const char *path; /* absolute, with links resolved */
    uint64_t size;
} dc_data_file;

/* The files that a model, and every model derived from it, reads. */
typedef struct {
    const dc_file *file;
    DC_LIST(dc_data_file) data_files;
    dc_map data_file_ids; /* from a tensor's "location" to an index in data_files */
    const struct dc_blob_table *blob_table; /* NULL unless the model is a snapshot (snapshot.h) */
} dc_model_source;

typedef struct {
    const dc_model_source *source;
    const char *path;
    dc_field_list fields; /* of the ModelProto; its graph is serialized from graph_fields */
    dc_field_list graph_fields;

    /* In topological order. A file that is already sorted keeps its order. */
    DC_LIST(dc_node) nodes;
    DC_LIST(dc_tensor) tensors;
    dc_map tensor_ids; /* from a name to an index in `tensors` */
} dc_model;

/* Maps, validates and indexes a model, and locates its external data. Nodes with an empty or
 * duplicate name get a unique one, which ONNX Runtime and the reports require. */
decrest_status dc_model_open(dc_pool *pool, const char *path, const dc_model **model,
                             decrest_error *err);

/* dc_model_open for a mapped file. External data is relative to the directory of file->path. */
decrest_status dc_model_read(dc_pool *pool, const dc_file *file, const dc_model **model,
                             decrest_error *err);

/* Two steps of dc_model_read. The first indexes source->file, whose encoding must be valid. */
decrest_status dc_model_parse(dc_pool *pool, const dc_model_source *source, const dc_model **model,
                              decrest_error *err);
decrest_status dc_model_assign_node_names(dc_pool *pool, const dc_model **model,
                                          decrest_error *err);

/* NULL if `position` is out of range, or that optional input or output is omitted. */
const dc_tensor *dc_node_get_input(const dc_model *model, const dc_node *node, uint32_t position);
const dc_tensor *dc_node_get_output(const dc_model *model, const dc_node *node, uint32_t position);

/* NULL if `tensor` is NULL, a graph input or an initializer. */
const dc_node *dc_tensor_get_producer(const dc_model *model, const dc_tensor *tensor);

/* Whether node->op is among `ops`, which are separated by single spaces. `node` may be NULL. */
static inline bool dc_node_has_op(const dc_node *node, const char *ops)
{
    return node && dc_str_is_one_of(node->op, ops);
}

/* The encoded AttributeProto called `name`, or an empty string. */
dc_str dc_node_find_attribute(const dc_node *node, const char *name);

/* The value of the string attribute `name`, or an empty string. */
static inline dc_str dc_node_get_string_attribute(const dc_node *node, const char *name)
{
    return dc_wire_get_field(dc_node_find_attribute(node, name), DC_ATTRIBUTE_STRING).payload;
}

/* The PyTorch module path if the exporter recorded one, since its node names are generated.
 * Otherwise node->name. */
dc_str dc_node_get_layer_name(const dc_node *node);

#endif
