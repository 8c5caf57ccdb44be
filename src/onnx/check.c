#include "onnx/check.h"

#include "onnx/schema.h"

#include <inttypes.h>

static decrest_status fail_not_onnx(const dc_file *file, decrest_error *err)
{
    static const struct {
        size_t offset;
        const char *magic, *diagnosis;
    } formats[] = {
        {0, "version https://git-lfs", "a Git LFS pointer; fetch the model with git lfs pull"},
        {0, "PK\3\4", "a ZIP file, such as a PyTorch checkpoint; export or unpack an .onnx file"},
        {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
        {4, "ORTM", "a model in ORT format; use the .onnx file that it was converted from"},
    };
    const char *diagnosis = file->bytes.size
                                ? "not an ONNX model; check the path, or export it again"
                                : "an empty file; export or download the model again";
    for (size_t i = 0; i < DC_ARRAY_SIZE(formats); i++)
        if (file->bytes.size > formats[i].offset &&
            dc_str_has_prefix(dc_str_skip(file->bytes, formats[i].offset), formats[i].magic))
            diagnosis = formats[i].diagnosis;
    return dc_fail(err, DECREST_BAD_INPUT, "%s: this is %s", file->path, diagnosis);
}

static decrest_status fail_corrupt(const dc_file *file, dc_str bad_bytes, decrest_error *err)
{
    return dc_fail(
        err, DECREST_BAD_INPUT,
        "%s: byte %td of %zu: the model is truncated or corrupt; export or download it again",
        file->path, bad_bytes.data - file->bytes.data, file->bytes.size);
}

typedef struct {
    const dc_file *file;
    size_t graph_field_count;
    decrest_error *err;
} wire_checker;

/* Protobuf merges repeated occurrences of a singular message, and truncates or skips an enum value
 * that is out of range. A tensor encoded like that could be external for a runtime but inline for
 * decrest. *seen_mask has a bit for each singular field of the message so far. */
static bool is_ambiguous(dc_message_type type, const dc_field *field, uint32_t *seen_mask)
{
    if (type == DC_MESSAGE_TENSOR && field->number == DC_TENSOR_DATA_LOCATION)
        return !field->is_integer || field->integer > 1;
    if (!dc_schema_is_singular(type, field->number))
        return false;
    bool is_repeated = *seen_mask >> field->number & 1;
    *seen_mask |= 1u << field->number;
    return is_repeated;
}

static decrest_status check_message(wire_checker *checker, dc_str message, dc_message_type type,
                                    int graph_depth)
{
    const dc_file *file = checker->file;
    decrest_error *err = checker->err;
    if (graph_depth > DC_MAX_SUBGRAPH_DEPTH + 1)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: byte %td: subgraphs nest over %d deep; flatten the control flow",
                       file->path, message.data - file->bytes.data, DC_MAX_SUBGRAPH_DEPTH);
    bool is_counted =
        type == DC_MESSAGE_MODEL || type == DC_MESSAGE_FUNCTION || type == DC_MESSAGE_GRAPH;
    uint32_t seen_mask = 0;
    for (dc_field field; dc_wire_next_field(&message, &field);) {
        checker->graph_field_count += is_counted;
        if (checker->graph_field_count > DC_MAX_GRAPH_FIELDS)
            return dc_fail(err, DECREST_BAD_INPUT,
                           "%s: over %d nodes, initializers and value infos; divide the model into "
                           "smaller ones",
                           file->path, DC_MAX_GRAPH_FIELDS);
        dc_message_type field_type = dc_schema_get_field_type(type, field.number);
        if (is_ambiguous(type, &field, &seen_mask) ||
            (field_type != DC_MESSAGE_OTHER && !field.is_bytes))
            return fail_corrupt(file, field.raw, err);
        if (field_type != DC_MESSAGE_OTHER)
            DC_TRY(check_message(checker, field.payload, field_type,
                                 graph_depth + (field_type == DC_MESSAGE_GRAPH)));
    }
    return message.size ? fail_corrupt(file, message, err) : DECREST_OK;
}

static decrest_status check_opset(const dc_file *file, decrest_error *err)
{
    dc_str remaining = file->bytes;
    for (dc_field opset; dc_wire_find_next(&remaining, DC_MODEL_OPSET, &opset);) {
        dc_str domain = dc_wire_get_field(opset.payload, DC_OPSET_DOMAIN).payload;
        uint64_t version = dc_wire_get_field(opset.payload, DC_OPSET_VERSION).integer;
        if (domain.size && !dc_str_equal_cstr(domain, "ai.onnx"))
            continue;
        if (version >= DC_MIN_OPSET)
            return DECREST_OK;
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: opset %" PRIu64 " is too old; export with opset %d or later, or use "
                       "onnx.version_converter",
                       file->path, version, DC_MIN_OPSET);
    }
    return dc_fail(err, DECREST_BAD_INPUT,
                   "%s: the model imports no opset for the default domain, so it is truncated or "
                   "not a neural network; export or download it again",
                   file->path);
}

decrest_status dc_model_check_size(const dc_file *file, decrest_error *err)
{
    if (file->bytes.size > DC_MAX_MODEL_BYTES)
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: the file is over 2 GB, which protobuf cannot load; use an .onnx file "
                       "that was saved with external data",
                       file->path);
    return DECREST_OK;
}

decrest_status dc_model_check_encoding(const dc_file *file, decrest_error *err)
{
    DC_TRY(dc_model_check_size(file, err));
    dc_field version = dc_wire_get_field(file->bytes, DC_MODEL_IR_VERSION);
    if (!version.integer || version.integer > 255)
        return fail_not_onnx(file, err);
    DC_TRY(
        check_message(&(wire_checker){.file = file, .err = err}, file->bytes, DC_MESSAGE_MODEL, 0));
    if (!dc_wire_get_field(file->bytes, DC_MODEL_GRAPH).is_bytes)
        return fail_not_onnx(file, err);
    return DECREST_OK;
}

decrest_status dc_model_check(const dc_file *file, decrest_error *err)
{
    DC_TRY(dc_model_check_encoding(file, err));
    return check_opset(file, err);
}
