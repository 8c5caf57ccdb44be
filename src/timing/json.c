#include "timing/json.h"

#include "base/number.h"
#include "base/simd.h"

#include <jansson.h>
#include <math.h>

typedef struct {
    const char *cursor, *end;
    const char *syntax_error; /* why a scan_ function returned false */
} json_scanner;

/* Always returns false. */
static bool set_syntax_error(json_scanner *scanner, const char *description)
{
    scanner->syntax_error = description;
    return false;
}

static bool is_whitespace(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Skips whitespace, and then `expected` if it is next. Returns whether it was. */
static inline bool consume_char(json_scanner *scanner, char expected)
{
    while (scanner->cursor < scanner->end && is_whitespace(*scanner->cursor))
        scanner->cursor++;
    bool is_match = scanner->cursor < scanner->end && *scanner->cursor == expected;
    scanner->cursor += is_match;
    return is_match;
}

/* Returns the first quote, backslash or control character, or `end`. */
static inline const char *find_special_char(const char *cursor, const char *end)
{
    for (; end - cursor >= (ptrdiff_t)sizeof(dc_u8x16); cursor += sizeof(dc_u8x16)) {
        dc_u8x16 bytes = dc_simd_load(cursor);
        dc_u64x2 matches = (dc_u64x2)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        if (dc_simd_has_any(matches))
            return cursor + dc_simd_find_first(matches);
    }
    while (cursor < end && *cursor != '"' && *cursor != '\\' && (uint8_t)*cursor >= ' ')
        cursor++;
    return cursor;
}

/* Starts after the opening quote. */
static inline bool scan_string(json_scanner *scanner)
{
    const char *cursor = scanner->cursor, *end = scanner->end;
    for (;;) {
        cursor = find_special_char(cursor, end);
        if (cursor == end || *cursor != '\\')
            break;
        cursor += cursor + 1 < end ? 2 : 1;
    }
    bool is_closed = cursor < end && *cursor == '"';
    scanner->cursor = cursor + is_closed;
    return is_closed || set_syntax_error(scanner, "expected a closing quote");
}

/* Starts after the opening bracket of an object or array. Checks only strings and nesting depth. */
static bool scan_container(json_scanner *scanner)
{
    json_scanner local_scanner = *scanner; /* a copy, which the compiler can keep in registers */
    size_t depth = 1;
    while (depth && local_scanner.cursor < local_scanner.end) {
        char c = *local_scanner.cursor++;
        if (c == '"' && !scan_string(&local_scanner))
            break;
        /* In ASCII, setting bit 5 turns square brackets into braces. */
        if ((c | 32) == '{')
            depth++;
        else if ((c | 32) == '}')
            depth--;
    }
    *scanner = local_scanner;
    return depth == 0;
}

static bool is_literal_char(char c)
{
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '-' || c == '.' ||
           c == '+';
}

/* Scans a number or a keyword. One that reaches the end of the text may be truncated, and fails. */
static bool scan_literal(json_scanner *scanner)
{
    const char *begin = scanner->cursor, *end = begin;
    while (end < scanner->end && is_literal_char(*end))
        end++;
    scanner->cursor = end;
    bool is_valid =
        end > begin && end < scanner->end &&
        (*begin == '-' || (*begin >= '0' && *begin <= '9') ||
         dc_str_is_one_of(dc_str_from_range(begin, end), "true false null NaN Infinity"));
    return is_valid || set_syntax_error(scanner, "expected a value, with quotes if it is a string");
}

static inline bool scan_value(json_scanner *scanner, dc_str *value)
{
    bool is_string = consume_char(scanner, '"'), is_valid;
    const char *begin = scanner->cursor - is_string;
    if (is_string)
        is_valid = scan_string(scanner);
    else if (consume_char(scanner, '{') || consume_char(scanner, '['))
        is_valid = scan_container(scanner);
    else
        is_valid = scan_literal(scanner);
    *value = dc_str_from_range(begin, scanner->cursor);
    return is_valid;
}

/* Scans a key and its colon. *key includes the quotes. */
static inline bool scan_key(json_scanner *scanner, dc_str *key)
{
    if (!consume_char(scanner, '"'))
        return set_syntax_error(scanner, "expected a quoted key");
    const char *begin = scanner->cursor - 1;
    if (!scan_string(scanner))
        return false;
    *key = dc_str_from_range(begin, scanner->cursor);
    return consume_char(scanner, ':') || set_syntax_error(scanner, "expected a colon");
}

/* Scans the comma after an item, which is optional after the last. */
static inline bool scan_comma(json_scanner *scanner, char closing_bracket)
{
    return consume_char(scanner, ',') || scanner->cursor == scanner->end ||
           *scanner->cursor == closing_bracket || set_syntax_error(scanner, "expected a comma");
}

/* Scans any value. If it is an object, sets values[i] to its member keys[i]. */
static bool scan_item(json_scanner *scanner, const dc_str *keys, size_t key_count, dc_str *values)
{
    dc_str key, value;
    memset(values, 0, key_count * sizeof *values);
    if (!consume_char(scanner, '{'))
        return scan_value(scanner, &value);
    while (!consume_char(scanner, '}')) {
        if (!scan_key(scanner, &key) || !scan_value(scanner, &value) || !scan_comma(scanner, '}'))
            return false;
        for (size_t i = 0; i < key_count; i++)
            if (key.size == keys[i].size && key.data[1] == keys[i].data[1] &&
                dc_str_equal(key, keys[i]))
                values[i] = value;
    }
    return true;
}

static dc_str strip_quotes(dc_str string)
{
    return (dc_str){string.data + 1, string.size - 2};
}

/* Reports why scanning stopped. Returns DECREST_OK, with a warning, for an allowed truncation, and
 * then leaves scanner->syntax_error set. */
static decrest_status report_syntax_error(const dc_json_scan *scan, json_scanner *scanner)
{
    dc_timing_reader *reader = scan->reader;
    decrest_error *err = reader->err;
    bool is_truncated = scanner->cursor == scanner->end;
    if (is_truncated)
        scanner->syntax_error = "the file is truncated";
    if (is_truncated && scan->allows_truncation) {
        DC_WARN(&reader->warnings, "The file is truncated; its complete events are read.");
        return DECREST_OK;
    }
    reader->error_position = scanner->cursor;
    return dc_timing_reader_fail(reader, "invalid JSON: %s; record or copy the file again",
                                 scanner->syntax_error);
}

/* Starts after the opening bracket. With `allows_unclosed`, the text may end after any item or
 * comma, as it does when a tracer is killed. */
static decrest_status visit_items(const dc_json_scan *scan, json_scanner *scanner,
                                  bool allows_unclosed)
{
    while (!consume_char(scanner, ']') && !(allows_unclosed && scanner->cursor == scanner->end)) {
        dc_str values[DC_JSON_MAX_KEYS];
        const char *item = scanner->cursor;
        if (!scan_item(scanner, scan->keys, scan->key_count, values) || !scan_comma(scanner, ']'))
            return report_syntax_error(scan, scanner);
        scan->reader->error_position = item;
        DC_TRY(scan->visit_item(scan->context, values));
        scan->reader->error_position = NULL;
    }
    return DECREST_OK;
}

/* Starts after the opening brace of the root object. */
static decrest_status visit_members(const dc_json_scan *scan, json_scanner *scanner)
{
    bool has_array = false;
    while (!scanner->syntax_error && !consume_char(scanner, '}')) {
        dc_str key, value;
        if (!scan_key(scanner, &key))
            return report_syntax_error(scan, scanner);
        if (dc_str_equal_cstr(strip_quotes(key), scan->array_key) && consume_char(scanner, '[')) {
            DC_TRY(visit_items(scan, scanner, false));
            has_array = true;
        } else if (!scan_value(scanner, &value)) {
            return report_syntax_error(scan, scanner);
        } else if (scan->visit_member) {
            scan->visit_member(scan->context, value);
        }
        consume_char(scanner, ',');
    }
    if (has_array)
        return DECREST_OK;
    return dc_timing_reader_fail(scan->reader,
                                 "the JSON has no array \"%s\"; expected a profile from ONNX "
                                 "Runtime or AI Hub, or a Chrome trace",
                                 scan->array_key);
}

decrest_status dc_json_scan_array(const dc_json_scan *scan)
{
    dc_str text = scan->reader->text;
    json_scanner scanner = {.cursor = text.data, .end = text.data + text.size};
    if (consume_char(&scanner, '['))
        return visit_items(scan, &scanner, scan->allows_truncation);
    if (consume_char(&scanner, '{'))
        return visit_members(scan, &scanner);
    scanner.syntax_error = "expected an array or an object";
    return report_syntax_error(scan, &scanner);
}

dc_str dc_json_find_member(dc_str object, const char *key)
{
    dc_str member_key, value;
    if (!dc_str_consume_prefix(&object, "{"))
        return (dc_str){0};
    json_scanner scanner = {.cursor = object.data, .end = object.data + object.size};
    while (scan_key(&scanner, &member_key) && scan_value(&scanner, &value) &&
           scan_comma(&scanner, '}'))
        if (dc_str_equal_cstr(strip_quotes(member_key), key))
            return value;
    return (dc_str){0};
}

decrest_status dc_json_decode_string(const dc_timing_reader *reader, dc_str value, dc_str *text)
{
    decrest_error *err = reader->err;
    json_error_t json_error;
    *text = dc_str_has_prefix(value, "\"") ? strip_quotes(value) : (dc_str){0};
    if (!text->size || !memchr(text->data, '\\', text->size))
        return DECREST_OK;
    json_t *string = json_loadb(value.data, value.size, JSON_DECODE_ANY, &json_error);
    if (!string)
        return dc_timing_reader_fail(reader, "invalid JSON: %s; record or copy the file again",
                                     json_error.text);
    text->size = json_string_length(string);
    text->data = dc_str_copy(reader->scratch_pool, (dc_str){json_string_value(string), text->size});
    json_decref(string);
    DC_CHECK_ALLOC(text->data);
    return DECREST_OK;
}

double dc_json_parse_number(dc_str value)
{
    dc_str text = dc_str_has_prefix(value, "\"") ? strip_quotes(value) : value, remaining = text;
    uint64_t integer;
    double number;
    if (dc_consume_uint(&remaining, &integer) && remaining.size == 0)
        return (double)integer;
    return !dc_str_contains(text, ",") && dc_parse_double(text, &number) ? number : NAN;
}
