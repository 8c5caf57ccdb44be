/* Initializers that are also graph inputs. From IR version 4 a caller may override them, so ONNX
 * Runtime does not fold them, and the QNN provider passes them to the NPU as inputs. */
#ifndef DC_HTP_OVERRIDABLE_H
#define DC_HTP_OVERRIDABLE_H

#include "htp/toolchain.h"
#include "onnx/model.h"

enum { DC_OVERRIDABLE_IR_VERSION = 4 };

/* False for earlier IR versions, where every initializer must be an input and is constant. */
bool dc_overridable_is_supported(const dc_model *model);

/* Fails if `model` has over 8 KiB of overridable layer weights. Otherwise, if any node reads an
 * overridable initializer, appends a warning to toolchain->warnings, unless it is a duplicate. */
decrest_status dc_overridable_check(dc_pool *pool, dc_toolchain *toolchain, const dc_model *model,
                                    decrest_error *err);

#endif
