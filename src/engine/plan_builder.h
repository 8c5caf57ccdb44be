/* Builds execution plans (plan.h), for the thread that owns the session cache. */
#ifndef DC_ENGINE_PLAN_BUILDER_H
#define DC_ENGINE_PLAN_BUILDER_H

#include "engine/bucket.h"

/* Sets runtime->plans.fallback, if it is NULL. */
decrest_status dc_build_fallback_plan(decrest_runtime *runtime, decrest_error *err);

/* Whether building `spec` includes a check, for which the bucket must have an input sample. */
bool dc_plan_spec_needs_sample(decrest_runtime *runtime, dc_bucket *bucket,
                               const dc_plan_spec *spec);

/* Builds and checks the sessions of a spec that is not empty. *plan is in runtime->plans, and is
 * freed at the next collection unless it has a reference by then. */
decrest_status dc_build_plan(decrest_runtime *runtime, dc_bucket *bucket, const dc_plan_spec *spec,
                             dc_plan **plan, decrest_error *err);

#endif
