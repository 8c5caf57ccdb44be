/* The measurement loop of an A/B test: pairs of blocks in random order, until a stop condition. It
 * reaches the clock, the model and the sensors only through a dc_ab_device, so a simulated device
 * runs the same code. */
#ifndef DC_ABTEST_EXPERIMENT_H
#define DC_ABTEST_EXPERIMENT_H

#include "abtest/result_file.h"

typedef struct {
    void *context;
    double (*get_time_s)(void *context);
    decrest_status (*wait_until)(void *context, double time_s, decrest_error *err);
    decrest_status (*run_inference)(void *context, bool is_split, double *latency_s,
                                    decrest_error *err);
    decrest_conditions (*read_sensors)(void *context);
} dc_ab_device;

typedef struct {
    dc_pool *pool; /* owns the blocks */
    dc_ab_device device;
    dc_ab_record *record;       /* has the settings and any earlier blocks; receives the new ones */
    const dc_ab_writer *writer; /* may be NULL */

    /* As in decrest_ab_test_options. */
    uint32_t max_pair_count;
    double min_charge_percent;
    const decrest_observer *observer; /* may be NULL */

    const char *stop_reason; /* set on success; a static string */
} dc_ab_experiment;

decrest_status dc_ab_experiment_run(dc_ab_experiment *experiment, decrest_error *err);

#endif
