#include "onnx/snapshot.h"

#include "base/system.h"
#include "onnx/index.h"
#include "onnx/sparse_read.h"
#include "onnx/weights.h"
#include "onnx/write.h"

#include <inttypes.h>

enum {
    CHUNK_BYTES = 256 << 10, /* hashed while it is still in the CPU's cache */

    /* A model may have one data file per tensor. Files beyond this count are reopened by path. */
    MAX_OPEN_DATA_FILES = 16,

    /* Protobuf limits a model to 2 GB. Beyond this size, ONNX Runtime maps the external data of
     * subgraphs itself. */
    MAX_INLINED_BYTES = 1 << 30,
};

typedef struct {
    dc_digest digest;
    bool is_zero;
} blob_summary;

struct dc_blob {
    const char *path;
    int descriptor; /* -1 if `path` must be opened */
    uint64_t offset;
    size_t size;
    blob_summary summary;
    dc_str location; /* in the original model; empty if the data is in the model's file */
};

struct dc_blob_table {
    DC_LIST(dc_blob) blobs;
    dc_map index_by_digest; /* the keys are from dc_digest_format */
};

typedef struct {
    dc_pool *pool, *scratch_pool;
    const dc_file *file;
    const dc_model *model; /* before the conversion */
    struct dc_blob_table *table;
    int *descriptors; /* of the first data files */
    char *chunk;
} snapshot_builder;

/* Reads the blob into `data`, or through `chunk` if `data` is NULL, and summarizes it. */
static decrest_status read_and_hash(const dc_blob *blob, char *data, char *chunk,
                                    blob_summary *summary, decrest_error *err)
{
    int descriptor = blob->descriptor >= 0 ? blob->descriptor : dc_system_open(blob->path);
    if (descriptor < 0)
        return dc_fail_errno(err, "read", blob->path);
    decrest_status status = DECREST_OK;
    *summary = (blob_summary){.is_zero = true};
    for (size_t offset = 0; offset < blob->size; offset += CHUNK_BYTES) {
        size_t size = blob->size - offset < CHUNK_BYTES ? blob->size - offset : CHUNK_BYTES;
        char *destination = data ? data + offset : chunk;
        status = dc_descriptor_read_exact(descriptor, blob->path, blob->offset + offset,
                                          destination, size, err);
        if (status != DECREST_OK)
            break;
        dc_digest_add(&summary->digest, (dc_str){destination, size});
        summary->is_zero = summary->is_zero && dc_str_is_zero((dc_str){destination, size});
    }
    if (blob->descriptor < 0)
        dc_system_close(descriptor);
    return status;
}

decrest_status dc_blob_read(const dc_blob *blob, void *data, decrest_error *err)
{
    blob_summary summary;
    DC_TRY(read_and_hash(blob, data, NULL, &summary, err));
    if (!dc_digest_is_equal(summary.digest, blob->summary.digest))
        return dc_fail(err, DECREST_IO,
                       "%s: the %zu bytes of weights at offset %" PRIu64 " have changed since the "
                       "model was opened; open the model again",
                       blob->path, blob->size, blob->offset);
    return DECREST_OK;
}

/* Writes `tensor` with `blob` as its inline data. Does not verify the digest if `is_new`. */
static decrest_status inline_blob(const dc_blob *blob, bool is_new, dc_str tensor,
                                  dc_buffer *replacement, decrest_error *err)
{
    dc_tensor_proto_put_without_data(replacement, tensor);
    dc_wire_put_header(replacement, DC_TENSOR_RAW_DATA, blob->size);
    DC_CHECK_ALLOC(!replacement->has_failed &&
                   DC_RESERVE(replacement->pool, replacement->bytes, blob->size));
    char *data = replacement->bytes.items + replacement->bytes.count;
    replacement->bytes.count += blob->size;
    return is_new ? read_and_hash(blob, data, NULL, &(blob_summary){0}, err)
                  : dc_blob_read(blob, data, err);
}

static dc_blob locate_external_data(const dc_model_source *source, dc_str tensor,
                                    dc_external_range range)
{
    return (dc_blob){
        .path = source->data_files.items[dc_map_get(&source->data_file_ids, range.location)].path,
        .descriptor = -1,
        .offset = range.offset,
        .size = range.length ? range.length : (size_t)dc_tensor_proto_compute_bytes(tensor),
        .location = range.location};
}

/* Sets *blob to the range of the tensor's data, or leaves it zeroed if the data stays inline. */
static void locate_data(const snapshot_builder *builder, dc_str tensor, dc_blob *blob)
{
    const dc_model_source *source = builder->model->source;
    const dc_file *file = builder->file;
    dc_external_range range;
    if (dc_tensor_proto_get_external_range(tensor, &range)) {
        uint32_t index = dc_map_get(&source->data_file_ids, range.location);
        *blob = locate_external_data(source, tensor, range);
        if (index < MAX_OPEN_DATA_FILES)
            blob->descriptor = builder->descriptors[index];
        return;
    }
    dc_str data = dc_tensor_proto_find_large_data(tensor);
    if (data.size && file->descriptor >= 0)
        *blob = (dc_blob){.path = file->path,
                          .descriptor = file->descriptor,
                          .offset = file->offset + (size_t)(data.data - source->file->bytes.data),
                          .size = data.size};
}

static decrest_status convert_tensor(void *context, dc_str tensor, dc_buffer *replacement,
                                     decrest_error *err)
{
    const snapshot_builder *builder = context;
    struct dc_blob_table *table = builder->table;
    dc_blob blob = {0};
    locate_data(builder, tensor, &blob);
    if (!blob.path)
        return DECREST_OK;
    if (blob.size < DC_MIN_LARGE_TENSOR_BYTES)
        return inline_blob(&blob, true, tensor, replacement, err);

    const char *key;
    DC_TRY(read_and_hash(&blob, NULL, builder->chunk, &blob.summary, err));
    DC_CHECK_ALLOC(blob.path = dc_format(builder->pool, "%s", blob.path));
    DC_CHECK_ALLOC(blob.location.data = dc_str_copy(builder->pool, blob.location));
    DC_CHECK_ALLOC(key = dc_digest_format(builder->pool, blob.summary.digest));
    DC_CHECK_ALLOC(
        dc_map_put(&table->index_by_digest, dc_str_from_cstr(key), (uint32_t)table->blobs.count));
    DC_CHECK_ALLOC(DC_PUSH(builder->pool, table->blobs, blob));
    dc_tensor_proto_put_external(
        replacement, tensor,
        (dc_external_range){.location = dc_str_from_cstr(key), .length = blob.size});
    return DECREST_OK;
}

static void close_descriptors(void *memory)
{
    const int *descriptors = memory;
    for (size_t i = 0; i < MAX_OPEN_DATA_FILES; i++)
        if (descriptors[i] >= 0)
            dc_system_close(descriptors[i]);
}

/* An open descriptor keeps a file readable after it is deleted or replaced. */
static decrest_status open_data_files(snapshot_builder *builder, const dc_model_source *source,
                                      decrest_error *err)
{
    DC_CHECK_ALLOC(builder->descriptors = dc_pool_alloc_resource(
                       builder->pool, MAX_OPEN_DATA_FILES * sizeof(int), close_descriptors));
    for (size_t i = 0; i < MAX_OPEN_DATA_FILES; i++)
        builder->descriptors[i] =
            i < source->data_files.count ? dc_system_open(source->data_files.items[i].path) : -1;
    return DECREST_OK;
}

/* Replaces *model, which refers to the scratch pool, by a copy that does not. */
static decrest_status copy_model(const snapshot_builder *builder, const dc_model **model,
                                 decrest_error *err)
{
    dc_pool *pool = builder->pool;
    const dc_model_source *old_source = (*model)->source;
    dc_model_source *source;
    dc_file *file;
    dc_str bytes;
    DC_TRY(dc_model_serialize(builder->scratch_pool, *model, &bytes, err));
    DC_CHECK_ALLOC(bytes.data = dc_pool_copy(pool, bytes.data, bytes.size, 1));
    DC_CHECK_ALLOC(file = DC_NEW(pool, dc_file, 1));
    DC_CHECK_ALLOC(source = DC_NEW(pool, dc_model_source, 1));
    *file = (dc_file){.path = builder->file->path, .bytes = bytes, .descriptor = -1};
    *source = (dc_model_source){
        .file = file, .data_file_ids = {.pool = pool}, .blob_table = builder->table};
    for (size_t i = 0; i < old_source->data_files.count; i++) {
        dc_data_file data_file = old_source->data_files.items[i];
        DC_CHECK_ALLOC(data_file.path = dc_format(pool, "%s", data_file.path));
        DC_CHECK_ALLOC(DC_PUSH(pool, source->data_files, data_file));
    }
    for (size_t i = 0; i < builder->table->blobs.count; i++) {
        dc_str location = builder->table->blobs.items[i].location;
        DC_CHECK_ALLOC(!location.size ||
                       dc_map_put(&source->data_file_ids, location,
                                  dc_map_get(&old_source->data_file_ids, location)));
    }
    return dc_model_parse(pool, source, model, err);
}

/* Adds the size and modification time of the file to *version. `descriptor` may be -1. */
static void add_file_version(int descriptor, dc_digest *version)
{
    dc_file_info info = {0};
    if (descriptor >= 0)
        dc_system_fstat(descriptor, &info);
    const int64_t values[] = {(int64_t)info.size, info.modified_s, info.modified_fraction_ns};
    dc_digest_add(version, (dc_str){(const char *)values, sizeof values});
}

static void add_data_file_versions(const snapshot_builder *builder, dc_digest *version)
{
    for (size_t i = 0; i < MAX_OPEN_DATA_FILES; i++)
        add_file_version(builder->descriptors[i], version);
}

static decrest_status build_snapshot(snapshot_builder *builder, const dc_model **model,
                                     decrest_error *err)
{
    /* A write during this function could combine two versions of the model. */
    dc_digest initial_version = {0}, final_version = {0};
    dc_file file = *builder->file;
    dc_model_source source = {.file = &file};
    add_file_version(file.descriptor, &initial_version);
    DC_TRY(dc_model_check_size(&file, err));
    if (file.descriptor >= 0)
        DC_TRY(dc_model_read_sparse(builder->scratch_pool, builder->file, &file.bytes, err));
    DC_TRY(dc_model_check_encoding(&file, err));

    /* The weights of a model in memory are not copied, so its result refers to these objects. */
    dc_pool *pool = file.descriptor >= 0 ? builder->scratch_pool : builder->pool;
    dc_model_source *original_source;
    DC_CHECK_ALLOC(source.file = dc_pool_copy(pool, &file, 1, sizeof file));
    DC_CHECK_ALLOC(original_source = dc_pool_copy(pool, &source, 1, sizeof source));
    DC_TRY(dc_model_parse(pool, original_source, &builder->model, err));
    DC_TRY(dc_weights_find_data_files(pool, builder->model, original_source, err));
    DC_TRY(open_data_files(builder, original_source, err));
    add_data_file_versions(builder, &initial_version);
    DC_TRY(dc_weights_rewrite(pool, builder->model, convert_tensor, builder, model, err));
    original_source->blob_table = builder->table;

    add_file_version(file.descriptor, &final_version);
    add_data_file_versions(builder, &final_version);
    if (!dc_digest_is_equal(initial_version, final_version))
        return dc_fail(err, DECREST_IO,
                       "%s: the model or its external data changed while it was read; open it "
                       "again when the write has finished",
                       file.path);
    return file.descriptor >= 0 ? copy_model(builder, model, err) : DECREST_OK;
}

decrest_status dc_snapshot_open(dc_pool *pool, const dc_file *file, const dc_model **model,
                                decrest_error *err)
{
    snapshot_builder builder = {.pool = pool, .file = file};
    DC_CHECK_ALLOC(builder.table = DC_NEW(pool, struct dc_blob_table, 1));
    DC_CHECK_ALLOC(builder.scratch_pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(builder.chunk = DC_NEW(builder.scratch_pool, char, CHUNK_BYTES));
    builder.table->index_by_digest.pool = pool;
    DC_TRY(build_snapshot(&builder, model, err));
    dc_pool_free(builder.scratch_pool);
    return dc_model_assign_node_names(pool, model, err);
}

/* NULL if the tensor's data is not a blob. */
static const dc_blob *find_blob(const dc_model *model, dc_str tensor)
{
    const struct dc_blob_table *table = model->source->blob_table;
    dc_external_range range;
    if (!table || !dc_tensor_proto_get_external_range(tensor, &range))
        return NULL;
    uint32_t index = dc_map_get(&table->index_by_digest, range.location);
    return index == DC_NONE ? NULL : &table->blobs.items[index];
}

static decrest_status hash_blob(dc_pool *pool, const dc_blob *blob, dc_digest *digest,
                                decrest_error *err)
{
    char *chunk;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_CHECK_ALLOC(chunk = DC_NEW(pool, char, CHUNK_BYTES));
    blob_summary summary = {0};
    decrest_status status = read_and_hash(blob, NULL, chunk, &summary, err);
    *digest = summary.digest;
    dc_pool_free(pool);
    return status;
}

decrest_status dc_snapshot_hash_tensor(dc_pool *pool, const dc_model *model, dc_str tensor,
                                       dc_digest *digest, decrest_error *err)
{
    const dc_blob *blob = find_blob(model, tensor);
    dc_external_range range;
    *digest = blob ? blob->summary.digest : (dc_digest){0};
    if (blob)
        return DECREST_OK;
    if (dc_tensor_proto_get_external_range(tensor, &range)) {
        const dc_blob external_blob = locate_external_data(model->source, tensor, range);
        return hash_blob(pool, &external_blob, digest, err);
    }
    for (dc_field field; dc_wire_next_field(&tensor, &field);) {
        dc_str data = field.is_bytes ? field.payload : field.raw;
        while (dc_tensor_field_is_data(field.number) && data.size) {
            size_t size = data.size < CHUNK_BYTES ? data.size : CHUNK_BYTES;
            dc_digest_add(digest, (dc_str){data.data, size});
            data = dc_str_skip(data, size);
        }
    }
    return DECREST_OK;
}

bool dc_snapshot_is_tensor_zero(const dc_model *model, dc_str tensor)
{
    const dc_blob *blob = find_blob(model, tensor);
    if (blob)
        return blob->summary.is_zero;
    for (dc_field field; dc_wire_next_field(&tensor, &field);) {
        uint32_t number = field.number;
        bool has_values = dc_tensor_field_is_data(number) || number == DC_TENSOR_INT32_DATA ||
                          number == DC_TENSOR_INT64_DATA || number == DC_TENSOR_UINT64_DATA ||
                          number == DC_TENSOR_STRING_DATA;
        /* The default location, 0, is inline. */
        if ((has_values || number == DC_TENSOR_DATA_LOCATION) && !dc_field_is_zero(field))
            return false;
    }
    return true;
}

decrest_status dc_snapshot_hash_file(dc_pool *pool, const char *path, dc_digest *digest,
                                     uint64_t *size, decrest_error *err)
{
    const dc_file *file;
    dc_digest file_digest;
    DC_CHECK_ALLOC(pool = dc_pool_new(pool));
    DC_TRY(dc_file_map(pool, path, &file, err));
    const dc_blob blob = {.path = path, .descriptor = file->descriptor, .size = file->bytes.size};
    DC_TRY(hash_blob(pool, &blob, &file_digest, err));
    dc_digest_add(digest, (dc_str){(const char *)&file_digest, sizeof file_digest});
    *size = blob.size;
    dc_pool_free(pool);
    return DECREST_OK;
}

/* False if the rank exceeds DC_MAX_RANK. */
static bool parse_dims(dc_str tensor, dc_type *type)
{
    for (dc_field field; dc_wire_find_next(&tensor, DC_TENSOR_DIMS, &field);) {
        uint64_t size = field.integer;
        for (bool has_size = !field.is_bytes;
             has_size || dc_wire_consume_varint(&field.payload, &size); has_size = false) {
            if (type->rank == DC_MAX_RANK)
                return false;
            type->dims[type->rank++] = (int64_t)size;
        }
    }
    return true;
}

/* `tensor` may be NULL. `message` is its TensorProto, in the graph field `field_index`. */
static decrest_status add_blob_tensor(dc_pool *pool, const dc_model *model, const dc_tensor *tensor,
                                      size_t field_index, dc_str message,
                                      dc_blob_tensor_list *tensors, decrest_error *err)
{
    uint64_t data_type = dc_wire_get_field(message, DC_TENSOR_DATA_TYPE).integer;
    dc_blob_tensor entry = {.info.type.element = dc_element_from_onnx(data_type),
                            .data_type = (int)data_type,
                            .field_index = (uint32_t)field_index,
                            .blob = find_blob(model, message)};
    if (!entry.blob || !tensor ||
        dc_tensor_proto_compute_bytes(message) != (double)entry.blob->size ||
        !parse_dims(message, &entry.info.type))
        return DECREST_OK;
    DC_CHECK_ALLOC(entry.info.name = dc_str_copy(pool, tensor->name));
    DC_CHECK_ALLOC(DC_PUSH(pool, *tensors, entry));
    return DECREST_OK;
}

/* DC_NONE unless `field` is a dense or sparse initializer. */
static uint32_t get_initializer_index(const dc_model *model, const dc_field *field)
{
    return field->number == DC_GRAPH_INPUT
               ? DC_NONE
               : dc_map_get(&model->tensor_ids, dc_field_get_defined_name(field));
}

decrest_status dc_snapshot_list_tensors(dc_pool *pool, const dc_model *model,
                                        dc_blob_tensor_list *tensors, decrest_error *err)
{
    uint32_t *definition_counts;
    *tensors = (dc_blob_tensor_list){0};
    if (!model->source->blob_table)
        return DECREST_OK;
    DC_CHECK_ALLOC(definition_counts = DC_NEW(pool, uint32_t, model->tensors.count));
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        uint32_t t = get_initializer_index(model, &model->graph_fields.items[i]);
        if (t != DC_NONE)
            definition_counts[t]++;
    }
    for (size_t i = 0; i < model->graph_fields.count; i++) {
        const dc_field *field = &model->graph_fields.items[i];
        uint32_t t = get_initializer_index(model, field);
        if (field->number == DC_GRAPH_INITIALIZER && t != DC_NONE && definition_counts[t] == 1)
            DC_TRY(add_blob_tensor(pool, model, &model->tensors.items[t], i, field->payload,
                                   tensors, err));
    }
    for (size_t n = 0; n < model->nodes.count; n++) {
        const dc_node *node = &model->nodes.items[n];
        if (!dc_node_has_op(node, "Constant") || node->domain.size)
            continue;
        dc_str value = dc_node_find_attribute(node, "value");
        DC_TRY(add_blob_tensor(pool, model, dc_node_get_output(model, node, 0), node->field_index,
                               dc_wire_get_field(value, DC_ATTRIBUTE_TENSOR).payload, tensors,
                               err));
    }
    return DECREST_OK;
}

typedef struct {
    const dc_model *model;

    uint64_t inlined_bytes;
} blob_inliner;

static decrest_status inline_tensor(void *context, dc_str tensor, dc_buffer *replacement,
                                    decrest_error *err)
{
    blob_inliner *inliner = context;
    const dc_blob *blob = find_blob(inliner->model, tensor);
    if (!blob)
        return DECREST_OK;
    inliner->inlined_bytes += blob->size;
    if (inliner->inlined_bytes <= MAX_INLINED_BYTES || !blob->location.size)
        return inline_blob(blob, false, tensor, replacement, err);
    dc_tensor_proto_put_external(replacement, tensor,
                                 (dc_external_range){.location = blob->location,
                                                     .offset = blob->offset,
                                                     .length = blob->size});
    return DECREST_OK;
}

decrest_status dc_snapshot_inline_blobs(dc_pool *pool, const dc_model *model,
                                        const dc_model **loaded_model, decrest_error *err)
{
    blob_inliner inliner = {.model = model};
    *loaded_model = model;
    if (!model->source->blob_table)
        return DECREST_OK;
    return dc_weights_rewrite(pool, model, inline_tensor, &inliner, loaded_model, err);
}
