/* String views, which borrow their bytes and have no terminator, and a growable byte buffer. */
#ifndef DC_BASE_STR_H
#define DC_BASE_STR_H

#include "base/pool.h"

#include <string.h>

typedef struct {
    const char *data;
    size_t size;
} dc_str;

typedef DC_LIST(dc_str) dc_str_list;

/* Expands to the two printf arguments of "%.*s". */
#define DC_STR_ARG(text) (int)(text).size, (text).size ? (text).data : ""

static inline dc_str dc_str_from_cstr(const char *text)
{
    return (dc_str){text, strlen(text)};
}

static inline dc_str dc_str_from_range(const char *begin, const char *end)
{
    return (dc_str){begin, (size_t)(end - begin)};
}

static inline dc_str dc_str_skip(dc_str text, size_t offset)
{
    return (dc_str){offset ? text.data + offset : text.data, text.size - offset};
}

static inline bool dc_str_equal(dc_str a, dc_str b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool dc_str_equal_cstr(dc_str text, const char *word)
{
    return dc_str_equal(text, dc_str_from_cstr(word));
}

static inline bool dc_str_has_prefix(dc_str text, const char *prefix)
{
    size_t size = strlen(prefix);
    return text.size >= size && dc_str_equal((dc_str){text.data, size}, dc_str_from_cstr(prefix));
}

/* Advances *text past `prefix` and returns true, if it starts with `prefix`. */
static inline bool dc_str_consume_prefix(dc_str *text, const char *prefix)
{
    bool has_prefix = dc_str_has_prefix(*text, prefix);
    if (has_prefix)
        *text = dc_str_skip(*text, strlen(prefix));
    return has_prefix;
}

/* Returns the text before the first `separator`, or all of it if there is none, and advances *text
 * past the separator. */
static inline dc_str dc_str_consume_token(dc_str *text, char separator)
{
    const char *match = text->size ? memchr(text->data, separator, text->size) : NULL;
    dc_str token = match ? dc_str_from_range(text->data, match) : *text;
    *text = dc_str_skip(*text, token.size + (match != NULL));
    return token;
}

/* Advances *text past the first `needle`. Returns false and leaves *text unchanged if there is
 * none. */
bool dc_str_skip_past(dc_str *text, const char *needle);
bool dc_str_contains(dc_str text, const char *needle);

/* Whether `text` equals one of the space-separated `words`. */
bool dc_str_is_one_of(dc_str text, const char *words);

/* Folds ASCII letters only, independently of the locale. */
bool dc_str_equal_ignore_case(dc_str text, const char *word);

/* Case-insensitive glob match. `pattern` may contain "*", "?" and sets such as "[0-9_]". */
bool dc_str_matches_glob(dc_str text, dc_str pattern);

/* Whether every byte is 0. */
bool dc_str_is_zero(dc_str bytes);

dc_str dc_str_trim(dc_str text);

/* Returns a NUL-terminated copy, or NULL if out of memory. */
char *dc_str_copy(dc_pool *pool, dc_str text);

/* Initialize with {.pool = pool}. An allocation failure is sticky: check `has_failed` once, after
 * the last append. */
typedef struct {
    dc_pool *pool;
    DC_LIST(char) bytes;
    bool has_failed;
} dc_buffer;

void dc_buffer_append(dc_buffer *buffer, dc_str bytes);

static inline dc_str dc_buffer_get_str(const dc_buffer *buffer)
{
    return (dc_str){buffer->bytes.items, buffer->bytes.count};
}

/* Joins `strings` with `separator`. Returns NULL if out of memory. */
char *dc_join_strings(dc_pool *pool, decrest_strings strings, const char *separator);

#endif
