/* A fixed model for the fuzz targets whose input refers to a model's nodes. */
#ifndef TESTS_FUZZ_CHAIN_H
#define TESTS_FUZZ_CHAIN_H

#include "onnx/editor.h"
#include "onnx/signature.h"

enum { CHAIN_NODE_COUNT = 4 };

/* A chain of Einsum nodes, which decrest treats as matrix products, from the input t0[n,4]. Node i
 * produces tensor i + 1. */
static inline decrest_status build_chain_model(dc_pool *pool, const dc_model **chain,
                                               decrest_error *err)
{
    static const char empty_model[] =
        "\x08\x08\x3a\x00\x42\x02\x10\x11"; /* IR 8, a graph, opset 17 */
    static const dc_file file = {
        .path = "chain.onnx", .bytes = {empty_model, sizeof empty_model - 1}, .descriptor = -1};
    DC_TRY(dc_model_read(pool, &file, chain, err));
    dc_model_editor editor = dc_editor_create(pool, *chain);
    dc_str output_name = dc_str_from_cstr("t0");
    dc_buffer input = dc_value_info_encode(
        pool, output_name, &(dc_type){.element = DC_FLOAT32, .rank = 2, .dims = {-1, 4}});
    dc_editor_add_field(&editor, &editor.graph_fields, DC_GRAPH_INPUT, &input);
    for (int i = 1; i <= CHAIN_NODE_COUNT; i++)
        output_name =
            dc_editor_add_node(&editor, (dc_node_spec){.op = "Einsum",
                                                       .name = dc_editor_format(&editor, "t%d", i),
                                                       .inputs = {output_name}});
    dc_editor_add_output(&editor, output_name);
    return dc_editor_build_model(&editor, chain, err);
}

#endif
