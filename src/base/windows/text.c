#include "base/windows/win32.h"

#include "base/format.h"

#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

int dc_vsnprintf(char *buffer, size_t capacity, const char *format, va_list arguments)
{
    return vsnprintf(buffer, capacity, format, arguments);
}

char dc_system_get_decimal_point(void)
{
    return *localeconv()->decimal_point; /* unlike glibc's, it writes to no shared buffer */
}

bool dc_system_decode_utf16(const char *utf16, size_t size, char *utf8, size_t *utf8_size)
{
    *utf8_size = 2;
    if (size > INT_MAX / DC_UTF16_MAX_EXPANSION)
        return false;
    /* The output needs at most 2/3 of `utf8`; the last third holds the byte-swapped input. */
    char *swapped = utf8 + 2 * size;
    if (*utf16 == '\xfe') {
        _swab((char *)utf16, swapped, (int)(size - size % 2));
        utf16 = swapped;
    }
    int count = (int)size / 2 - 1;
    int converted_size =
        WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, (const WCHAR *)utf16 + 1, count, utf8,
                            2 * (int)size, NULL, NULL);
    if (count && !converted_size)
        return false;
    *utf8_size = size % 2 ? size - 1 : (size_t)converted_size;
    return size % 2 == 0;
}
