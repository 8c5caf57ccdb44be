#include "table/cell_value.h"

#include "table/scanner.h"
#include "table/timestamp.h"

#include <math.h>

enum { MAX_UINT64_DIGITS = 19 };

#define TEXT_VALUE ((dc_cell_value){.kind = DC_CELL_TEXT})

/* Consumes an optional sign, which may be U+2212 MINUS SIGN. Returns 1 or -1. */
static int consume_sign(dc_str *text)
{
    if (dc_str_consume_prefix(text, "\xe2\x88\x92"))
        return -1;
    return dc_consume_one_of(text, "+-") == '-' ? -1 : 1;
}

/* Appends groups of three digits, such as ",234", to *number. All groups must have the same
 * separator, whose first byte is stored in *separator. Returns the number of groups. */
static int consume_digit_groups(dc_str *text, char *separator, long double *number)
{
    /* The last two are U+00A0 NO-BREAK SPACE and U+202F NARROW NO-BREAK SPACE. */
    static const char *const separators[] = {",", ".", "'", " ", "\xc2\xa0", "\xe2\x80\xaf"};
    int group_count = 0;
    for (size_t i = 0; i < DC_ARRAY_SIZE(separators) && group_count == 0; i++)
        for (dc_str remaining = *text; dc_str_consume_prefix(&remaining, separators[i]);
             group_count++) {
            long double extended_number = *number;
            if (dc_consume_digits(&remaining, 4, &extended_number) != 3)
                break;
            *text = remaining;
            *number = extended_number;
            *separator = separators[i][0];
        }
    return group_count;
}

/* The fast path of parse_number, for digits[.digits]. Returns false for any other text. */
static bool parse_simple_decimal(dc_str text, char decimal_mark, dc_cell_value *value)
{
    uint64_t significand = 0;
    size_t mark_index = text.size;
    if (text.size > MAX_UINT64_DIGITS || !dc_starts_with_digit(text))
        return false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (uint8_t)text.data[i] - (unsigned)'0';
        if (digit <= 9)
            significand = significand * 10 + digit;
        else if (mark_index == text.size && text.data[i] == decimal_mark && decimal_mark)
            mark_index = i;
        else
            return false;
    }
    int fraction_digits = mark_index < text.size ? (int)(text.size - mark_index - 1) : 0;
    *value = (dc_cell_value){
        .number = dc_scale_by_power_of_ten(significand, -fraction_digits),
        .unit = DC_UNIT(DC_NO_UNIT, 1),
        .kind = DC_CELL_NUMBER,
    };
    return true;
}

/* Parses [sign]digits[groups][.digits][exponent][unit]. Any other text is DC_CELL_TEXT. */
static dc_cell_value parse_number(dc_str text, char decimal_mark)
{
    dc_cell_value value = {.kind = DC_CELL_NUMBER};
    int sign = consume_sign(&text);
    int integer_digits = dc_consume_digits(&text, DC_MAX_DIGITS, &value.number);
    int group_count = 0, fraction_digits = 0;
    char group_separator = 0;
    if (integer_digits <= 3 && value.number > 0)
        group_count = consume_digit_groups(&text, &group_separator, &value.number);
    const char *valid_marks = group_separator == ',' ? "." : group_separator == '.' ? "," : ".,";
    value.decimal_mark = dc_consume_one_of(&text, valid_marks);
    if (value.decimal_mark)
        fraction_digits = dc_consume_digits(&text, DC_MAX_DIGITS, &value.number);

    long double exponent = 0;
    bool has_exponent = dc_consume_one_of(&text, "eE");
    int exponent_sign = has_exponent ? consume_sign(&text) : 1;
    if (integer_digits + fraction_digits == 0 ||
        (has_exponent && !dc_consume_digits(&text, 3, &exponent)))
        return TEXT_VALUE;
    /* A single group, as in "1,234", is a fraction if its separator is the decimal mark. */
    if (group_count == 1 && !value.decimal_mark &&
        (group_separator == ',' || group_separator == '.')) {
        fraction_digits = 3;
        if (has_exponent)
            value.decimal_mark = group_separator;
        else if (group_separator != (decimal_mark ? decimal_mark : '.'))
            value.kind = DC_CELL_AMBIGUOUS;
    }
    value.number = sign * dc_scale_by_power_of_ten(value.number,
                                                   exponent_sign * (int)exponent - fraction_digits);
    value.unit = dc_parse_unit(text);
    bool has_trailing_text = !value.unit.quantity && dc_str_trim(text).size > 0;
    return !has_trailing_text && isfinite((double)value.number) ? value : TEXT_VALUE;
}

dc_cell_value dc_parse_cell(dc_str cell, char decimal_mark)
{
    dc_cell_value value;
    if (parse_simple_decimal(cell, decimal_mark, &value))
        return value;
    cell = dc_str_trim(cell);
    value = parse_number(cell, decimal_mark);
    long double time_s;
    if (value.kind == DC_CELL_TEXT && dc_parse_timestamp(cell, &time_s))
        return (dc_cell_value){
            .number = time_s, .unit = DC_UNIT(DC_SECONDS, 1), .kind = DC_CELL_DATE};
    /* dc_name_equal ignores punctuation, so a placeholder such as "-" equals the empty string. */
    if (value.kind == DC_CELL_TEXT &&
        (dc_name_equal(cell, (dc_str){0}) ||
         dc_name_is_one_of(cell, "nan inf infinity na null none notsupported")))
        value.kind = DC_CELL_MISSING;
    return value;
}

const char *dc_cell_value_get_error(dc_cell_value value)
{
    if (value.kind == DC_CELL_AMBIGUOUS)
        return "is ambiguous: it may contain a thousands separator or a decimal mark; save the "
               "file with decimal points and no thousands separators";
    if (value.unit.is_ambiguous)
        return "is ambiguous: the prefix M means mega, but may be milli in upper case; write m for "
               "milli";
    return value.kind == DC_CELL_MISSING ? "is not a number; fill in the cell or remove the row"
                                         : "is not a number; correct or remove the row";
}
