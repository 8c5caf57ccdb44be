#include "ort/option_list.h"

dc_str dc_option_get_key(const char *option)
{
    dc_str remaining = dc_str_from_cstr(option);
    return dc_str_consume_token(&remaining, '=');
}

const char *dc_option_list_find(decrest_strings options, dc_str key)
{
    for (size_t i = 0; i < options.count; i++) {
        dc_str value = dc_str_from_cstr(options.items[i]);
        if (dc_str_equal(dc_str_consume_token(&value, '='), key))
            return value.data;
    }
    return NULL;
}

/* Removes the entries with `key`, and appends `new_option` unless it is NULL. */
static bool replace_option(dc_pool *pool, decrest_strings *options, dc_str key,
                           const char *new_option)
{
    const char **items = DC_NEW(pool, const char *, options->count + 1);
    size_t count = 0;
    if (!items)
        return false;
    for (size_t i = 0; i < options->count; i++)
        if (!dc_str_equal(dc_option_get_key(options->items[i]), key))
            items[count++] = options->items[i];
    if (new_option)
        items[count++] = new_option;
    *options = (decrest_strings){.items = items, .count = count};
    return true;
}

bool dc_option_list_set(dc_pool *pool, decrest_strings *options, const char *option)
{
    return option && replace_option(pool, options, dc_option_get_key(option), option);
}

bool dc_option_list_set_default(dc_pool *pool, decrest_strings *options, const char *option)
{
    return option && (dc_option_list_find(*options, dc_option_get_key(option)) ||
                      dc_option_list_set(pool, options, option));
}

bool dc_option_list_remove(dc_pool *pool, decrest_strings *options, const char *key)
{
    return replace_option(pool, options, dc_str_from_cstr(key), NULL);
}
