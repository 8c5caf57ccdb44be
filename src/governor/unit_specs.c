#include "governor/unit_specs.h"

#include "base/number.h"
#include "onnx/metadata.h"

#include <math.h>

/* Assumed for a Snapdragon. The NPU's peaks, without and with barriers, are from arXiv 2607.16555.
 */
const double dc_assumed_power_w[] = {[DECREST_CPU] = 6, [DECREST_GPU] = 5, [DECREST_NPU] = 4};
static const double ASSUMED_PEAK_A[] = {
    [DECREST_CPU] = 2.5, [DECREST_GPU] = 2.2, [DECREST_NPU] = 3.12};
static const double ASSUMED_BARRIER_PEAK_FACTOR = 1.94 / 3.12;

/* Returns false if the metadata has no valid peak for this model variant. */
static bool parse_metadata_peak(const dc_model *split_model, const dc_device *device,
                                dc_config_spec *spec)
{
    dc_str peak =
        dc_metadata_get(split_model, spec->has_barriers ? "split.peak_a" : "fused.peak_a");
    dc_str origin =
        dc_metadata_get(split_model, spec->has_barriers ? "split.origin" : "fused.origin");
    if (!dc_parse_double(peak, &spec->peak_a) || !(spec->peak_a > 0))
        return false;
    if (dc_str_equal_cstr(origin, decrest_origin_name(DECREST_MEASURED)))
        spec->peak_origin = DECREST_MEASURED;
    else
        spec->peak_error_fraction = fmax(device->peak_error_factor - 1, 0);
    return true;
}

dc_config_spec dc_config_spec_make(uint32_t unit_index, decrest_unit_kind kind, bool has_barriers,
                                   const dc_model *split_model, const dc_device *device)
{
    dc_config_spec spec = {.unit_index = unit_index,
                           .kind = kind,
                           .has_barriers = has_barriers,
                           .peak_origin = DECREST_ESTIMATED};
    if (kind == DECREST_NPU && split_model && parse_metadata_peak(split_model, device, &spec))
        return spec;
    /* The description's peak is not specific to this model, so it is an estimate too. Like an
     * assumed peak, it has no interval. */
    const double described_a[] = {[DECREST_CPU] = device->cpu_peak_a,
                                  [DECREST_GPU] = device->gpu_peak_a,
                                  [DECREST_NPU] = device->npu_peak_a};
    spec.peak_a = (described_a[kind] > 0 ? described_a[kind] : ASSUMED_PEAK_A[kind]) *
                  (has_barriers ? ASSUMED_BARRIER_PEAK_FACTOR : 1);
    return spec;
}
