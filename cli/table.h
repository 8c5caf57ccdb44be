/* Aligned tables on stdout. A metric's origin is its provenance: measured, compiled (read from the
 * NPU compiler's schedule), estimated or simulated. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "units.h"

#include <decrest/base.h>

/* A number with its label, unit and provenance. */
typedef struct {
    const char *label; /* NULL omits the metric from the table */
    const cli_unit *unit;
    decrest_origin origin;
    double value;        /* in the library's unit */
    double error_factor; /* if above 0, the 95% interval is [value / factor, value * factor] */
} cli_metric;

/* Initializers of a cli_metric. */
#define CLI_METRIC_WITH_FACTOR(text, display_unit, source, number, factor)                         \
    {.label = (text),                                                                              \
     .unit = (display_unit),                                                                       \
     .origin = (source),                                                                           \
     .value = (double)(number),                                                                    \
     .error_factor = (factor)}
#define CLI_METRIC(label, unit, origin, value) CLI_METRIC_WITH_FACTOR(label, unit, origin, value, 0)
#define CLI_MEASURED(label, unit, value) CLI_METRIC(label, unit, DECREST_MEASURED, value)
#define CLI_COMPILED(label, unit, value) CLI_METRIC(label, unit, DECREST_COMPILED, value)
#define CLI_ESTIMATED(label, unit, value) CLI_METRIC(label, unit, DECREST_ESTIMATED, value)
#define CLI_SIMULATED(label, unit, value) CLI_METRIC(label, unit, DECREST_SIMULATED, value)

enum { CLI_MAX_METRICS = 13 };

/* Unused items are zero, and so are omitted. */
typedef struct {
    cli_metric items[CLI_MAX_METRICS];
} cli_metrics;

/* All zeros is an empty table. Rows may differ in length. */
typedef struct {
    struct cli_cell *cells;
    size_t cell_count, capacity;
    size_t next_column;
} cli_table;

/* A NULL-terminated array of column titles. */
#define CLI_TITLES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each appends one cell to the current row. Numbers are right-aligned, and NAN is "-". */
void cli_table_add_left(cli_table *table, const char *text);
void cli_table_add_right(cli_table *table, const char *text);
void cli_table_add_number(cli_table *table, const cli_unit *unit, double value);
void cli_table_add_count(cli_table *table, size_t count);

void cli_table_end_row(cli_table *table);

/* Appends a right-aligned cell for each of `titles`, and ends the row. */
void cli_table_add_titles(cli_table *table, const char *const *titles);

/* Completes a header with the label of each metric and then the left-aligned `trailing_titles`,
 * which may be NULL. Adds a second row with the origin of each metric. */
void cli_table_add_metric_header(cli_table *table, const cli_metrics *metrics,
                                 const char *const *trailing_titles);

/* Appends a cell with the value of each metric. */
void cli_table_add_metric_values(cli_table *table, const cli_metrics *metrics);

/* Adds a row for each metric of columns[0]: its label, its value in each column, its origin, and
 * its confidence interval in each column if it has an error factor. */
void cli_table_add_metric_rows(cli_table *table, const cli_metrics *columns, size_t column_count);

/* Prints the table, and frees its cells. */
void cli_table_print(cli_table *table);

#endif
