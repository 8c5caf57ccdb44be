/* strptime is no substitute: it depends on the locale, and has no fractions or zone names. */
#include "table/timestamp.h"

#include "table/scanner.h"
#include "table/unit.h"

#include <time.h>

enum { MINUTE_S = 60, HOUR_S = 3600 };

/* A date field that the text does not determine is 0. */
typedef struct {
    int year, month, day;
    int hours;
    long double seconds; /* since the start of the hour */
    int utc_offset_s;
} timestamp;

static const char *const weekday_names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                            "friday", "saturday", "sunday"};
static const char *const month_names[] = {"january",   "february", "march",    "april",
                                          "may",       "june",     "july",     "august",
                                          "september", "october",  "november", "december"};

/* An abbreviation with several meanings has the North American one; IST is India's. */
static const struct {
    int offset_minutes;
    const char *abbreviations;
} zones[] = {
    {-600, "hst"},
    {-540, "akst hdt"},
    {-480, "pst akdt"},
    {-420, "mst pdt"},
    {-360, "cst mdt"},
    {-300, "est cdt"},
    {-240, "ast edt"},
    {-210, "nst"},
    {-180, "adt brt"},
    {-150, "ndt"},
    {0, "z utc gmt wet"},
    {60, "cet mez bst west wat"},
    {120, "cest mesz eet sast cat"},
    {180, "eest msk eat"},
    {300, "pkt"},
    {330, "ist"},
    {420, "ict wib"},
    {480, "hkt sgt awst"},
    {540, "jst kst"},
    {570, "acst"},
    {600, "aest"},
    {630, "acdt"},
    {660, "aedt"},
    {720, "nzst"},
    {780, "nzdt"},
};

/* Returns the value of the next `min_count` to `max_count` digits, or -1 if there are fewer. */
static int consume_integer(dc_str *text, int min_count, int max_count)
{
    long double number = 0;
    return dc_consume_digits(text, max_count, &number) >= min_count ? (int)number : -1;
}

static bool consume_any_of(dc_str *text, const char *characters)
{
    size_t size = text->size;
    while (dc_consume_one_of(text, characters))
        continue;
    return text->size < size;
}

static dc_str consume_letters(dc_str *text)
{
    dc_str word = {text->data, 0};
    while (word.size < text->size && (unsigned)((text->data[word.size] | 32) - 'a') < 26)
        word.size++;
    *text = dc_str_skip(*text, word.size);
    return word;
}

/* Consumes one of `names`, or three or more of its first letters. Returns its 1-based index, or 0
 * if there is none. */
static int consume_name(dc_str *text, const char *const *names, size_t name_count)
{
    dc_str remaining = *text, word = consume_letters(&remaining);
    for (size_t i = 0; i < name_count && word.size >= 3; i++)
        if (word.size <= strlen(names[i]) && dc_name_equal(word, (dc_str){names[i], word.size})) {
            *text = remaining;
            return (int)i + 1;
        }
    return 0;
}

/* Consumes a date such as "2024-01-31", "20240131", "31.01.2024", "01/31/24" or "01-31". */
static bool consume_numeric_date(dc_str *text, timestamp *time)
{
    size_t size = text->size;
    int first = consume_integer(text, 1, 4);
    bool starts_with_year = size - text->size == 4;
    char separator = dc_consume_one_of(text, "-/.");
    int second = consume_integer(text, 1, 2);
    if (first < 0 || second < 0)
        return false;
    if (dc_consume_one_of(text, "-/.") != separator)
        return !starts_with_year && separator && separator != '.';
    int third = consume_integer(text, 1, starts_with_year ? 2 : 4);
    if (starts_with_year)
        *time = (timestamp){.year = first, .month = second, .day = third};
    else if (separator == '.' && third > 99 && second <= 12)
        *time = (timestamp){.year = third, .month = second, .day = first};
    return third >= 0;
}

/* Consumes a date such as "31-Jan-2024", "2024-Jan-31", "January 31, 2024" or "Jan 31". */
static bool consume_named_date(dc_str *text, timestamp *time)
{
    static const char separators[] = " -/.,";
    int first = consume_integer(text, 1, 4);
    consume_any_of(text, separators);
    time->month = consume_name(text, month_names, DC_ARRAY_SIZE(month_names));
    if (first < 0) {
        consume_any_of(text, separators);
        first = consume_integer(text, 1, 2);
    }
    dc_str remaining = *text;
    consume_any_of(&remaining, separators);
    int second = consume_integer(&remaining, 1, 4);
    if (second < 0 || (second < 100 && dc_str_has_prefix(remaining, ":"))) {
        time->day = first; /* `second` is the hour */
    } else {
        *text = remaining;
        time->day = first > 31 ? second : first;
        time->year = first > 31 ? first : second < 100 ? 2000 + second : second;
    }
    return time->month && time->day > 0;
}

/* Consumes the day count of an elapsed time, as in "0 days 00:00:01". */
static bool consume_day_count(dc_str *text, timestamp *time)
{
    int day_count = consume_integer(text, 1, 4);
    *time = (timestamp){.year = 1970, .month = 1, .day = 1 + day_count};
    return day_count >= 0 &&
           (dc_str_consume_prefix(text, " days") || dc_str_consume_prefix(text, " day"));
}

/* Consumes a date and the separator after it. Changes nothing if there is none. */
static bool consume_date(dc_str *text, timestamp *time)
{
    static bool (*const parsers[])(dc_str *, timestamp *) = {consume_numeric_date,
                                                             consume_named_date, consume_day_count};
    for (size_t i = 0; i < DC_ARRAY_SIZE(parsers); i++) {
        dc_str remaining = *text;
        timestamp date = {0};
        if (parsers[i](&remaining, &date) && consume_any_of(&remaining, "Tt _,:-")) {
            *text = remaining;
            *time = date;
            return true;
        }
    }
    return false;
}

/* Consumes hh:mm:ss[.digits], hh:mm:ss:mmm, or a spreadsheet's mm:ss.digits. After a complete date,
 * the colons may be hyphens, points or absent. */
static bool consume_time(dc_str *text, bool has_date, timestamp *time)
{
    const char *separators = time->year ? ":-." : ":";
    int hours = consume_integer(text, 1, has_date ? 2 : 4);
    if (hours < 0 || !(dc_consume_one_of(text, separators) || time->year))
        return false;
    int minutes = consume_integer(text, 1, 2), seconds;
    if (!has_date && text->size > 1 && strchr(".,", text->data[0])) {
        seconds = minutes;
        minutes = hours;
        hours = 0;
    } else {
        dc_consume_one_of(text, separators);
        seconds = consume_integer(text, 1, 2);
    }
    long double fraction = 0;
    char mark = dc_consume_one_of(text, ".,:");
    int fraction_digits = mark ? dc_consume_digits(text, DC_MAX_DIGITS, &fraction) : 0;
    if (mark == ':' && fraction_digits < 3)
        fraction_digits = 3; /* an integer count of milliseconds */
    time->hours = hours;
    time->seconds =
        minutes * MINUTE_S + seconds + dc_scale_by_power_of_ten(fraction, -fraction_digits);
    return minutes >= 0 && seconds >= 0;
}

static void consume_meridiem(dc_str *text, timestamp *time)
{
    dc_str remaining = *text;
    dc_str_consume_prefix(&remaining, "\xe2\x80\xaf"); /* U+202F NARROW NO-BREAK SPACE */
    consume_any_of(&remaining, " ");
    dc_str word = dc_str_consume_token(&remaining, ' ');
    if (dc_name_is_one_of(word, "am pm")) {
        time->hours = time->hours % 12 + (dc_name_is_one_of(word, "pm") ? 12 : 0);
        *text = remaining;
    }
}

/* Consumes a UTC offset such as "+01", "-0500" or "+05:30", if there is one. */
static bool consume_offset(dc_str *text, int min_hour_digits, timestamp *time)
{
    dc_str remaining = dc_str_trim(*text);
    char sign = dc_consume_one_of(&remaining, "+-");
    int hours = consume_integer(&remaining, min_hour_digits, 2), minutes = 0;
    if (dc_consume_one_of(&remaining, ":") || dc_starts_with_digit(remaining))
        minutes = consume_integer(&remaining, 2, 2);
    if (!sign || hours < 0 || minutes < 0)
        return false;
    time->utc_offset_s = (sign == '-' ? -1 : 1) * (hours * HOUR_S + minutes * MINUTE_S);
    *text = remaining;
    return true;
}

/* Consumes an abbreviation such as "EST", if there is one. An unknown one has the offset 0. */
static bool consume_abbreviation(dc_str *text, timestamp *time)
{
    dc_str remaining = dc_str_trim(*text), word = consume_letters(&remaining);
    size_t index = 0;
    while (index < DC_ARRAY_SIZE(zones) && !dc_name_is_one_of(word, zones[index].abbreviations))
        index++;
    if (index < DC_ARRAY_SIZE(zones))
        time->utc_offset_s = zones[index].offset_minutes * MINUTE_S;
    else if (word.size < 3 || word.size > 5 || word.data[word.size - 1] != 'T')
        return false;
    *text = remaining;
    return true;
}

/* Consumes an offset, an abbreviation or both, as in "GMT+1" and "-0500 EST". */
static void consume_zone(dc_str *text, timestamp *time)
{
    timestamp ignored;
    if (consume_offset(text, 2, time))
        consume_abbreviation(text, &ignored);
    else if (consume_abbreviation(text, time))
        consume_offset(text, 1, time);
}

/* Whether `text` is a zone's long name, such as "Europe/Paris" or "(Eastern Standard Time)". */
static bool is_zone_name(dc_str text)
{
    bool is_bracketed = dc_consume_one_of(&text, "([");
    dc_str word = consume_letters(&text);
    if (is_bracketed && dc_name_is_one_of(word, "utc gmt"))
        return true;
    if (word.size < 2 || (!is_bracketed && !dc_str_has_prefix(text, "/")))
        return false;
    while (consume_any_of(&text, is_bracketed ? "/_-. " : "/_-"))
        consume_letters(&text);
    dc_consume_one_of(&text, ")]");
    return text.size == 0;
}

/* Returns the Unix time at which the date starts. Each thread caches its last result, because
 * consecutive rows have the same date and timegm takes a process-wide lock. */
static time_t get_midnight_unix_time(const timestamp *time)
{
    static _Thread_local struct {
        int year, month, day;
        time_t unix_time;
    } cache;
    if (time->year != cache.year || time->month != cache.month || time->day != cache.day) {
        struct tm date = {
            .tm_year = time->year - 1900, .tm_mon = time->month - 1, .tm_mday = time->day};
        cache.year = time->year;
        cache.month = time->month;
        cache.day = time->day;
        cache.unix_time = timegm(&date);
    }
    return cache.unix_time;
}

bool dc_parse_timestamp(dc_str text, long double *time_s)
{
    timestamp time = {0};
    if (dc_str_has_prefix(text, "[") && text.data[text.size - 1] == ']')
        text = (dc_str){text.data + 1, text.size - 2};
    if (consume_name(&text, weekday_names, DC_ARRAY_SIZE(weekday_names)))
        consume_any_of(&text, " ,.");
    if (!consume_time(&text, consume_date(&text, &time), &time))
        return false;
    consume_meridiem(&text, &time);
    consume_zone(&text, &time);
    text = dc_str_trim(text);
    if (time.month && !time.year && text.size == 4)
        time.year = consume_integer(&text, 4, 4);
    if (time.year < 0 || (text.size && !is_zone_name(text)))
        return false;
    *time_s = (long double)(time.year ? get_midnight_unix_time(&time) : 0) +
              (time.hours * HOUR_S - time.utc_offset_s) + time.seconds;
    return true;
}
