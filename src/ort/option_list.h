/* Lists of "KEY=VALUE" strings, for provider options and session configuration. A list is
 * immutable: each change allocates a new one, so copies of a struct that holds one are independent.
 */
#ifndef DC_ORT_OPTION_LIST_H
#define DC_ORT_OPTION_LIST_H

#include "base/str.h"

dc_str dc_option_get_key(const char *option);

/* Returns the value of `key`, or NULL if `options` lacks it. */
const char *dc_option_list_find(decrest_strings options, dc_str key);

/* These return false if an allocation fails or `option` is NULL. dc_option_list_set replaces any
 * entry with the same key, and dc_option_list_set_default keeps it. */
bool dc_option_list_set(dc_pool *pool, decrest_strings *options, const char *option);
bool dc_option_list_set_default(dc_pool *pool, decrest_strings *options, const char *option);
bool dc_option_list_remove(dc_pool *pool, decrest_strings *options, const char *key);

#endif
