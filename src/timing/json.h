/* A zero-copy scanner for profilers' JSON output. Only a few members of each event are needed, and
 * finding them is much faster than building a tree with the Jansson library. A value is represented
 * by its source text, including any quotes or brackets, and is empty if it is absent. */
#ifndef DC_TIMING_JSON_H
#define DC_TIMING_JSON_H

#include "timing/reader.h"

enum { DC_JSON_MAX_KEYS = 8 };

/* The initializer of a dc_str in dc_json_scan.keys. */
#define DC_JSON_KEY(name) {"\"" name "\"", sizeof(name) + 1}

/* values[i] is the value of keys[i] in one item of the array. */
typedef decrest_status dc_json_item_visitor(void *context, const dc_str *values);

typedef struct {
    dc_timing_reader *reader;
    const char *array_key; /* the member that holds the array, if the root is an object */
    const dc_str *keys;    /* the members to extract from each item */
    size_t key_count;
    dc_json_item_visitor *visit_item;
    void (*visit_member)(void *context, dc_str value); /* the root's other members; may be NULL */
    void *context;
    bool allows_truncation; /* a truncated file is a warning instead of an error */
} dc_json_scan;

/* Calls visit_item for each item of the array in reader->text. During that call,
 * dc_timing_reader_fail reports the item's line. */
decrest_status dc_json_scan_array(const dc_json_scan *scan);

/* Returns an empty value if `object` is not an object, or has no such member. */
dc_str dc_json_find_member(dc_str object, const char *key);

/* Unquotes and unescapes a string. *text is empty if `value` is not a string. */
decrest_status dc_json_decode_string(const dc_timing_reader *reader, dc_str value, dc_str *text);

/* Parses a number, which may be quoted. Returns NAN for any other value. */
double dc_json_parse_number(dc_str value);

#endif
