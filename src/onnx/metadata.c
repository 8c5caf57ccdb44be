#include "onnx/metadata.h"

#include "base/number.h"

#define PREFIX "decrest."

/* Whether `field` is a metadata entry whose key has `prefix`. If so, *key is the text after it. */
static bool is_entry(const dc_field *field, const char *prefix, dc_str *key)
{
    if (field->number != DC_MODEL_METADATA)
        return false;
    *key = dc_wire_get_field(field->payload, DC_ENTRY_KEY).payload;
    return dc_str_consume_prefix(key, prefix);
}

static dc_str find_value(const dc_model *model, const char *prefix, const char *key)
{
    for (size_t i = 0; i < model->fields.count; i++) {
        dc_str entry_key;
        if (is_entry(&model->fields.items[i], prefix, &entry_key) &&
            dc_str_equal_cstr(entry_key, key))
            return dc_wire_get_field(model->fields.items[i].payload, DC_ENTRY_VALUE).payload;
    }
    return (dc_str){0};
}

dc_str dc_metadata_get(const dc_model *model, const char *key)
{
    return find_value(model, PREFIX, key);
}

dc_str dc_metadata_get_property(const dc_model *model, const char *full_key)
{
    return find_value(model, "", full_key);
}

decrest_status dc_metadata_check_format(const dc_model *model, decrest_error *err)
{
    dc_str text = dc_metadata_get(model, "format"), remaining = text;
    uint64_t format;
    if (text.size &&
        !(dc_consume_uint(&remaining, &format) && !remaining.size && format <= DC_METADATA_FORMAT))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the model's metadata has format %.*s, but this release reads formats "
                       "up to %d; upgrade decrest",
                       model->path, DC_STR_ARG(text), DC_METADATA_FORMAT);
    return DECREST_OK;
}

void dc_metadata_add(dc_model_editor *editor, const char *key, dc_str value)
{
    dc_buffer entry = {.pool = editor->pool};
    dc_wire_put_bytes(&entry, DC_ENTRY_KEY, dc_editor_format(editor, PREFIX "%s", key));
    dc_wire_put_bytes(&entry, DC_ENTRY_VALUE, value);
    dc_editor_add_field(editor, &editor->fields, DC_MODEL_METADATA, &entry);
}

void dc_metadata_clear(dc_model_editor *editor)
{
    for (size_t i = 0; i < editor->fields.count; i++) {
        dc_str key;
        if (is_entry(&editor->fields.items[i], PREFIX, &key))
            editor->fields.items[i] = (dc_field){0};
    }
}
