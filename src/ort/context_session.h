/* Sessions of precompiled context models (onnx/context_model.h). */
#ifndef DC_ORT_CONTEXT_SESSION_H
#define DC_ORT_CONTEXT_SESSION_H

#include "onnx/context_model.h"
#include "ort/unit.h"

/* Whether the unit's execution provider is of the kind that compiled `context`. */
bool dc_unit_accepts_context(const dc_unit *unit, const dc_context_model *context);

/* `model` is context->model, or derives from it. The binaries are verified before and after the
 * provider reads them. A context for another SoC or compiler fails with DECREST_REFUSED. */
decrest_status dc_session_open_context(dc_pool *pool, const dc_ort *ort,
                                       const dc_context_model *context, const dc_model *model,
                                       const dc_unit *unit, const dc_session **session,
                                       decrest_error *err);

#endif
