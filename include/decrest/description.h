/* A model's inputs, outputs and metadata, as ONNX Runtime reports them after shape inference.
 * decrest_get_description() in runtime.h returns them. */
#ifndef DECREST_DESCRIPTION_H
#define DECREST_DESCRIPTION_H

#include <decrest/base.h>

typedef struct {
    int64_t size;     /* -1 if the dimension is dynamic */
    const char *name; /* its symbolic name, or "" */
} decrest_dimension;

/* An input or output. */
typedef struct {
    const char *name;
    const char *type; /* in ONNX's notation: "tensor(float)", "seq(map(int64,tensor(float)))" */

    /* Empty for a scalar, for an unknown rank, and for a type that is not a tensor. */
    const decrest_dimension *dimensions;
    size_t dimension_count;
    bool has_rank;
} decrest_value_info;

/* An entry of the model's metadata_props. */
typedef struct {
    const char *key, *value;
} decrest_metadata_prop;

typedef struct {
    /* In the order of the arrays of decrest_request with the same names. */
    const decrest_value_info *inputs, *outputs, *initializers;
    size_t input_count, output_count, initializer_count;

    /* A string that the model does not set is "". */
    const char *producer_name, *domain, *doc_string;
    const char *graph_name, *graph_doc_string;
    int64_t model_version; /* INT64_MAX if the model does not set it */
    const decrest_metadata_prop *metadata_props;
    size_t metadata_prop_count;
} decrest_description;

#endif
