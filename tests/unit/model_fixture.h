/* A model's info, partition and CPU runners, for tests of src/model that need no engine. A stage is
 * a range of the model's nodes, and a runner is an ONNX Runtime session of consecutive stages. */
#ifndef TESTS_UNIT_MODEL_FIXTURE_H
#define TESTS_UNIT_MODEL_FIXTURE_H

#include "support.h"

#include "model/binding.h"

typedef struct {
    fixture *f;
    dc_model_info info;
    dc_partition partition;
    dc_unit cpu;
    const dc_runner *runner; /* of the full model */
    dc_binding_options binding_options;
} model_harness;

typedef struct {
    decrest_request request;
    dc_binding *binding;
} test_request;

/* Opens model.onnx, after writing it with build_test_model() unless `description` is NULL. */
model_harness *open_model_harness(fixture *f, const char *description);

decrest_status open_cpu_runner(model_harness *harness, dc_subgraph_spec spec,
                               const dc_runner **runner);

/* The result has been reset, as by decrest_acquire(). */
test_request *create_test_request(model_harness *harness);

/* Runs the full model for a bound request, and delivers its outputs. */
void complete_test_request(model_harness *harness, test_request *request);

/* Binds and completes the request. */
void run_test_request(model_harness *harness, test_request *request);

#endif
