#include "onnx/index.h"

typedef struct {
    dc_pool *pool, *scratch_pool;
    dc_model *model;
    decrest_error *err;
    dc_index_list indices; /* scratch list of the tensors that the current node refers to */
} graph_indexer;

/* The names that a subgraph defines. They shadow those of outer scopes and the main graph. */
typedef struct subgraph_scope {
    const struct subgraph_scope *outer_scope;
    dc_map names;
} subgraph_scope;

dc_str dc_field_get_defined_name(const dc_field *field)
{
    switch (field->number) {
    case DC_GRAPH_INPUT: return dc_wire_get_field(field->payload, DC_VALUE_NAME).payload;
    case DC_GRAPH_INITIALIZER: return dc_wire_get_field(field->payload, DC_TENSOR_NAME).payload;
    case DC_GRAPH_SPARSE_INITIALIZER:
        return dc_wire_get_field(dc_wire_get_field(field->payload, DC_SPARSE_VALUES).payload,
                                 DC_TENSOR_NAME)
            .payload;
    default: return (dc_str){0};
    }
}

static decrest_status define_tensor(graph_indexer *indexer, dc_tensor tensor)
{
    decrest_error *err = indexer->err;
    dc_model *model = indexer->model;
    if (tensor.name.size == 0)
        return DECREST_OK;
    /* ONNX Runtime takes names as C strings. */
    if (memchr(tensor.name.data, 0, tensor.name.size))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: tensor name \"%s\" continues after a NUL byte; rename the tensor",
                       model->path, tensor.name.data);
    uint32_t index = dc_map_get(&model->tensor_ids, tensor.name);
    if (index == DC_NONE) {
        DC_CHECK_ALLOC(dc_map_put(&model->tensor_ids, tensor.name, (uint32_t)model->tensors.count));
        DC_CHECK_ALLOC(DC_PUSH(indexer->pool, model->tensors, tensor));
        return DECREST_OK;
    }
    dc_tensor *existing_tensor = &model->tensors.items[index];
    if (existing_tensor->producer != DC_NONE || tensor.producer != DC_NONE)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: tensor \"%.*s\" is defined twice; make the tensor names unique",
                       model->path, DC_STR_ARG(tensor.name));
    /* Older exporters also list initializers as graph inputs. */
    existing_tensor->is_constant |= tensor.is_constant;
    return DECREST_OK;
}

static decrest_status define_tensors(graph_indexer *indexer)
{
    decrest_error *err = indexer->err;
    dc_model *model = indexer->model;
    for (uint32_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        DC_TRY(define_tensor(indexer, (dc_tensor){.name = dc_field_get_defined_name(field),
                                                  .producer = DC_NONE,
                                                  .is_constant = field->number != DC_GRAPH_INPUT}));
        if (field->number != DC_GRAPH_NODE)
            continue;
        dc_node node = {.message = field->payload, .field_index = i};
        dc_str remaining = field->payload;
        for (dc_field node_field; dc_wire_next_field(&remaining, &node_field);) {
            if (node_field.number == DC_NODE_OUTPUT)
                DC_TRY(
                    define_tensor(indexer, (dc_tensor){.name = node_field.payload,
                                                       .producer = (uint32_t)model->nodes.count}));
            else if (node_field.number == DC_NODE_NAME)
                node.name = node_field.payload;
            else if (node_field.number == DC_NODE_OP)
                node.op = node_field.payload;
            else if (node_field.number == DC_NODE_DOMAIN)
                node.domain = node_field.payload;
        }
        DC_CHECK_ALLOC(DC_PUSH(indexer->pool, model->nodes, node));
    }
    return DECREST_OK;
}

/* Appends the index of the main graph's tensor `name` to indexer->indices, unless a subgraph
 * shadows it. An empty name appends DC_NONE in the main graph, and nothing in a subgraph. */
static decrest_status add_reference(graph_indexer *indexer, const subgraph_scope *inner_scope,
                                    dc_str name)
{
    decrest_error *err = indexer->err;
    for (const subgraph_scope *scope = inner_scope; scope; scope = scope->outer_scope)
        if (name.size == 0 || dc_map_get(&scope->names, name) != DC_NONE)
            return DECREST_OK;
    uint32_t index = dc_map_get(&indexer->model->tensor_ids, name);
    if (index == DC_NONE && name.size)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: tensor \"%.*s\" is undefined: no node, input or initializer produces "
                       "it; export the model again",
                       indexer->model->path, DC_STR_ARG(name));
    DC_CHECK_ALLOC(DC_PUSH(indexer->scratch_pool, indexer->indices, index));
    return DECREST_OK;
}

static decrest_status add_node_references(graph_indexer *indexer, const subgraph_scope *inner_scope,
                                          dc_str node, uint32_t number)
{
    for (dc_field field; dc_wire_find_next(&node, number, &field);)
        DC_TRY(add_reference(indexer, inner_scope, field.payload));
    return DECREST_OK;
}

static decrest_status add_captured_references(graph_indexer *indexer,
                                              const subgraph_scope *outer_scope, dc_str node);

static decrest_status add_subgraph_references(graph_indexer *indexer,
                                              const subgraph_scope *outer_scope, dc_str graph)
{
    decrest_error *err = indexer->err;
    subgraph_scope inner_scope = {outer_scope, {.pool = indexer->scratch_pool}};
    dc_field field;
    for (dc_str remaining = graph; dc_wire_next_field(&remaining, &field);) {
        DC_CHECK_ALLOC(dc_map_put(&inner_scope.names, dc_field_get_defined_name(&field), 0));
        dc_str node = field.number == DC_GRAPH_NODE ? field.payload : (dc_str){0};
        for (dc_field output; dc_wire_find_next(&node, DC_NODE_OUTPUT, &output);)
            DC_CHECK_ALLOC(dc_map_put(&inner_scope.names, output.payload, 0));
    }
    for (dc_str remaining = graph; dc_wire_next_field(&remaining, &field);) {
        if (field.number == DC_GRAPH_OUTPUT) {
            DC_TRY(add_reference(indexer, &inner_scope,
                                 dc_wire_get_field(field.payload, DC_VALUE_NAME).payload));
        } else if (field.number == DC_GRAPH_NODE) {
            DC_TRY(add_node_references(indexer, &inner_scope, field.payload, DC_NODE_INPUT));
            DC_TRY(add_captured_references(indexer, &inner_scope, field.payload));
        }
    }
    return DECREST_OK;
}

static decrest_status add_captured_references(graph_indexer *indexer,
                                              const subgraph_scope *outer_scope, dc_str node)
{
    for (dc_field attribute; dc_wire_find_next(&node, DC_NODE_ATTRIBUTE, &attribute);)
        for (dc_field field; dc_wire_next_field(&attribute.payload, &field);)
            if (dc_schema_get_field_type(DC_MESSAGE_ATTRIBUTE, field.number) == DC_MESSAGE_GRAPH)
                DC_TRY(add_subgraph_references(indexer, outer_scope, field.payload));
    return DECREST_OK;
}

/* Sets node->outputs, inputs and dependencies, which are consecutive in one array. */
static decrest_status link_node(graph_indexer *indexer, dc_node *node)
{
    decrest_error *err = indexer->err;
    indexer->indices.count = 0;
    DC_TRY(add_node_references(indexer, NULL, node->message, DC_NODE_OUTPUT));
    uint32_t output_count = (uint32_t)indexer->indices.count;
    DC_TRY(add_node_references(indexer, NULL, node->message, DC_NODE_INPUT));
    uint32_t explicit_count = (uint32_t)indexer->indices.count;
    DC_TRY(add_captured_references(indexer, NULL, node->message));

    uint32_t *indices, end = explicit_count;
    DC_CHECK_ALLOC(indices = DC_NEW(indexer->pool, uint32_t,
                                    explicit_count + indexer->indices.count - output_count));
    for (uint32_t i = 0; i < indexer->indices.count; i++) {
        if (i < explicit_count)
            indices[i] = indexer->indices.items[i];
        if (i >= output_count && indexer->indices.items[i] != DC_NONE)
            indices[end++] = indexer->indices.items[i];
    }
    node->outputs = (dc_index_span){indices, output_count};
    node->inputs = (dc_index_span){indices + output_count, explicit_count - output_count};
    node->dependencies = (dc_index_span){indices + explicit_count, end - explicit_count};
    return DECREST_OK;
}

/* A topological sort by depth-first search from each node in file order, so that a sorted graph
 * keeps its order. */
static decrest_status sort_nodes(graph_indexer *indexer)
{
    decrest_error *err = indexer->err;
    dc_model *model = indexer->model;
    size_t node_count = model->nodes.count, sorted_count = 0, depth = 0;
    struct node_visit {
        uint32_t next_dependency, position;
        enum { UNVISITED, ON_STACK, SORTED } state;
    } *visits;
    uint32_t *stack;
    dc_node *unsorted_nodes;
    DC_CHECK_ALLOC(visits = DC_NEW(indexer->scratch_pool, struct node_visit, node_count));
    DC_CHECK_ALLOC(stack = DC_NEW(indexer->scratch_pool, uint32_t, node_count));
    DC_CHECK_ALLOC(unsorted_nodes = dc_pool_copy(indexer->scratch_pool, model->nodes.items,
                                                 node_count, sizeof *unsorted_nodes));

    for (uint32_t root = 0; root < node_count; root++) {
        if (visits[root].state == UNVISITED)
            stack[depth++] = root;
        while (depth) {
            struct node_visit *visit = &visits[stack[depth - 1]];
            const dc_node *node = &unsorted_nodes[stack[depth - 1]];
            visit->state = ON_STACK;
            if (visit->next_dependency == node->dependencies.count) {
                *visit = (struct node_visit){.position = (uint32_t)sorted_count, .state = SORTED};
                model->nodes.items[sorted_count++] = *node;
                depth--;
                continue;
            }
            const dc_tensor *dependency =
                &model->tensors.items[node->dependencies.items[visit->next_dependency]];
            visit->next_dependency++;
            if (dependency->producer == DC_NONE || visits[dependency->producer].state == SORTED)
                continue;
            if (visits[dependency->producer].state == ON_STACK)
                return dc_fail(err, DECREST_BAD_INPUT,
                               "%s: tensor \"%.*s\" depends on itself; remove the cycle",
                               model->path, DC_STR_ARG(dependency->name));
            stack[depth++] = dependency->producer;
        }
    }
    for (size_t i = 0; i < model->tensors.count; i++)
        if (model->tensors.items[i].producer != DC_NONE)
            model->tensors.items[i].producer = visits[model->tensors.items[i].producer].position;
    return DECREST_OK;
}

/* Sets each tensor's consumers, and propagates is_constant. The nodes must be sorted. */
static decrest_status list_consumers(graph_indexer *indexer)
{
    decrest_error *err = indexer->err;
    const dc_node *nodes = indexer->model->nodes.items;
    dc_tensor *tensors = indexer->model->tensors.items;
    size_t use_count = 0;
    for (size_t n = 0; n < indexer->model->nodes.count; n++) {
        use_count += nodes[n].dependencies.count;
        for (uint32_t i = 0; i < nodes[n].dependencies.count; i++)
            tensors[nodes[n].dependencies.items[i]].consumers.count++;
    }

    uint32_t *consumers;
    DC_CHECK_ALLOC(consumers = DC_NEW(indexer->pool, uint32_t, use_count));
    for (size_t t = 0, begin = 0; t < indexer->model->tensors.count; t++) {
        tensors[t].consumers.items = consumers + begin;
        begin += tensors[t].consumers.count;
        tensors[t].consumers.count = 0;
    }
    for (uint32_t n = 0; n < indexer->model->nodes.count; n++) {
        bool is_constant = true;
        for (uint32_t i = 0; i < nodes[n].dependencies.count; i++) {
            dc_tensor *dependency = &tensors[nodes[n].dependencies.items[i]];
            consumers[dependency->consumers.items - consumers + dependency->consumers.count] = n;
            dependency->consumers.count++;
            is_constant &= dependency->is_constant;
        }
        for (uint32_t i = 0; i < nodes[n].outputs.count; i++)
            if (nodes[n].outputs.items[i] != DC_NONE)
                tensors[nodes[n].outputs.items[i]].is_constant = is_constant;
    }
    return DECREST_OK;
}

static decrest_status mark_outputs(graph_indexer *indexer)
{
    indexer->indices.count = 0;
    for (size_t i = 0; i < indexer->model->graph_fields.count; i++) {
        const dc_field *field = &indexer->model->graph_fields.items[i];
        if (field->number == DC_GRAPH_OUTPUT)
            DC_TRY(add_reference(indexer, NULL,
                                 dc_wire_get_field(field->payload, DC_VALUE_NAME).payload));
    }
    for (size_t i = 0; i < indexer->indices.count; i++) {
        if (indexer->indices.items[i] == DC_NONE)
            return dc_fail(indexer->err, DECREST_BAD_INPUT,
                           "%s: output %zu has no name; export the model again",
                           indexer->model->path, i + 1);
        indexer->model->tensors.items[indexer->indices.items[i]].is_output = true;
    }
    return DECREST_OK;
}

decrest_status dc_model_build_index(dc_pool *pool, dc_model *model, decrest_error *err)
{
    graph_indexer indexer = {.pool = pool, .model = model, .err = err};
    DC_CHECK_ALLOC(indexer.scratch_pool = dc_pool_new(pool));
    model->tensor_ids.pool = pool;
    DC_TRY(define_tensors(&indexer));
    for (size_t i = 0; i < model->nodes.count; i++)
        DC_TRY(link_node(&indexer, &model->nodes.items[i]));
    DC_TRY(mark_outputs(&indexer));
    DC_TRY(sort_nodes(&indexer));
    DC_TRY(list_consumers(&indexer));
    dc_pool_free(indexer.scratch_pool);
    return DECREST_OK;
}
