#include "onnx/weights.h"

#include "base/number.h"
#include "base/system.h"
#include "onnx/editor.h"

#include <inttypes.h>
#include <math.h>

/* A traversal of every TensorProto in a model. To replace a tensor, `visit` writes its new encoding
 * to `replacement`. */
typedef struct tensor_visitor {
    decrest_status (*visit)(const struct tensor_visitor *visitor, dc_str tensor,
                            dc_buffer *replacement);
    dc_pool *pool;
    const dc_model *model;
    decrest_error *err;

    /* For register_tensor. */
    dc_model_source *source;
    dc_map *file_index_by_path;

    /* For externalize_tensor. model_path is NULL if no path leads to the mapped model. */
    const char *model_path, *root;

    /* For relocate_tensor. */
    const char *location;
    const uint64_t *offsets;

    /* For call_rewriter. */
    dc_tensor_rewriter *rewriter;
    void *context;
} tensor_visitor;

static bool is_replaced(const dc_buffer *replacement)
{
    return replacement->bytes.count || replacement->has_failed;
}

static decrest_status visit_message(const tensor_visitor *visitor, dc_str message,
                                    dc_message_type type, dc_buffer *replacement)
{
    if (type == DC_MESSAGE_TENSOR)
        return visitor->visit(visitor, message, replacement);
    const char *uncopied_start = message.data;
    for (dc_field field; type != DC_MESSAGE_OTHER && dc_wire_next_field(&message, &field);) {
        dc_buffer child = {.pool = visitor->pool};
        DC_TRY(visit_message(visitor, field.payload, dc_schema_get_field_type(type, field.number),
                             &child));
        if (is_replaced(&child)) {
            dc_buffer_append(replacement, dc_str_from_range(uncopied_start, field.raw.data));
            dc_wire_put_message(replacement, field.number, &child);
            uncopied_start = message.data;
        }
    }
    if (is_replaced(replacement))
        dc_buffer_append(replacement, dc_str_from_range(uncopied_start, message.data));
    return DECREST_OK;
}

/* `edited_fields` is the editor's copy of `fields`. */
static decrest_status visit_fields(const tensor_visitor *visitor, const dc_field_list *fields,
                                   dc_message_type type, dc_model_editor *editor,
                                   dc_field_list *edited_fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        dc_message_type field_type = dc_schema_get_field_type(type, fields->items[i].number);
        dc_buffer replacement = {.pool = visitor->pool};
        if (field_type != DC_MESSAGE_GRAPH)
            DC_TRY(visit_message(visitor, fields->items[i].payload, field_type, &replacement));
        if (is_replaced(&replacement))
            dc_editor_replace_field(editor, edited_fields, i, &replacement);
    }
    return DECREST_OK;
}

/* `editor` may be zeroed if the visitor replaces no tensor. */
static decrest_status visit_model(const tensor_visitor *visitor, dc_model_editor *editor)
{
    const dc_model *model = visitor->model;
    DC_TRY(visit_fields(visitor, &model->fields, DC_MESSAGE_MODEL, editor, &editor->fields));
    return visit_fields(visitor, &model->graph_fields, DC_MESSAGE_GRAPH, editor,
                        &editor->graph_fields);
}

static decrest_status rewrite_tensors(const tensor_visitor *visitor,
                                      const dc_model **rewritten_model)
{
    dc_model_editor editor = dc_editor_create(visitor->pool, visitor->model);
    DC_TRY(visit_model(visitor, &editor));
    return dc_editor_build_model(&editor, rewritten_model, visitor->err);
}

static decrest_status call_rewriter(const tensor_visitor *visitor, dc_str tensor,
                                    dc_buffer *replacement)
{
    return visitor->rewriter(visitor->context, tensor, replacement, visitor->err);
}

decrest_status dc_weights_rewrite(dc_pool *pool, const dc_model *model,
                                  dc_tensor_rewriter *rewriter, void *context,
                                  const dc_model **rewritten_model, decrest_error *err)
{
    tensor_visitor visitor = {.visit = call_rewriter,
                              .pool = pool,
                              .model = model,
                              .err = err,
                              .rewriter = rewriter,
                              .context = context};
    return rewrite_tensors(&visitor, rewritten_model);
}

static bool is_external(dc_str tensor)
{
    return dc_wire_get_field(tensor, DC_TENSOR_DATA_LOCATION).integer == 1;
}

static dc_str get_tensor_name(dc_str tensor)
{
    return dc_wire_get_field(tensor, DC_TENSOR_NAME).payload;
}

/* Returns true and leaves *value unchanged if `key` is absent. */
static bool parse_optional_entry(dc_str tensor, const char *key, uint64_t *value)
{
    dc_str text;
    return !dc_string_entry_find(tensor, DC_TENSOR_EXTERNAL_DATA, key, &text) ||
           (dc_consume_uint(&text, value) && text.size == 0);
}

bool dc_tensor_proto_get_external_range(dc_str tensor, dc_external_range *range)
{
    *range = (dc_external_range){0};
    return is_external(tensor) &&
           dc_string_entry_find(tensor, DC_TENSOR_EXTERNAL_DATA, "location", &range->location) &&
           range->location.size && parse_optional_entry(tensor, "offset", &range->offset) &&
           parse_optional_entry(tensor, "length", &range->length);
}

static decrest_status parse_range(const tensor_visitor *visitor, dc_str tensor,
                                  dc_external_range *range)
{
    if (dc_tensor_proto_get_external_range(tensor, range))
        return DECREST_OK;
    return dc_fail(visitor->err, DECREST_BAD_INPUT,
                   "%s: external tensor \"%.*s\" has no valid location, offset or length; save the "
                   "model again",
                   visitor->model->path, DC_STR_ARG(get_tensor_name(tensor)));
}

/* `tensor` is external. *file is NULL if the model has been externalized. */
static decrest_status find_data_file(const tensor_visitor *visitor, dc_str tensor,
                                     dc_external_range *range, const dc_data_file **file)
{
    const dc_model_source *source = visitor->model->source;
    DC_TRY(parse_range(visitor, tensor, range));
    uint32_t index = dc_map_get(&source->data_file_ids, range->location);
    *file = index == DC_NONE ? NULL : &source->data_files.items[index];
    return DECREST_OK;
}

void dc_tensor_proto_put_without_data(dc_buffer *out, dc_str tensor)
{
    for (dc_field field; dc_wire_next_field(&tensor, &field);)
        if (!dc_tensor_field_is_data(field.number) && field.number != DC_TENSOR_EXTERNAL_DATA &&
            field.number != DC_TENSOR_DATA_LOCATION)
            dc_buffer_append(out, field.raw);
}

void dc_tensor_proto_put_external(dc_buffer *out, dc_str tensor, dc_external_range range)
{
    dc_tensor_proto_put_without_data(out, tensor);
    const char *offset = dc_format(out->pool, "%" PRIu64, range.offset);
    const char *length = dc_format(out->pool, "%" PRIu64, range.length);
    if (!offset || !length) {
        out->has_failed = true;
        return;
    }
    dc_string_entry_put(out, DC_TENSOR_EXTERNAL_DATA, "location", range.location);
    dc_string_entry_put(out, DC_TENSOR_EXTERNAL_DATA, "offset", dc_str_from_cstr(offset));
    if (range.length)
        dc_string_entry_put(out, DC_TENSOR_EXTERNAL_DATA, "length", dc_str_from_cstr(length));
    dc_wire_put_integer(out, DC_TENSOR_DATA_LOCATION, 1);
}

static bool is_in_directory(const char *path, const char *directory)
{
    dc_str suffix = dc_str_from_cstr(path);
    return dc_str_consume_prefix(&suffix, directory) &&
           (!directory[dc_system_get_root_length(directory)] || dc_str_has_prefix(suffix, "/"));
}

static decrest_status check_in_model_directory(const tensor_visitor *visitor, dc_str location,
                                               const char *resolved_path)
{
    decrest_error *err = visitor->err;
    dc_pool *pool = visitor->pool;
    const char *model_path = visitor->model->path, *link_target = NULL;
    const char *directory, *target_directory;
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, model_path));
    DC_TRY(dc_path_resolve(pool, directory, &directory, err));
    /* The path of an in-memory model is only a name. */
    if (dc_path_exists(model_path))
        DC_TRY(dc_path_resolve(pool, model_path, &link_target, err));
    DC_CHECK_ALLOC(target_directory =
                       link_target ? dc_path_get_dirname(pool, link_target) : directory);
    if (!is_in_directory(resolved_path, directory) &&
        !is_in_directory(resolved_path, target_directory))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: external data location \"%.*s\" resolves to %s, outside the model's "
                       "directory; move the file into that directory",
                       model_path, DC_STR_ARG(location), resolved_path);
    return DECREST_OK;
}

static decrest_status add_data_file(const tensor_visitor *visitor, dc_str location)
{
    decrest_error *err = visitor->err;
    dc_pool *pool = visitor->pool;
    const char *model_path = visitor->model->path, *directory, *path;
    DC_CHECK_ALLOC(directory = dc_path_get_dirname(pool, model_path));
    DC_CHECK_ALLOC(path = dc_str_copy(pool, location));
    if (dc_system_get_root_length(path))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: external data has the absolute path %s, which may be outside the "
                       "model's directory; save the model with a relative location",
                       model_path, path);
    DC_CHECK_ALLOC(path = dc_format(pool, "%s/%s", directory, path));
    dc_file_info info;
    if (!dc_system_stat(path, &info) || !info.is_regular)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: external data file %s is missing; copy it together with the model",
                       model_path, path);
    DC_TRY(dc_path_resolve(pool, path, &path, err));
    DC_TRY(check_in_model_directory(visitor, location, path));

    /* Locations that resolve to the same file share an entry, so it is hashed and copied once. */
    dc_model_source *source = visitor->source;
    uint32_t index = dc_map_get(visitor->file_index_by_path, dc_str_from_cstr(path));
    if (index == DC_NONE) {
        index = (uint32_t)source->data_files.count;
        DC_CHECK_ALLOC(dc_map_put(visitor->file_index_by_path, dc_str_from_cstr(path), index));
        DC_CHECK_ALLOC(DC_PUSH(pool, source->data_files, (dc_data_file){path, info.size}));
    }
    DC_CHECK_ALLOC(dc_map_put(&source->data_file_ids, location, index));
    return DECREST_OK;
}

/* 0 for strings and unknown types. */
static double get_element_bytes(uint64_t data_type)
{
    /* From COMPLEX64 on: COMPLEX128, BFLOAT16, four 8-bit floats, UINT4, INT4, FLOAT4E2M1,
     * FLOAT8E8M0, UINT2 and INT2. */
    enum { COMPLEX64 = 14 };
    static const uint8_t bit_counts[] = {64, 128, 16, 8, 8, 8, 8, 4, 4, 4, 8, 2, 2};
    if (data_type >= COMPLEX64 && data_type - COMPLEX64 < DC_ARRAY_SIZE(bit_counts))
        return bit_counts[data_type - COMPLEX64] / 8.0;
    return (double)dc_element_get_size(dc_element_from_onnx(data_type));
}

double dc_tensor_proto_compute_bytes(dc_str tensor)
{
    double bytes = get_element_bytes(dc_wire_get_field(tensor, DC_TENSOR_DATA_TYPE).integer);
    for (dc_field dims; dc_wire_find_next(&tensor, DC_TENSOR_DIMS, &dims);) {
        if (!dims.is_bytes)
            bytes = fmin(bytes * (double)dims.integer, 0x1p64);
        for (uint64_t packed_dim; dc_wire_consume_varint(&dims.payload, &packed_dim);)
            bytes = fmin(bytes * (double)packed_dim, 0x1p64);
    }
    return ceil(bytes);
}

double dc_message_count_external_bytes(dc_str message, dc_message_type type)
{
    if (type == DC_MESSAGE_TENSOR)
        return is_external(message) ? dc_tensor_proto_compute_bytes(message) : 0;
    double bytes = 0;
    for (dc_field field; type != DC_MESSAGE_OTHER && dc_wire_next_field(&message, &field);)
        bytes += dc_message_count_external_bytes(field.payload,
                                                 dc_schema_get_field_type(type, field.number));
    return bytes;
}

static decrest_status register_tensor(const tensor_visitor *visitor, dc_str tensor,
                                      dc_buffer *replacement)
{
    (void)replacement;
    if (!is_external(tensor))
        return DECREST_OK;
    const dc_model_source *source = visitor->source;
    dc_external_range range;
    DC_TRY(parse_range(visitor, tensor, &range));
    if (dc_map_get(&source->data_file_ids, range.location) == DC_NONE)
        DC_TRY(add_data_file(visitor, range.location));
    const dc_data_file *file =
        &source->data_files.items[dc_map_get(&source->data_file_ids, range.location)];
    double length = range.length ? (double)range.length : dc_tensor_proto_compute_bytes(tensor);
    if ((double)range.offset + length > (double)file->size)
        return dc_fail(
            visitor->err, DECREST_BAD_INPUT,
            "%s: the file ends at byte %" PRIu64 ", but tensor \"%.*s\" ends at byte "
            "%.0f; the file is truncated or belongs to another model, so save both again",
            file->path, file->size, DC_STR_ARG(get_tensor_name(tensor)),
            (double)range.offset + length);
    return DECREST_OK;
}

decrest_status dc_weights_find_data_files(dc_pool *pool, const dc_model *model,
                                          dc_model_source *source, decrest_error *err)
{
    dc_map file_index_by_path = {.pool = pool};
    tensor_visitor visitor = {.visit = register_tensor,
                              .pool = pool,
                              .model = model,
                              .err = err,
                              .source = source,
                              .file_index_by_path = &file_index_by_path};
    source->data_file_ids.pool = pool;
    return visit_model(&visitor, &(dc_model_editor){0});
}

dc_str dc_tensor_proto_find_large_data(dc_str tensor)
{
    dc_str data = {0};
    int field_count = 0;
    for (dc_field field; dc_wire_next_field(&tensor, &field);) {
        if (dc_tensor_field_is_data(field.number)) {
            data = field.payload;
            field_count++;
        }
    }
    return field_count == 1 && data.size >= DC_MIN_LARGE_TENSOR_BYTES ? data : (dc_str){0};
}

static decrest_status externalize_tensor(const tensor_visitor *visitor, dc_str tensor,
                                         dc_buffer *replacement)
{
    const dc_file *model_file = visitor->model->source->file;
    const char *path = visitor->model_path;
    dc_external_range range = {0};
    if (is_external(tensor)) {
        const dc_data_file *file;
        DC_TRY(find_data_file(visitor, tensor, &range, &file));
        if (!file)
            return DECREST_OK;
        path = file->path;
        if (!is_in_directory(path, visitor->root))
            return dc_fail(visitor->err, DECREST_BAD_INPUT,
                           "%s: external data file %s is not on drive %s with the others; move "
                           "them all into the model's directory",
                           visitor->model->path, path, visitor->root);
    } else {
        dc_str data = dc_tensor_proto_find_large_data(tensor);
        if (!path || !is_in_directory(path, visitor->root) || !data.size ||
            !dc_file_contains(model_file, data))
            return DECREST_OK;
        range.offset = model_file->offset + (uint64_t)(data.data - model_file->bytes.data);
        range.length = data.size;
    }
    range.location = dc_str_from_cstr(path + strlen(visitor->root));
    dc_tensor_proto_put_external(replacement, tensor, range);
    return DECREST_OK;
}

decrest_status dc_weights_get_root_directory(dc_pool *pool, const dc_model *model,
                                             const char **root, decrest_error *err)
{
    const dc_model_source *source = model->source;
    const char *path = source->data_files.count ? source->data_files.items[0].path : NULL;
    if (!path)
        DC_TRY(dc_file_get_current_path(pool, source->file, &path, err));
    DC_CHECK_ALLOC(*root = path ? dc_str_copy(pool, (dc_str){path, dc_system_get_root_length(path)})
                                : "/");
    return DECREST_OK;
}

decrest_status dc_weights_externalize(dc_pool *pool, const dc_model *model,
                                      const dc_model **externalized, decrest_error *err)
{
    tensor_visitor visitor = {
        .visit = externalize_tensor, .pool = pool, .model = model, .err = err};
    DC_TRY(dc_file_get_current_path(pool, model->source->file, &visitor.model_path, err));
    DC_TRY(dc_weights_get_root_directory(pool, model, &visitor.root, err));
    return rewrite_tensors(&visitor, externalized);
}

static decrest_status relocate_tensor(const tensor_visitor *visitor, dc_str tensor,
                                      dc_buffer *replacement)
{
    if (!is_external(tensor))
        return DECREST_OK;
    dc_external_range range;
    const dc_data_file *file;
    DC_TRY(find_data_file(visitor, tensor, &range, &file));
    if (!file)
        return dc_fail(visitor->err, DECREST_BAD_ARGUMENT,
                       "%s: an externalized model cannot be saved; save its base model",
                       visitor->model->path);
    range.offset += visitor->offsets[file - visitor->model->source->data_files.items];
    range.location = dc_str_from_cstr(visitor->location);
    dc_tensor_proto_put_external(replacement, tensor, range);
    return DECREST_OK;
}

decrest_status dc_weights_relocate(dc_pool *pool, const dc_model *model, const char *location,
                                   const uint64_t *offsets, const dc_model **relocated,
                                   decrest_error *err)
{
    tensor_visitor visitor = {.visit = relocate_tensor,
                              .pool = pool,
                              .model = model,
                              .err = err,
                              .location = location,
                              .offsets = offsets};
    return rewrite_tensors(&visitor, relocated);
}

/* Without a length or a supported element type, the data extends to the end of the file. */
static dc_str get_external_data(dc_str file, dc_str tensor, dc_external_range range)
{
    dc_str tail = dc_str_skip(file, range.offset < file.size ? range.offset : file.size);
    double size = fmax((double)range.length, dc_tensor_proto_compute_bytes(tensor));
    bool has_size = range.length ||
                    dc_element_from_onnx(dc_wire_get_field(tensor, DC_TENSOR_DATA_TYPE).integer);
    return has_size && size < (double)tail.size ? (dc_str){tail.data, (size_t)size} : tail;
}

static decrest_status hash_tensor(const tensor_visitor *visitor, dc_str tensor,
                                  dc_buffer *replacement)
{
    decrest_error *err = visitor->err;
    if (!is_external(tensor))
        return DECREST_OK;
    dc_external_range range;
    const dc_data_file *data_file;
    DC_TRY(find_data_file(visitor, tensor, &range, &data_file));
    if (!data_file)
        return DECREST_OK;

    dc_pool *scratch_pool;
    const dc_file *file;
    dc_digest digest = {0};
    DC_CHECK_ALLOC(scratch_pool = dc_pool_new(visitor->pool));
    DC_TRY(dc_file_map(scratch_pool, data_file->path, &file, err));
    dc_digest_add(&digest, get_external_data(file->bytes, tensor, range));
    dc_pool_free(scratch_pool);
    range.location = (dc_str){(char *)&digest, sizeof digest};
    range.offset = 0;
    dc_tensor_proto_put_external(replacement, tensor, range);
    return DECREST_OK;
}

decrest_status dc_weights_replace_with_digests(dc_pool *pool, const dc_model *model,
                                               const dc_model **hashable, decrest_error *err)
{
    tensor_visitor visitor = {.visit = hash_tensor, .pool = pool, .model = model, .err = err};
    return rewrite_tensors(&visitor, hashable);
}
