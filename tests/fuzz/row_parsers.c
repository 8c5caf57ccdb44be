/* Compares the fast CSV row parser with the general one. The first line of the input is the schema:
 * the separator ("n" for none), the decimal mark, and a letter for each column. */
#include "driver/target.h"

#include "base/text.h"
#include "capture/fast_parser.h"

#include <float.h>
#include <math.h>

enum { UNIX_ORIGIN_S = 1700000000 };

static dc_text_column parse_column(char letter)
{
    const dc_physical_unit seconds = DC_UNIT(DC_SECONDS, 1), volts = DC_UNIT(DC_VOLTS, 1);
    switch (letter) {
    case 't': return (dc_text_column){.role = DC_ROLE_TIME, .unit = seconds};
    case 'T':
        return (dc_text_column){.role = DC_ROLE_TIME, .unit = seconds, .origin = UNIX_ORIGIN_S};
    case 's': return (dc_text_column){.role = DC_ROLE_SIGNAL, .unit = DC_UNIT(DC_AMPERES, 1e-3)};
    case 'v': return (dc_text_column){.role = DC_ROLE_VOLTAGE, .unit = volts};
    case 'p': return (dc_text_column){.role = DC_ROLE_PIN, .unit = volts, .pin_mask = 4};
    case 'P': return (dc_text_column){.role = DC_ROLE_PACKED_PINS, .pin_mask = UINT8_MAX};
    case 'd': return (dc_text_column){.role = DC_ROLE_DEVICE_ID, .device_id = {"0", 1}};
    case 'c':
        return (dc_text_column){.role = DC_ROLE_CONSTANT_ID, .device_id = {"0", 1}, .id_mask = 1};
    default: return (dc_text_column){.role = DC_ROLE_UNUSED};
    }
}

/* Returns false unless `line` is valid, and has a signal. */
static bool parse_schema(dc_str line, dc_text_schema *schema)
{
    if (line.size < 3 || line.size > 16 || !line.data[0] || !strchr(",;\t| n", line.data[0]))
        return false;
    schema->format.separator = (char)(line.data[0] == 'n' ? '\n' : line.data[0]);
    schema->format.decimal_mark = (char)(strchr(".,", line.data[1]) ? line.data[1] : 0);
    schema->format.columns.count = line.size - 2;
    unsigned role_mask = 0;
    for (size_t i = 0; i < schema->format.columns.count; i++) {
        dc_text_column *column = &schema->columns[i];
        *column = parse_column(line.data[2 + i]);
        if (role_mask >> column->role & 1)
            column->role = DC_ROLE_UNUSED;
        role_mask |= 1u << column->role;
        if (column->role != DC_ROLE_UNUSED)
            schema->parsed_column_count = i + 1;
        if (column->role == DC_ROLE_TIME)
            schema->time_column = column;
    }
    schema->has_device_id = role_mask >> DC_ROLE_DEVICE_ID & 1;
    return role_mask >> DC_ROLE_SIGNAL & 1;
}

/* The general parser rounds to a long double before it subtracts the origin. */
static bool is_same_value(double actual, double expected, int64_t origin)
{
    double tolerance = 8 * DBL_EPSILON * fabs(expected) + (double)(4 * LDBL_EPSILON * origin);
    return actual == expected || fabs(actual - expected) <= tolerance ||
           (isnan(actual) && isnan(expected));
}

static void check_same_rows(const dc_text_schema *schema, const dc_row_batch *actual,
                            const dc_row_batch *expected)
{
    FUZZ_CHECK(actual->count == expected->count);
    FUZZ_CHECK((actual->changed_id_mask & expected->changed_id_mask) == expected->changed_id_mask);
    FUZZ_CHECK(memcmp(actual->pin_levels, expected->pin_levels, expected->count) == 0);
    for (size_t i = 0; i < schema->parsed_column_count; i++) {
        const dc_text_column *column = &schema->columns[i];
        for (size_t row = 0; column->role <= DC_ROLE_TIME && row < expected->count; row++)
            FUZZ_CHECK(is_same_value(actual->values[column->role][row],
                                     expected->values[column->role][row], column->origin));
    }
}

decrest_status fuzz_read(dc_pool *pool, const char *path, decrest_error *err)
{
    const dc_file *file;
    dc_text_schema *schema;
    DC_TRY(dc_file_map(pool, path, &file, err));
    DC_CHECK_ALLOC(schema = DC_NEW(pool, dc_text_schema, 1));
    dc_str rows = file->bytes;
    if (!parse_schema(dc_consume_line(&rows), schema))
        return DECREST_OK;

    char *padded_rows;
    dc_fast_parser *parser;
    dc_row_batch fast_batch, general_batch;
    size_t capacity = 1 + rows.size % 509;
    DC_CHECK_ALLOC(padded_rows = DC_NEW(pool, char, rows.size + DC_ROW_PADDING_BYTES));
    DC_CHECK_ALLOC(parser = dc_fast_parser_create(pool, schema));
    DC_CHECK_ALLOC(dc_row_batch_init(pool, capacity, &fast_batch));
    DC_CHECK_ALLOC(dc_row_batch_init(pool, capacity, &general_batch));
    memcpy(padded_rows, rows.data, rows.size);
    memset(padded_rows + rows.size, '\n', DC_ROW_PADDING_BYTES);

    /* Continues after each invalid row, and whenever the batch is full. */
    for (const char *cursor = padded_rows, *end = cursor + rows.size; cursor < end;) {
        dc_str text = dc_str_from_range(cursor, end);
        dc_row_parse_result fast = dc_fast_parser_parse_rows(parser, text, &fast_batch);
        dc_row_parse_result general = dc_parse_rows(schema, text, &general_batch);
        check_same_rows(schema, &fast_batch, &general_batch);
        FUZZ_CHECK(fast.next_row == general.next_row && !fast.error == !general.error);
        if (!general.error && general_batch.count < capacity)
            break;
        cursor = general.error ? dc_find_line_break(general.next_row) : general.next_row;
    }
    return DECREST_OK;
}
