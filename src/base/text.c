#include "base/text.h"

#include "base/file.h"
#include "base/system.h"

static decrest_status decode_utf16(dc_pool *pool, const dc_file *file, dc_str *text,
                                   decrest_error *err)
{
    char *utf8;
    size_t capacity = file->bytes.size * DC_UTF16_MAX_EXPANSION;
    DC_CHECK_ALLOC(text->data = utf8 = DC_NEW(pool, char, capacity));
    if (!dc_system_decode_utf16(file->bytes.data, file->bytes.size, utf8, &text->size))
        return dc_fail(err, DECREST_BAD_INPUT,
                       "%s: invalid UTF-16 at or after byte %zu; save it as UTF-8", file->path,
                       text->size);
    return DECREST_OK;
}

decrest_status dc_text_read(dc_pool *pool, const char *path, size_t max_bytes, dc_str *text,
                            decrest_error *err)
{
    const dc_file *file;
    DC_TRY(dc_file_map(pool, path, &file, err));
    if (file->bytes.size > max_bytes)
        return dc_fail(
            err, DECREST_BAD_INPUT,
            "%s: the file has %zu bytes, over the limit of %zu for its type; check the path", path,
            file->bytes.size, max_bytes);
    *text = file->bytes;
    if (dc_str_has_prefix(*text, "\xff\xfe") || dc_str_has_prefix(*text, "\xfe\xff"))
        return decode_utf16(pool, file, text, err);
    dc_str_consume_prefix(text, "\xef\xbb\xbf");
    return DECREST_OK;
}

dc_str dc_consume_line(dc_str *text)
{
    dc_str line = {text->data, 0};
    while (line.size < text->size && line.data[line.size] != '\n' && line.data[line.size] != '\r')
        line.size++;
    *text = dc_str_skip(*text, line.size);
    dc_str_consume_prefix(text, "\r");
    dc_str_consume_prefix(text, "\n");
    return line;
}
