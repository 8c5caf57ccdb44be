/* Finding ONNX Runtime and its plugins, which are loaded at run time. */
#ifndef DC_ORT_LOCATE_H
#define DC_ORT_LOCATE_H

#include "base/pool.h"

typedef enum { DC_ORT_LIBRARY, DC_QNN_PLUGIN, DC_WEBGPU_PLUGIN } dc_ort_library;

/* Searches, in order: the library's environment variable, the Python packages next to decrest,
 * those of the active virtual environment, and the system's library path. *path is absolute. It can
 * name a member of an APK, which only the system's loader can open. */
decrest_status dc_locate_library(dc_pool *pool, dc_ort_library library, const char **path,
                                 decrest_error *err);

#endif
