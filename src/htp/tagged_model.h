/* The NPU compiler's input model, in which each node's name ends with a tag: its index between two
 * delimiters, as in "/stem/Conv@12@". The delimiter occurs nowhere else in the name.
 *
 * The compiler appends suffixes to node names, so the tag is what maps a compiled op to its node.
 * Nodes that ONNX Runtime inserts, such as layout changes, have no tag. */
#ifndef DC_HTP_TAGGED_MODEL_H
#define DC_HTP_TAGGED_MODEL_H

#include "onnx/model.h"

/* Parses the first tag in `name`. Returns false if there is none. */
bool dc_parse_node_tag(dc_str name, char delimiter, uint64_t *node_index);

/* Selects a delimiter with which no tensor name parses as a tag, because the compiler names some
 * ops after tensors. */
decrest_status dc_select_tag_delimiter(const dc_model *model, char *delimiter, decrest_error *err);

/* The result's weights are external references (see dc_weights_externalize). The nodes of a local
 * function are tagged with the index of the calling node. */
decrest_status dc_tagged_model_create(dc_pool *pool, const dc_model *model,
                                      const dc_model **tagged_model, decrest_error *err);

#endif
