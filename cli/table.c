#include "table.h"

#include "text.h"

#include <math.h>
#include <stdlib.h>

enum { COLUMN_GAP = 2 };

struct cli_cell {
    char *text;
    size_t column;
    bool is_right_aligned;
};

static void add_cell(cli_table *table, const char *text, bool is_right_aligned)
{
    if (table->cell_count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->cells = cli_resize_array(table->cells, table->capacity, sizeof *table->cells);
    }
    table->cells[table->cell_count++] = (struct cli_cell){
        .text = cli_escape_text(text),
        .column = table->next_column,
        .is_right_aligned = is_right_aligned,
    };
    table->next_column++;
}

void cli_table_add_left(cli_table *table, const char *text)
{
    add_cell(table, text, false);
}

void cli_table_add_right(cli_table *table, const char *text)
{
    add_cell(table, text, true);
}

void cli_table_add_number(cli_table *table, const cli_unit *unit, double value)
{
    char text[32] = "-";
    double scaled_value = value / unit->scale;
    if (!isnan(scaled_value))
        snprintf(text, sizeof text, fabs(scaled_value) < 1e15 ? "%.*f" : "%.*e",
                 unit->decimal_count, scaled_value);
    cli_table_add_right(table, text);
}

void cli_table_add_count(cli_table *table, size_t count)
{
    cli_table_add_number(table, &cli_integer, (double)count);
}

void cli_table_end_row(cli_table *table)
{
    table->next_column = 0;
}

void cli_table_add_titles(cli_table *table, const char *const *titles)
{
    for (; *titles; titles++)
        cli_table_add_right(table, *titles);
    cli_table_end_row(table);
}

static void add_label(cli_table *table, const cli_metric *metric, bool is_right_aligned)
{
    char text[80];
    const char *symbol = metric->unit->symbol;
    snprintf(text, sizeof text, "%s%s%s", metric->label, *metric->label && *symbol ? " " : "",
             symbol);
    add_cell(table, text, is_right_aligned);
}

void cli_table_add_metric_header(cli_table *table, const cli_metrics *metrics,
                                 const char *const *trailing_titles)
{
    size_t first_column = table->next_column;
    for (size_t i = 0; i < CLI_MAX_METRICS; i++)
        if (metrics->items[i].label)
            add_label(table, &metrics->items[i], true);
    for (size_t i = 0; trailing_titles && trailing_titles[i]; i++)
        cli_table_add_left(table, trailing_titles[i]);
    cli_table_end_row(table);

    while (table->next_column < first_column)
        cli_table_add_left(table, "");
    for (size_t i = 0; i < CLI_MAX_METRICS; i++)
        if (metrics->items[i].label)
            cli_table_add_right(table, decrest_origin_name(metrics->items[i].origin));
    cli_table_end_row(table);
}

void cli_table_add_metric_values(cli_table *table, const cli_metrics *metrics)
{
    for (size_t i = 0; i < CLI_MAX_METRICS; i++)
        if (metrics->items[i].label)
            cli_table_add_number(table, metrics->items[i].unit, metrics->items[i].value);
}

static void add_interval(cli_table *table, const cli_metric *metric)
{
    char text[80];
    double scaled_value = metric->value / metric->unit->scale;
    snprintf(text, sizeof text, "[%.3g, %.3g]", scaled_value / metric->error_factor,
             scaled_value * metric->error_factor);
    cli_table_add_left(table, text);
}

void cli_table_add_metric_rows(cli_table *table, const cli_metrics *columns, size_t column_count)
{
    for (size_t row = 0; row < CLI_MAX_METRICS; row++) {
        const cli_metric *metric = &columns[0].items[row];
        if (!metric->label)
            continue;
        add_label(table, metric, false);
        for (size_t i = 0; i < column_count; i++)
            cli_table_add_number(table, columns[i].items[row].unit, columns[i].items[row].value);
        cli_table_add_left(table, decrest_origin_name(metric->origin));
        for (size_t i = 0; metric->error_factor > 0 && i < column_count; i++)
            add_interval(table, &columns[i].items[row]);
        cli_table_end_row(table);
    }
}

void cli_table_print(cli_table *table)
{
    size_t *widths = cli_check_alloc(calloc(table->cell_count + 1, sizeof *widths));
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t width = cli_count_characters(table->cells[i].text), column = table->cells[i].column;
        if (widths[column] < width)
            widths[column] = width;
    }
    size_t deferred_padding = 0; /* printed before the next cell, so no line ends in spaces */
    for (size_t i = 0; i < table->cell_count; i++) {
        const struct cli_cell *cell = &table->cells[i];
        size_t padding = widths[cell->column] - cli_count_characters(cell->text);
        size_t space_count = deferred_padding + COLUMN_GAP + (cell->is_right_aligned ? padding : 0);
        printf("%*s%s", (int)space_count, "", cell->text);
        deferred_padding = cell->is_right_aligned ? 0 : padding;
        if (i + 1 == table->cell_count || cell[1].column == 0) {
            putchar('\n');
            deferred_padding = 0;
        }
        free(cell->text);
    }
    free(widths);
    free(table->cells);
    *table = (cli_table){0};
}
