#include "split/parameter_sets.h"

/* Scale factors on the supply's time constant and on four components of the current: the base
 * current, which flows whenever the NPU is active, and those of the matrix unit, the vector unit
 * and DRAM. The base and vector-unit currents vary most, because the fit in docs/estimate.md
 * constrains them least. */
static const struct {
    const char *name;
    double time_constant_factor, base_factor, matrix_factor, vector_factor, dram_factor;
} parameter_sets[DC_PARAMETER_SET_COUNT] = {
    /* clang-format off */
    /* name                                        time constant  base  matrix  vector  DRAM */
    {"the nominal parameters",                     1,             1,    1,      1,      1},
    {"supply time constant x0.5",                  0.5,           1,    1,      1,      1},
    {"supply time constant x2",                    2,             1,    1,      1,      1},
    {"matrix-unit current x1.4",                   1,             0.5,  1.4,    0.5,    0.6},
    {"base current x2, vector-unit current x2.5",  1,             2,    0.7,    2.5,    0.6},
    {"DRAM current x2",                            1,             1,    0.7,    1,      2},
    /* clang-format on */
};

dc_device dc_parameter_set_apply(const dc_device *device, size_t set_index)
{
    dc_device scaled_device = *device;
    scaled_device.smoothing_s *= parameter_sets[set_index].time_constant_factor;
    scaled_device.base_a *= parameter_sets[set_index].base_factor;
    scaled_device.matrix_a *= parameter_sets[set_index].matrix_factor;
    scaled_device.vector_a *= parameter_sets[set_index].vector_factor;
    scaled_device.dram_a *= parameter_sets[set_index].dram_factor;
    return scaled_device;
}

const char *dc_parameter_set_get_name(size_t set_index)
{
    return parameter_sets[set_index].name;
}

decrest_status dc_load_estimate_create(dc_pool *pool, const dc_schedule *schedule,
                                       const dc_device *device, dc_load_estimate *load,
                                       decrest_error *err)
{
    *load = (dc_load_estimate){0};
    for (size_t i = 0; i < DC_PARAMETER_SET_COUNT; i++) {
        dc_device scaled_device = dc_parameter_set_apply(device, i);
        dc_estimate estimate;
        dc_pool *scratch_pool;
        DC_CHECK_ALLOC(scratch_pool = dc_pool_new(pool));
        DC_TRY(dc_estimate_compute(scratch_pool, schedule, NULL, &scaled_device, &estimate, err));
        DC_TRY(dc_load_profile_add_waveform(
            pool, &load->profile, &estimate.profile, scaled_device.smoothing_s,
            dc_device_compute_pause_current_a(&scaled_device), err));
        load->peaks.items[i] = estimate.profile.peak;
        if (i == 0) {
            load->spans = estimate.op_spans;
            load->latency_s = estimate.profile.latency_s;
        } else {
            dc_pool_free(scratch_pool);
        }
    }
    return DECREST_OK;
}
