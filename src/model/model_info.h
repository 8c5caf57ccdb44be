/* What is derived once from a model and the options of decrest_open. It is immutable after
 * dc_model_info_open and dc_model_info_set_graph_io, so any thread may read it.
 *
 * A split model has barriers: nodes that pause the NPU to lower its peak current. An exact shape is
 * an assignment of sizes to all dynamic dimensions, for which the NPU can compile the model. */
#ifndef DC_MODEL_MODEL_INFO_H
#define DC_MODEL_MODEL_INFO_H

#include "onnx/declaration.h"
#include "onnx/samples.h"
#include "ort/runner.h"

#include <decrest/runtime.h>

enum { DC_MAX_EXACT_SHAPES = 16 };

typedef struct {
    decrest_strings dims;       /* "NAME=N"; empty for a static model */
    const dc_type *input_types; /* by input index */
} dc_exact_shape;

/* An input or output of the graph. */
typedef struct {
    dc_tensor_info info;        /* its type is zeroed unless it is a numeric tensor of known rank */
    dc_declaration declaration; /* for an output, refined by ONNX Runtime's shape inference */
    uint32_t tensor_index;
    bool is_alias; /* an output that is also an input, or an earlier output */
} dc_graph_io;

typedef struct {
    const dc_model *model;        /* without barriers; tensor tables use its tensor indices */
    const dc_model *split_model;  /* with barriers; NULL if the source has none */
    const dc_model *opened_model; /* as in its file; its metadata has the peaks and QNN options */

    /* NULL unless the opened model is precompiled. `model` is then its source if has_source, and
     * otherwise the context model itself, which the CPU cannot run. split_model is NULL. */
    const dc_context_model *contexts[2]; /* by has_barriers; either may be NULL */
    bool has_source;
    bool has_context_shape; /* the contexts accept only exact_shapes[0] */

    dc_tensor_info_list inputs; /* the required inputs, as declared */
    bool is_static, is_quantized, is_half;
    const bool *is_random_node; /* by node index; see onnx/random_ops.h */
    const bool *is_zero_tensor; /* by tensor index; see onnx/zero_tensors.h */

    /* One for a static model; otherwise each combination of the sizes in options.dims. */
    dc_exact_shape exact_shapes[DC_MAX_EXACT_SHAPES];
    size_t exact_shape_count;

    dc_samples samples;       /* the files in options.inputs */
    size_t file_sample_count; /* the number of samples in those files; 0 without files */

    /* Set by dc_model_info_set_graph_io: inputs.count inputs, the outputs, and then the
     * initializers that a request may override. */
    const dc_graph_io *graph_io;
    size_t output_count, overridable_count;
} dc_model_info;

/* The context model that was opened, or NULL if the model is not precompiled. */
static inline const dc_context_model *dc_model_info_get_context(const dc_model_info *info)
{
    return info->contexts[info->contexts[true] != NULL];
}

/* Reads the model, and options->fallback_path, dims and inputs. `pool` owns the contents of *info.
 */
decrest_status dc_model_info_open(dc_pool *pool, const decrest_source *source,
                                  const decrest_runtime_options *options, dc_model_info *info,
                                  decrest_error *err);

/* `cpu_runner` runs the full model on the CPU. It may be freed afterwards. */
decrest_status dc_model_info_set_graph_io(dc_pool *pool, dc_model_info *info,
                                          const dc_runner *cpu_runner, decrest_error *err);

#endif
