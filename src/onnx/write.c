#include "onnx/write.h"

#include "onnx/weights.h"

/* Runtimes map external data, and a mapping's offset on Windows must be a multiple of this. */
enum { DATA_ALIGNMENT_BYTES = 65536 };

enum { SMALL_CHUNK_BYTES = 65536 };

/* Appends `chunk`, or merges it into an adjacent last chunk. False when out of memory. */
static bool add_chunk(dc_pool *pool, dc_str_list *chunks, dc_str chunk)
{
    dc_str *last_chunk = chunks->count ? &chunks->items[chunks->count - 1] : NULL;
    if (last_chunk && last_chunk->data + last_chunk->size == chunk.data) {
        last_chunk->size += chunk.size;
        return true;
    }
    return chunk.size == 0 || DC_PUSH(pool, *chunks, chunk);
}

static bool add_graph(dc_pool *pool, const dc_model *model, dc_str_list *chunks)
{
    const dc_field *fields = model->graph_fields.items;
    size_t size = 0;
    for (size_t i = 0; i < model->graph_fields.count; i++)
        size += fields[i].raw.size;
    dc_buffer header = {.pool = pool};
    dc_wire_put_header(&header, DC_MODEL_GRAPH, size);

    if (header.has_failed || !add_chunk(pool, chunks, dc_buffer_get_str(&header)))
        return false;
    for (size_t i = 0; i < model->nodes.count; i++)
        if (!add_chunk(pool, chunks, fields[model->nodes.items[i].field_index].raw))
            return false;
    for (size_t i = 0; i < model->graph_fields.count; i++)
        if (fields[i].number != DC_GRAPH_NODE && !add_chunk(pool, chunks, fields[i].raw))
            return false;
    return true;
}

/* Lists the byte ranges whose concatenation is the serialized model. Adjacent ranges are merged, so
 * all the weights of a file are usually one chunk. */
static decrest_status list_chunks(dc_pool *pool, const dc_model *model, dc_str_list *chunks,
                                  decrest_error *err)
{
    *chunks = (dc_str_list){0};
    bool has_graph = false;
    for (size_t i = 0; i < model->fields.count; i++) {
        const dc_field *field = &model->fields.items[i];
        if (field->number != DC_MODEL_GRAPH) {
            DC_CHECK_ALLOC(add_chunk(pool, chunks, field->raw));
        } else if (!has_graph) {
            DC_CHECK_ALLOC(add_graph(pool, model, chunks));
            has_graph = true;
        }
    }

    size_t size = 0;
    for (size_t i = 0; i < chunks->count; i++)
        size += chunks->items[i].size;
    if (size > DC_MAX_MODEL_BYTES)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: the serialized model has %zu bytes, over protobuf's limit of 2 GB; save "
            "it with external data",
            model->path, size);
    return DECREST_OK;
}

/* Each edited node is a separate chunk, so small chunks are batched to save system calls. */
static decrest_status write_chunks(dc_pool *pool, dc_output *output, const dc_str_list *chunks,
                                   const dc_file *source, decrest_error *err)
{
    dc_buffer batch = {.pool = pool};
    for (size_t i = 0; i < chunks->count; i++) {
        bool is_small = chunks->items[i].size < SMALL_CHUNK_BYTES;
        if (is_small)
            dc_buffer_append(&batch, chunks->items[i]);
        DC_CHECK_ALLOC(!batch.has_failed);
        if (!is_small || batch.bytes.count >= SMALL_CHUNK_BYTES || i + 1 == chunks->count) {
            DC_TRY(dc_output_write(output, dc_buffer_get_str(&batch), NULL, err));
            batch.bytes.count = 0;
        }
        if (!is_small)
            DC_TRY(dc_output_write(output, chunks->items[i], source, err));
    }
    return DECREST_OK;
}

decrest_status dc_model_write(dc_outputs *outputs, const dc_model *model, const char *path,
                              decrest_error *err)
{
    dc_str_list chunks;
    dc_output *output;
    DC_TRY(list_chunks(outputs->pool, model, &chunks, err));
    DC_TRY(dc_output_open(outputs, path, &output, err));
    return write_chunks(outputs->pool, output, &chunks, model->source->file, err);
}

/* Writes all data files to `path`, and sets offsets[i] to the position of file i. */
static decrest_status concatenate_data_files(dc_outputs *outputs, const dc_model_source *source,
                                             const char *path, uint64_t *offsets,
                                             decrest_error *err)
{
    dc_output *output;
    const char *zeros;
    DC_CHECK_ALLOC(zeros = DC_NEW(outputs->pool, char, DATA_ALIGNMENT_BYTES));
    DC_TRY(dc_output_open(outputs, path, &output, err));
    uint64_t size = 0;
    for (size_t i = 0; i < source->data_files.count; i++) {
        size_t padding = -size % DATA_ALIGNMENT_BYTES;
        DC_TRY(dc_output_write(output, (dc_str){zeros, padding}, NULL, err));
        offsets[i] = size + padding;
        DC_TRY(dc_output_append_file(outputs, output, source->data_files.items[i].path, err));
        size = offsets[i] + source->data_files.items[i].size;
    }
    return DECREST_OK;
}

decrest_status dc_model_save(dc_outputs *outputs, const dc_model *model, const char *path,
                             decrest_error *err)
{
    dc_pool *pool = outputs->pool;
    if (model->source->data_files.count) {
        const char *data_path;
        uint64_t *offsets;
        DC_CHECK_ALLOC(data_path = dc_format(pool, "%s" DC_DATA_SUFFIX, path));
        DC_CHECK_ALLOC(offsets = DC_NEW(pool, uint64_t, model->source->data_files.count));
        DC_TRY(concatenate_data_files(outputs, model->source, data_path, offsets, err));
        DC_TRY(dc_weights_relocate(pool, model, dc_path_get_basename(data_path), offsets, &model,
                                   err));
    }
    return dc_model_write(outputs, model, path, err);
}

decrest_status dc_model_check_output_path(dc_pool *pool, const dc_model *model, const char *path,
                                          decrest_error *err)
{
    const dc_model_source *source = model->source;
    const char *output_paths[] = {path, dc_format(pool, "%s" DC_DATA_SUFFIX, path)};
    DC_CHECK_ALLOC(output_paths[1]);
    for (size_t k = 0; k < DC_ARRAY_SIZE(output_paths); k++) {
        DC_TRY(dc_output_check_not_input(pool, output_paths[k], model->path, err));
        for (size_t i = 0; i < source->data_files.count; i++)
            DC_TRY(dc_output_check_not_input(pool, output_paths[k],
                                             source->data_files.items[i].path, err));
    }
    return DECREST_OK;
}

decrest_status dc_model_serialize(dc_pool *pool, const dc_model *model, dc_str *bytes,
                                  decrest_error *err)
{
    dc_str_list chunks;
    dc_buffer buffer = {.pool = pool};
    DC_TRY(list_chunks(pool, model, &chunks, err));
    for (size_t i = 0; i < chunks.count; i++)
        dc_buffer_append(&buffer, chunks.items[i]);
    DC_CHECK_ALLOC(!buffer.has_failed);
    *bytes = dc_buffer_get_str(&buffer);
    return DECREST_OK;
}

decrest_status dc_model_add_to_digest(dc_pool *pool, const dc_model *model, dc_digest *digest,
                                      decrest_error *err)
{
    dc_str_list chunks;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    if (model->source->data_files.count)
        DC_TRY(dc_weights_replace_with_digests(pool, model, &model, err));
    DC_TRY(list_chunks(pool, model, &chunks, err));
    dc_digest_add_chunks(digest, chunks.items, chunks.count);
    dc_pool_free(pool);
    return DECREST_OK;
}
