/* The division of a model into stages: ranges of its nodes that run in sequence, and can run on
 * different compute units. A boundary tensor passes from one stage to a later one. */
#ifndef DC_MODEL_PARTITION_H
#define DC_MODEL_PARTITION_H

#include "model/model_info.h"
#include "onnx/stages.h"

/* Immutable once created. */
typedef struct {
    dc_stages stages;
    const dc_type *types; /* by tensor index; NULL if there is one stage */
    const char *first_nodes[DC_MAX_STAGES], *last_nodes[DC_MAX_STAGES]; /* names, by stage */
} dc_partition;

/* The result has one stage if `should_cut` is false or the model cannot be cut, as a precompiled
 * one cannot. The only error is DECREST_NO_MEMORY. */
decrest_status dc_partition_create(dc_pool *pool, const dc_model_info *info, bool should_cut,
                                   dc_partition *partition, decrest_error *err);

typedef struct {
    uint32_t first_stage, end_stage; /* the stages [first_stage, end_stage) */
    bool has_barriers;               /* extract from info->split_model */
    const dc_context_model *context; /* if not NULL, it is the subgraph, and must have no error */
    const dc_exact_shape *shape;     /* binds the dynamic dimensions; may be NULL */
    bool outputs_boundaries;         /* the boundary tensors inside the range are outputs too */
} dc_subgraph_spec;

/* *subgraph is for dc_runner_options.subgraph. `pool` may be freed once the runner is open. */
decrest_status dc_partition_extract_subgraph(dc_pool *pool, const dc_model_info *info,
                                             const dc_partition *partition,
                                             const dc_subgraph_spec *spec,
                                             const dc_model **subgraph, decrest_error *err);

#endif
