/* The alarms of Qualcomm's battery current limiter (BCL), from /proc/interrupts. Android lets the
 * adb shell read that file, but not an app. A line has a count for each CPU:
 *
 *     245:     3     0     pmic_arb 74448988 Edge      bcl-lvl0 */
#include "base/number.h"
#include "sensors/sysfs.h"

#include <stdio.h>

/* A file without these interrupts is rarely reread: it is long, and Android logs each denial. */
static const double retry_period_s = 60;

typedef struct {
    char path[sizeof(dc_path_buffer)];
    double next_read_s;
} interrupt_table;

/* Adds the line's counts to *total, which starts as NAN, if it belongs to a BCL alarm level. */
static void add_line(dc_str line, double *total)
{
    line = dc_str_trim(line);
    if (!dc_str_matches_glob(line, dc_str_from_cstr("*:* bcl-*lvl[0-9]")))
        return;
    dc_str_consume_token(&line, ':');
    uint64_t count;
    for (line = dc_str_trim(line); dc_consume_uint(&line, &count) && dc_str_has_prefix(line, " ");
         line = dc_str_trim(line))
        *total = (isnan(*total) ? 0 : *total) + (double)count;
}

/* Returns NAN if there is no BCL interrupt. A line that fills the buffer, which takes hundreds of
 * CPUs, ends the search. */
static double sum_counts(int descriptor)
{
    char buffer[4096];
    double total = NAN;
    dc_str pending = {buffer, 0};
    for (ptrdiff_t size; (size = dc_system_read(descriptor, buffer + pending.size,
                                                sizeof buffer - pending.size)) > 0;) {
        pending = (dc_str){buffer, pending.size + (size_t)size};
        while (memchr(pending.data, '\n', pending.size))
            add_line(dc_str_consume_token(&pending, '\n'), &total);
        pending.data = memmove(buffer, pending.data, pending.size);
    }
    add_line(pending, &total);
    return total;
}

static void read_interrupts(void *state, const char *directory, dc_sensor_poll *poll)
{
    interrupt_table *table = state;
    if (*table->path && poll->now_s < table->next_read_s)
        return;
    snprintf(table->path, sizeof table->path, "%s/interrupts", directory);
    double count = NAN;
    int descriptor = dc_system_open(table->path);
    if (descriptor >= 0) {
        count = sum_counts(descriptor);
        dc_system_close(descriptor);
    }
    table->next_read_s = poll->now_s + (isnan(count) ? retry_period_s : 0);
    dc_poll_report_value(poll, &poll->readings.conditions.throttling.bcl_interrupt_count, count,
                         table->path);
}

const dc_sensor_source dc_bcl_interrupts_source = {
    .directory = "/proc",
    .state_size = sizeof(interrupt_table),
    .read = read_interrupts,
};
