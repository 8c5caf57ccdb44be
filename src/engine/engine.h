/* The lifetime of an engine, and the attachment of runtimes to it. */
#ifndef DC_ENGINE_ENGINE_H
#define DC_ENGINE_ENGINE_H

#include "base/error.h"

#include <decrest/runtime.h>

/* Adds a reference to `requested`, or to the process's default engine if that is NULL. Remove it
 * with decrest_engine_close(). */
decrest_status dc_engine_acquire(decrest_engine *requested, decrest_engine **engine,
                                 decrest_error *err);

/* Whether a parent process has created `engine`. Its threads then do not exist, and its mutex may
 * be locked forever. */
bool dc_engine_is_inherited(const decrest_engine *engine);

/* Fails if the runtime's engine is inherited. */
decrest_status dc_runtime_check_process(const decrest_runtime *runtime, decrest_error *err);

/* Hands a runtime to its engine's threads. Call dc_engine_detach_runtime even on failure. */
decrest_status dc_engine_attach_runtime(decrest_runtime *runtime, decrest_error *err);

/* Cancels the runtime's work, and waits until no thread of the engine uses it. */
void dc_engine_detach_runtime(decrest_runtime *runtime);

#endif
