/* The public description of a model. */
#ifndef DC_MODEL_DESCRIPTION_H
#define DC_MODEL_DESCRIPTION_H

#include "model/model_info.h"

/* `session` runs the full model, and may be freed afterwards. info->graph_io must be set. */
decrest_status dc_model_describe(dc_pool *pool, const dc_model_info *info,
                                 const dc_session *session, decrest_description *description,
                                 decrest_error *err);

#endif
