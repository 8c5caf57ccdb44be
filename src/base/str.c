#include "base/str.h"

#include "base/system.h"

bool dc_str_skip_past(dc_str *text, const char *needle)
{
    size_t size = strlen(needle);
    const char *match = text->size ? dc_system_find_substring(*text, (dc_str){needle, size}) : NULL;
    if (match)
        *text = dc_str_from_range(match + size, text->data + text->size);
    return match != NULL;
}

bool dc_str_contains(dc_str text, const char *needle)
{
    return dc_str_skip_past(&text, needle);
}

bool dc_str_is_one_of(dc_str text, const char *words)
{
    for (dc_str remaining = dc_str_from_cstr(words); remaining.size;)
        if (dc_str_equal(text, dc_str_consume_token(&remaining, ' ')))
            return true;
    return false;
}

static int to_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool dc_str_equal_ignore_case(dc_str text, const char *word)
{
    if (text.size != strlen(word))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (to_lower(text.data[i]) != to_lower(word[i]))
            return false;
    return true;
}

/* Consumes one literal, "?" or set from *pattern, and returns whether `character` matches it. */
static bool consume_pattern_item(dc_str *pattern, char character)
{
    char first_char = *pattern->data;
    *pattern = dc_str_skip(*pattern, 1);
    if (first_char != '[')
        return first_char == '?' || to_lower(first_char) == to_lower(character);
    for (dc_str set = dc_str_consume_token(pattern, ']'); set.size;) {
        size_t last_index = set.size > 2 && set.data[1] == '-' ? 2 : 0;
        if (to_lower(*set.data) <= to_lower(character) &&
            to_lower(character) <= to_lower(set.data[last_index]))
            return true;
        set = dc_str_skip(set, last_index + 1);
    }
    return false;
}

bool dc_str_matches_glob(dc_str text, dc_str pattern)
{
    for (; pattern.size; text = dc_str_skip(text, 1)) {
        if (*pattern.data == '*') {
            if (dc_str_matches_glob(text, dc_str_skip(pattern, 1)))
                return true;
            if (!text.size)
                return false;
        } else if (!text.size || !consume_pattern_item(&pattern, *text.data)) {
            return false;
        }
    }
    return !text.size;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

bool dc_str_is_zero(dc_str bytes)
{
    return !bytes.size ||
           (!bytes.data[0] && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

dc_str dc_str_trim(dc_str text)
{
    while (text.size && is_space(text.data[0]))
        text = dc_str_skip(text, 1);
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

char *dc_str_copy(dc_pool *pool, dc_str text)
{
    char *copy = DC_NEW(pool, char, text.size + 1);
    return copy && text.size ? memcpy(copy, text.data, text.size) : copy;
}

void dc_buffer_append(dc_buffer *buffer, dc_str bytes)
{
    if (!DC_RESERVE(buffer->pool, buffer->bytes, bytes.size)) {
        buffer->has_failed = true;
    } else if (bytes.size) {
        memcpy(buffer->bytes.items + buffer->bytes.count, bytes.data, bytes.size);
        buffer->bytes.count += bytes.size;
    }
}

char *dc_join_strings(dc_pool *pool, decrest_strings strings, const char *separator)
{
    dc_buffer buffer = {.pool = pool};
    for (size_t i = 0; i < strings.count; i++) {
        dc_buffer_append(&buffer, dc_str_from_cstr(i ? separator : ""));
        dc_buffer_append(&buffer, dc_str_from_cstr(strings.items[i]));
    }
    dc_buffer_append(&buffer, (dc_str){"", 1});
    return buffer.has_failed ? NULL : buffer.bytes.items;
}
