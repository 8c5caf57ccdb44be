/* The governor's prior knowledge: the power of each kind of compute unit, and the peak current of
 * each execution configuration (see planner/planner.h). A performance level is an index into
 * dc_performance_modes: the NPU's clock setting, 0 being the fastest. */
#ifndef DC_GOVERNOR_UNIT_SPECS_H
#define DC_GOVERNOR_UNIT_SPECS_H

#include "device/device.h"
#include "device/performance_modes.h"
#include "onnx/model.h"

#include <decrest/conditions.h>

/* Only an NPU has performance levels; other kinds get the factors of level 0. */
static inline const dc_performance_mode *dc_get_performance_mode(decrest_unit_kind kind,
                                                                 uint32_t performance_level)
{
    return &dc_performance_modes[kind == DECREST_NPU ? performance_level : 0];
}

/* The power of a busy unit, until a sensor provides an estimate. */
extern const double dc_assumed_power_w[DECREST_UNIT_KINDS];

typedef struct {
    uint32_t unit_index; /* as in dc_exec_config */
    decrest_unit_kind kind;
    bool has_barriers;
    double peak_a; /* at performance level 0 */
    decrest_origin peak_origin;
    double peak_error_fraction; /* the top of peak_a's interval is peak_a * (1 + this) */
} dc_config_spec;

/* Takes the peak from the metadata of `split_model`, which may be NULL, or else from `device`, or
 * else assumes it. */
dc_config_spec dc_config_spec_make(uint32_t unit_index, decrest_unit_kind kind, bool has_barriers,
                                   const dc_model *split_model, const dc_device *device);

#endif
