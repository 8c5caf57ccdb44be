/* Compute units. A unit is a CPU, GPU or NPU, with the execution provider and options for it. A
 * dc_unit may be copied by value. QNN is Qualcomm's inference SDK. */
#ifndef DC_ORT_UNIT_H
#define DC_ORT_UNIT_H

#include "base/hash.h"
#include "ort/session.h"

#include <decrest/runtime.h>

typedef struct {
    const char *name; /* as in decrest_runtime_options.units */
    const char *provider;
    decrest_unit_kind kind;
    bool is_emulated;      /* a software implementation of absent hardware */
    bool may_use_float16;  /* for float32 tensors */
    bool compiles_context; /* it requires static shapes, and compiles a cacheable EPContext model */
    bool has_command_queue; /* it has device memory, and executes submitted runs in order */
    dc_digest identity;     /* of the device, the provider's version and the options */
    dc_session_options session_options;
    OrtAllocator *shared_allocator; /* of memory that the unit and the CPU both access, or NULL */

    /* Why the unit's shared allocator is unusable, or NULL. The unit then works on ordinary memory.
     */
    const char *shared_memory_error;
    bool is_webgpu;
    bool is_serialized; /* runners execute one operation at a time, across all such units */
    decrest_strings requested_options; /* the "KEY=VALUE" entries that the application set */
} dc_unit;

/* The QNN option with which a session binds buffers from shared_allocator without copying them. */
#define DC_QNN_SHARED_MEMORY_KEY "enable_htp_shared_memory_allocator"

/* False for a unit that uses only ONNX Runtime's CPU provider. */
static inline bool dc_unit_has_provider(const dc_unit *unit)
{
    return unit->session_options.device || unit->session_options.built_in_provider;
}

/* The names of the units that the runtime tries to open by default. */
extern const decrest_strings dc_default_units;

/* `spec` is an entry of decrest_runtime_options.units, and `options` is its unit_options. Absent
 * hardware is an error unless `allows_emulation` is true and the unit has an emulator: its status
 * is DECREST_MISSING. An unknown option key is DECREST_BAD_ARGUMENT, even for absent hardware. */
decrest_status dc_unit_open(dc_pool *pool, const dc_ort *ort, const char *spec,
                            decrest_strings options, bool allows_emulation, dc_unit *unit,
                            decrest_error *err);

/* Applies the QNN options with which `split_model` was compiled and verified, from its metadata, to
 * `unit`, which is that model's own copy, and updates unit->identity. The application's options
 * take precedence. Options that access files, or select the device, the performance mode or the
 * allocator, are skipped. Does nothing unless `unit` is Qualcomm's NPU. */
decrest_status dc_unit_apply_model_options(dc_pool *pool, const dc_model *split_model,
                                           dc_unit *unit, decrest_error *err);

#endif
