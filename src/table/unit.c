#include "table/unit.h"

typedef struct {
    dc_quantity quantity;
    double scale;
    const char *spellings; /* in lower case, and separated by spaces */
} base_unit;

/* The units that take an SI prefix. The last is only for a header that names a charge. */
static const base_unit base_units[] = {
    {DC_SECONDS, 1, "s sec secs second seconds"},
    {DC_AMPERES, 1, "a amp amps ampere amperes"},
    {DC_VOLTS, 1, "v volt volts"},
    {DC_WATTS, 1, "w watt watts"},
    {DC_HERTZ, 1, "hz hertz"},
    {DC_JOULES, 1, "j joule joules ws wsec wattsecond wattseconds"},
    {DC_JOULES, 3600, "wh whr watthour watthours"},
    {DC_COULOMBS, 1, "as asec coulomb coulombs"},
    {DC_COULOMBS, 3600, "ah ahr amphour amphours amperehour amperehours"},
    {DC_COULOMBS, 1, "c"},
};

static const char charge_keywords[] = "charge coulomb coulombs q";

static const base_unit unprefixed_units[] = {
    {DC_SECONDS, 60, "min minute minutes"},
    {DC_SECONDS, 3600, "h hr hrs hour hours"},
    {DC_SECONDS, 86400, "days"},
};

static const struct {
    const char *spellings;
    double scale;
} si_prefixes[] = {
    {"m milli", 1e-3},
    /* The micro sign, lower-case and upper-case Greek mu, and the micro sign in Latin-1. */
    {"u micro \xc2\xb5 \xce\xbc \xce\x9c \xb5", 1e-6},
    {"n nano", 1e-9},
    {"p pico", 1e-12},
    {"k kilo", 1e3},
    {"g giga", 1e9},
};

static bool is_one_of_ignore_case(dc_str text, const char *spellings)
{
    char lowercase_text[16];
    if (text.size >= sizeof lowercase_text)
        return false;
    for (size_t i = 0; i < text.size; i++)
        lowercase_text[i] =
            (char)(text.data[i] + (text.data[i] >= 'A' && text.data[i] <= 'Z' ? 32 : 0));
    return dc_str_is_one_of((dc_str){lowercase_text, text.size}, spellings);
}

/* True for an ASCII letter or digit, and for any non-ASCII byte. */
static bool is_word_char(char c)
{
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || (c & 0x80);
}

static dc_physical_unit apply_si_prefix(const base_unit *base, dc_str prefix)
{
    dc_quantity quantity = base->quantity;
    if (prefix.size > 1 && strchr(" _-", prefix.data[prefix.size - 1]))
        prefix.size--;
    if (prefix.size == 0)
        return DC_UNIT(quantity, base->scale);
    if (quantity == DC_HERTZ && dc_str_equal_ignore_case(prefix, "m"))
        return DC_UNIT(quantity, 1e6);
    for (size_t i = 0; i < DC_ARRAY_SIZE(si_prefixes); i++)
        if (is_one_of_ignore_case(prefix, si_prefixes[i].spellings))
            return (dc_physical_unit){
                .quantity = quantity,
                .scale = si_prefixes[i].scale * base->scale,
                .is_ambiguous = dc_str_equal_cstr(prefix, "M") && quantity != DC_SECONDS,
            };
    return DC_UNIT(DC_NO_UNIT, 1);
}

/* Whether `text` is a product of units that `spellings` has without a separator: "W*h", "A·s" and
 * "watt-hours". */
static bool is_product_spelling(dc_str text, const char *spellings)
{
    static const char *const separators[] = {" ", "-", "_", "*", ".", "\xc2\xb7"};
    char product[16];
    for (size_t i = 0; i < DC_ARRAY_SIZE(separators) && text.size < sizeof product; i++) {
        dc_str second = text;
        if (!dc_str_skip_past(&second, separators[i]))
            continue;
        size_t first_size = text.size - second.size - strlen(separators[i]);
        memcpy(mempcpy(product, text.data, first_size), second.data, second.size);
        return first_size && second.size &&
               is_one_of_ignore_case((dc_str){product, first_size + second.size}, spellings);
    }
    return false;
}

static bool is_spelling(dc_str text, const base_unit *unit)
{
    bool is_integral = unit->quantity == DC_JOULES || unit->quantity == DC_COULOMBS;
    return is_one_of_ignore_case(text, unit->spellings) ||
           (is_integral && is_product_spelling(text, unit->spellings));
}

static dc_physical_unit parse_unit(dc_str text, bool is_charge)
{
    text = dc_str_trim(text);
    if (text.size == 0)
        return DC_UNIT(DC_NO_UNIT, 1);
    if (text.size > 2 && (text.data[0] == '(' || text.data[0] == '['))
        text = dc_str_trim((dc_str){text.data + 1, text.size - 2});
    /* No unit contains a digit. This avoids the search below for the time in "20240131T120000". */
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] >= '0' && text.data[i] <= '9')
            return DC_UNIT(DC_NO_UNIT, 1);
    for (size_t i = 0; i < DC_ARRAY_SIZE(unprefixed_units); i++)
        if (is_spelling(text, &unprefixed_units[i]))
            return DC_UNIT(unprefixed_units[i].quantity, unprefixed_units[i].scale);
    const size_t max_prefix_size = strlen("micro ");
    const size_t unit_count = DC_ARRAY_SIZE(base_units) - !is_charge;
    for (size_t prefix_size = 0; prefix_size < text.size && prefix_size <= max_prefix_size;
         prefix_size++)
        for (size_t i = 0; i < unit_count; i++)
            if (is_spelling(dc_str_skip(text, prefix_size), &base_units[i]))
                return apply_si_prefix(&base_units[i], (dc_str){text.data, prefix_size});
    return DC_UNIT(DC_NO_UNIT, 1);
}

dc_physical_unit dc_parse_unit(dc_str text)
{
    return parse_unit(text, false);
}

const char *dc_quantity_get_symbol(dc_quantity quantity)
{
    static const char *const symbols[] = {
        [DC_NO_UNIT] = "", [DC_SECONDS] = "s", [DC_AMPERES] = "A", [DC_VOLTS] = "V",
        [DC_WATTS] = "W",  [DC_JOULES] = "J",  [DC_HERTZ] = "Hz",  [DC_COULOMBS] = "C",
    };
    return symbols[quantity];
}

dc_str dc_consume_word(dc_str *text)
{
    while (text->size && !is_word_char(text->data[0]))
        *text = dc_str_skip(*text, 1);
    dc_str word = {text->data, 0};
    while (word.size < text->size && is_word_char(text->data[word.size]))
        word.size++;
    *text = dc_str_skip(*text, word.size);
    return word;
}

/* Whether a `suffix` that parses as a unit is really part of the name, as in "Channel A" and
 * "current min". "P_W" is a power in watts, not picowatts. */
static bool is_label_suffix(dc_str name, dc_str suffix, dc_physical_unit unit)
{
    if (unit.quantity == DC_COULOMBS && dc_name_is_one_of(suffix, "as gas pas"))
        return !dc_name_contains_any(name, charge_keywords);
    return dc_name_is_one_of(suffix, "min pa ga pw h") ||
           (suffix.size == 1 && dc_name_is_one_of(name, "channel ch chan probe input port rail"));
}

/* Sets the header's unit and name from the first pair of brackets that contains only a unit;
 * "(0.1 mA)" and "(A/s)" do not qualify. Returns true if there is such a pair or if the header ends
 * in a bracket, since no unit suffix is then possible. */
static bool parse_bracketed_unit(dc_column_header *header, bool is_charge)
{
    static const struct {
        const char *open, *close;
    } brackets[] = {{"(", ")"}, {"[", "]"}, {"\xef\xbc\x88", "\xef\xbc\x89"} /* full width */};
    bool ends_in_bracket = false;
    for (size_t i = 0; i < DC_ARRAY_SIZE(brackets); i++)
        for (dc_str remaining = header->text; dc_str_skip_past(&remaining, brackets[i].open);) {
            const char *content = remaining.data;
            if (!dc_str_skip_past(&remaining, brackets[i].close))
                break;
            ends_in_bracket |= dc_str_trim(remaining).size == 0;
            header->unit = parse_unit(
                dc_str_from_range(content, remaining.data - strlen(brackets[i].close)), is_charge);
            dc_str name = dc_str_from_range(header->text.data, content - strlen(brackets[i].open));
            if (header->unit.quantity) {
                header->name = name.size ? dc_str_trim(name) : header->text;
                return true;
            }
        }
    return ends_in_bracket;
}

dc_column_header dc_parse_column_header(dc_str text)
{
    dc_column_header header = {.text = text, .name = text, .unit = DC_UNIT(DC_NO_UNIT, 1)};
    bool is_charge = dc_name_contains_any(text, charge_keywords);
    if (parse_bracketed_unit(&header, is_charge))
        return header;
    /* Use the longest suffix that is a unit, so that "m A" is not parsed as "A". The "DC" in "V DC"
     * and the "in" in "time in s" are ignored. */
    dc_str remaining = text, name = {text.data, 0};
    for (dc_str word = dc_consume_word(&remaining); word.size; word = dc_consume_word(&remaining)) {
        dc_str suffix = dc_str_from_range(word.data, text.data + text.size);
        dc_physical_unit unit =
            parse_unit(dc_name_is_one_of(remaining, "dc") ? word : suffix, is_charge);
        if (unit.quantity && !is_label_suffix(name, suffix, unit))
            return (dc_column_header){.text = text, .name = name.size ? name : text, .unit = unit};
        if (!dc_str_equal_ignore_case(word, "in"))
            name = dc_str_from_range(text.data, word.data + word.size);
    }
    return header;
}

bool dc_name_equal(dc_str a, dc_str b)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.size && !is_word_char(a.data[i]))
            i++;
        while (j < b.size && !is_word_char(b.data[j]))
            j++;
        if (i == a.size || j == b.size)
            return i == a.size && j == b.size;
        if ((a.data[i] | 32) != (b.data[j] | 32))
            return false;
    }
}

bool dc_name_is_one_of(dc_str name, const char *candidates)
{
    for (dc_str remaining = dc_str_from_cstr(candidates); remaining.size;)
        if (dc_name_equal(name, dc_str_consume_token(&remaining, ' ')))
            return true;
    return false;
}

bool dc_name_contains_any(dc_str name, const char *candidates)
{
    for (dc_str remaining = name; remaining.size;)
        if (dc_name_is_one_of(dc_consume_word(&remaining), candidates))
            return true;
    return dc_name_is_one_of(name, candidates);
}
