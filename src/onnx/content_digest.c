#include "onnx/content_digest.h"

#include "onnx/snapshot.h"
#include "onnx/weights.h"

/* Replaces the tensor's data by its digest. `context` is the model. */
static decrest_status replace_data(void *context, dc_str tensor, dc_buffer *replacement,
                                   decrest_error *err)
{
    dc_digest digest;
    DC_TRY(dc_snapshot_hash_tensor(replacement->pool, context, tensor, &digest, err));
    dc_tensor_proto_put_without_data(replacement, tensor);
    dc_wire_put_bytes(replacement, DC_TENSOR_RAW_DATA,
                      (dc_str){(const char *)&digest, sizeof digest});
    return DECREST_OK;
}

/* Edits reorder a node's fields, so they are hashed by number. */
static dc_digest hash_node(dc_str node)
{
    static const uint32_t numbers[] = {DC_NODE_INPUT,     DC_NODE_OUTPUT, DC_NODE_OP,
                                       DC_NODE_ATTRIBUTE, DC_NODE_DOMAIN, DC_NODE_OVERLOAD};
    dc_digest digest = {0};
    for (size_t i = 0; i < DC_ARRAY_SIZE(numbers); i++) {
        dc_str remaining = node;
        for (dc_field field; dc_wire_find_next(&remaining, numbers[i], &field);)
            dc_digest_add(&digest, field.raw);
    }
    return digest;
}

static dc_digest hash_bytes(dc_str bytes)
{
    dc_digest digest = {0};
    dc_digest_add(&digest, bytes);
    return digest;
}

static void add_unordered(dc_digest *sum, dc_digest term)
{
    sum->high += term.high;
    sum->low += term.low;
}

decrest_status dc_model_compute_content_digest(dc_pool *pool, const dc_model *model,
                                               dc_digest *digest, decrest_error *err)
{
    dc_model original = *model;
    *digest = (dc_digest){0};
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_weights_rewrite(pool, model, replace_data, &original, &model, err));
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        if (field->number == DC_GRAPH_NODE)
            add_unordered(digest, hash_node(field->payload));
        if (field->number == DC_GRAPH_INITIALIZER || field->number == DC_GRAPH_SPARSE_INITIALIZER)
            add_unordered(digest, hash_bytes(field->payload));
    }
    for (size_t i = 0; i < model->fields.count; i++)
        if (model->fields.items[i].number == DC_MODEL_FUNCTION)
            add_unordered(digest, hash_bytes(model->fields.items[i].payload));
    dc_pool_free(pool);
    return DECREST_OK;
}
