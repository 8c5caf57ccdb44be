/* printf formatting that is independent of the application's locale. */
#ifndef DC_BASE_FORMAT_H
#define DC_BASE_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

/* Like vsnprintf in the "C" locale, so that numbers have a decimal point. On Windows it uses the
 * application's locale, so write stored numbers with dc_format_double. */
int dc_vsnprintf(char *buffer, size_t capacity, const char *format, va_list arguments);

#endif
