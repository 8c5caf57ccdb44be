/* Runs compiled models on the host emulator of Qualcomm's NPU (HTP), in child processes, with
 * caching. The result of each is a fingerprint: a digest of its outputs, for comparison. */
#ifndef DC_HTP_EMULATE_H
#define DC_HTP_EMULATE_H

#include "htp/compile.h"
#include "ort/evaluate.h"

typedef struct {
    const dc_compilation *compiled; /* input */
    const char *failure;            /* output: the reason that `outputs` is not valid, or NULL */
    dc_fingerprint outputs;
} dc_emulation;

/* Runs the emulations concurrently, on the first DC_MAX_EMULATED_SAMPLES of `samples`, which
 * dc_samples_open loaded from `inputs`. If the emulator rejects a model, crashes or times out, that
 * emulation's `failure` is set, and the call still returns DECREST_OK. */
decrest_status dc_emulate_models(dc_pool *pool, const dc_toolchain *toolchain,
                                 const dc_samples *samples, decrest_strings inputs,
                                 dc_emulation *emulations, size_t count, decrest_error *err);

#endif
