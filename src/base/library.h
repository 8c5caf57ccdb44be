/* Run-time loading of optional shared libraries. They are never unloaded, since they may own
 * threads. */
#ifndef DC_BASE_LIBRARY_H
#define DC_BASE_LIBRARY_H

#include "base/system.h"

#ifdef _WIN32
#define DC_LIBRARY_FILE(stem) stem ".dll"
#else
#define DC_LIBRARY_FILE(stem) "lib" stem ".so"
#endif

typedef void (*dc_function)(void);

/* `name` is an absolute path, or a file name on the system's library search path. Returns NULL on
 * failure. */
void *dc_library_open(const char *name);

/* Returns NULL if `library` is NULL or has no such symbol. */
dc_function dc_library_find_function(void *library, const char *name);

/* Describes the last failure of dc_library_open or dc_library_find_function. The result may point
 * into `buffer`. */
const char *dc_library_get_error(dc_path_buffer *buffer);

/* Finds the path of the library that contains `function`. If that is no file, as for
 * "base.apk!/lib/arm64-v8a/libx.so" on Android, it is the loader's name for the library. */
bool dc_library_get_path(dc_function function, dc_path_buffer *resolved);

/* Assigns the symbol `name` to the function pointer `pointer`, and evaluates to it or to NULL. */
#define DC_BIND(library, pointer, name)                                                            \
    ((pointer) = (__typeof__(pointer))dc_library_find_function(library, name))

#endif
