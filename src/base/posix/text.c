#include "base/system.h"

#include "base/format.h"

#include <iconv.h>
#include <langinfo.h>
#include <locale.h>
#include <stdint.h>
#include <stdio.h>

int dc_vsnprintf(char *buffer, size_t capacity, const char *format, va_list arguments)
{
    /* If newlocale fails, uselocale only returns the current locale. */
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous_locale = uselocale(c_locale);
    int length = vsnprintf(buffer, capacity, format, arguments);
    uselocale(previous_locale);
    if (c_locale)
        freelocale(c_locale);
    return length;
}

char dc_system_get_decimal_point(void)
{
    return *nl_langinfo(RADIXCHAR);
}

bool dc_system_decode_utf16(const char *utf16, size_t size, char *utf8, size_t *utf8_size)
{
    iconv_t converter = iconv_open("UTF-8", *utf16 == '\xfe' ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1)
        return false;
    char *in = (char *)utf16 + 2, *out = utf8;
    size_t input_bytes_left = size - 2, output_bytes_left = size * DC_UTF16_MAX_EXPANSION;
    bool is_valid =
        iconv(converter, &in, &input_bytes_left, &out, &output_bytes_left) != (size_t)-1;
    iconv_close(converter);
    *utf8_size = is_valid ? (size_t)(out - utf8) : size - input_bytes_left;
    return is_valid;
}
