/* Writing and reading the decrest.* metadata of a split model, one with barriers (inserted nodes
 * that pause the NPU). docs/formats.md lists the keys. */
#ifndef DC_SPLIT_METADATA_H
#define DC_SPLIT_METADATA_H

#include "split/validation.h"

#include <decrest/split.h>

/* *annotated_model receives `split_model` with metadata that records the options, `criteria` and
 * `result`. */
decrest_status dc_split_metadata_write(dc_pool *pool, const dc_model *split_model,
                                       const decrest_split_options *options,
                                       const dc_criteria *criteria,
                                       const decrest_split_result *result,
                                       const dc_model **annotated_model, decrest_error *err);

/* What the context models of one split or verification have in common. */
typedef struct {
    const decrest_target *target;
    const decrest_split_result *result;
    const dc_model *split_model; /* with its metadata; NULL if the model has no barriers */
    const char *source_digest;   /* of the model without barriers; see onnx/content_digest.h */
} dc_context_description;

/* *annotated_model receives `context_model` with the metadata of its variant. */
decrest_status dc_context_metadata_write(dc_pool *pool, const dc_model *context_model,
                                         const dc_context_description *description,
                                         bool has_barriers, const dc_model **annotated_model,
                                         decrest_error *err);

/* Returns DECREST_BAD_INPUT if the metadata lists more barriers than `barriers` has. */
decrest_status dc_split_metadata_check(dc_pool *pool, const dc_model *split_model,
                                       const dc_barriers *barriers, decrest_error *err);

/* Fills in the SoCs, dimensions and QNN options that `target` leaves empty. */
decrest_status dc_split_metadata_read_target(dc_pool *pool, const dc_model *split_model,
                                             decrest_target *target, decrest_error *err);

/* Reads the criteria that the split had to meet. If the keys are absent, only DRAM traffic is
 * limited. */
decrest_status dc_split_metadata_read_criteria(const dc_model *split_model, dc_criteria *criteria,
                                               decrest_error *err);

#endif
