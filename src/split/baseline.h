/* The baseline: the input model, compiled for the NPU without changes. Scan, split (which inserts
 * barriers, nodes that pause the NPU) and verify all start from it. */
#ifndef DC_SPLIT_BASELINE_H
#define DC_SPLIT_BASELINE_H

#include "htp/compile.h"
#include "onnx/type.h"
#include "split/parameter_sets.h"

typedef struct {
    dc_toolchain *toolchain;
    const decrest_observer *observer;
    const dc_model *model; /* with static shapes; node and tensor indices equal the input model's */
    const dc_type *types;  /* by tensor */

    /* Arrays by SoC. Barriers are selected for the first SoC, and validated on all. */
    size_t soc_count;
    dc_device *devices; /* device descriptions: the hardware parameters for the estimates */
    dc_compilation *compiled;
    dc_load_estimate *loads; /* the estimated current and latency */
} dc_baseline;

/* The size of a tensor on the NPU, which stores every type wider than 8 bits in 16 bits. */
static inline double dc_type_compute_npu_bytes(const dc_type *type)
{
    return (double)dc_type_count_elements(type) * (dc_element_get_size(type->element) == 1 ? 1 : 2);
}

/* Binds the dynamic dimensions, opens the toolchain, loads the device descriptions and infers the
 * types. It does not compile, so an invalid option fails early. `target` must outlive
 * `baseline`. */
decrest_status dc_baseline_open(dc_pool *pool, const dc_model *model, const decrest_target *target,
                                dc_baseline *baseline, decrest_error *err);

/* Fills in `compiled` and `loads`. Returns DECREST_REFUSED if the compiler fails for any SoC. */
decrest_status dc_baseline_compile(dc_pool *pool, dc_baseline *baseline, decrest_error *err);

#endif
