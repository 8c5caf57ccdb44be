/* A load test: one or more models that are opened, warmed up and measured together. It implements
 * both decrest_loadgen_run and decrest_workload_run. */
#ifndef DC_LOADGEN_LOAD_TEST_H
#define DC_LOADGEN_LOAD_TEST_H

#include "loadgen/driver.h"

typedef struct {
    const dc_call *call;

    /* `output_directory` and `duration_s` are ignored: each driver has its own. */
    const decrest_workload_options *options;

    /* Each has options->model_count items. */
    dc_load_driver *drivers;
    decrest_loadgen_result *results;

    decrest_workload_result *result;     /* its `models` are `results` */
    const dc_load_driver *failed_driver; /* the one that caused the latest error, if any did */
} dc_load_test;

/* Applies the loads until every runtime has activated its best plan. None is in flight on success.
 */
decrest_status dc_load_test_warm_up(dc_load_test *test, decrest_error *err);

/* Applies the loads, fills in the results except their names, and writes the requested files. */
decrest_status dc_load_test_measure(dc_load_test *test, decrest_error *err);

#endif
