/* One step of a supply-voltage sweep, which runs one model variant at one voltage to see whether
 * the device throttles, and its row in the sweep's CSV file. */
#ifndef DC_SWEEP_STEP_H
#define DC_SWEEP_STEP_H

#include "table/table.h"

#include <decrest/sweep.h>

/* The first line of a sweep file is DC_SWEEP_SIGNATURE, followed by the format version. */
#define DC_SWEEP_SIGNATURE "# decrest sweep format "
enum { DC_SWEEP_FORMAT_VERSION = 1, DC_MAX_SWEEP_FILE_BYTES = 16 << 20 };

typedef enum {
    DC_STEP_STEADY,             /* not throttled */
    DC_STEP_THROTTLED,          /* by the hardware */
    DC_STEP_SOFTWARE_THROTTLED, /* by the operating system, because the state of charge is low */
    DC_STEP_CURRENT_LIMITED,    /* by the supply, which invalidates the step */
    DC_STEP_SHUTDOWN,
    DC_STEP_STATE_COUNT,
} dc_step_state;

/* The values of the "state" column. */
extern const char *const dc_step_state_names[DC_STEP_STATE_COUNT];

/* An unknown value is NAN. */
typedef struct {
    const char *variant;       /* its name */
    double peak_a;             /* of the variant */
    double repeat;             /* the pass number, from 1; a double, like every numeric column */
    double set_v;              /* the supply's voltage setpoint */
    double measured_v, idle_a; /* read from the supply after the inferences */
    double mean_latency_s, median_latency_s, max_latency_s;
    double throttled_fraction; /* of the inferences */
    double temperature_c, battery_percent, npu_hz, gpu_hz, cpu_hz, dram_hz;
    bool is_simulated;
    dc_step_state state;
} dc_sweep_step;

typedef DC_LIST(dc_sweep_step) dc_sweep_step_list;

/* Returns a step whose measurements are NAN. It borrows variant->name. */
dc_sweep_step dc_sweep_step_create(const decrest_sweep_variant *variant, uint32_t repeat,
                                   int voltage_mv);

/* Each appends one line. An allocation failure sets buffer->has_failed. */
void dc_sweep_csv_append_header(dc_buffer *buffer);
void dc_sweep_csv_append_row(dc_buffer *buffer, const dc_sweep_step *step);

/* Sets *is_sweep if `text` is a sweep file. Fails if its format version is too new. */
decrest_status dc_sweep_csv_detect(const char *path, dc_str text, bool *is_sweep,
                                   decrest_error *err);

/* Appends the rows of `text` to *steps. A truncated last row is ignored. */
decrest_status dc_sweep_csv_parse(dc_pool *pool, const char *path, dc_str text,
                                  dc_sweep_step_list *steps, decrest_error *err);

/* Parses a current or a voltage. Fails unless it is above 0 and at most 100 in SI units, and any
 * unit on the cell or the column is one of `quantity`. */
decrest_status dc_sweep_csv_parse_quantity(const dc_table *table, const dc_table_row *row,
                                           uint32_t column, dc_quantity quantity, double *value,
                                           decrest_error *err);

#endif
