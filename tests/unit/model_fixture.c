#include "model_fixture.h"

decrest_status open_cpu_runner(model_harness *harness, dc_subgraph_spec spec,
                               const dc_runner **runner)
{
    fixture *f = harness->f;
    dc_runner_options options = {.full_model = harness->info.model, .unit = &harness->cpu};
    DC_TRY(dc_partition_extract_subgraph(f->pool, &harness->info, &harness->partition, &spec,
                                         &options.subgraph, &f->err));
    return dc_runner_open(f->pool, harness->binding_options.ort, &options, runner, &f->err);
}

model_harness *open_model_harness(fixture *f, const char *description)
{
    model_harness *harness = DC_NEW(f->pool, model_harness, 1);
    const dc_ort *ort;
    harness->f = f;
    if (description)
        write_test_file(f, "model.onnx", build_test_model(f, description));
    assert_ok(f, dc_ort_open(f->pool, NULL, &ort, &f->err));
    harness->binding_options = (dc_binding_options){
        .info = &harness->info, .ort = ort, .output_store = dc_output_store_new(f->pool)};
    assert_ok(f, dc_model_info_open(f->pool, &(decrest_source){.path = "model.onnx"},
                                    &(decrest_runtime_options){0}, &harness->info, &f->err));
    assert_ok(f, dc_partition_create(f->pool, &harness->info, true, &harness->partition, &f->err));
    assert_ok(f, dc_unit_open(f->pool, ort, "cpu", STRINGS("cpu.threads=1"), true, &harness->cpu,
                              &f->err));
    dc_subgraph_spec full_model = {.end_stage = harness->partition.stages.count};
    assert_ok(f, open_cpu_runner(harness, full_model, &harness->runner));
    assert_ok(f, dc_model_info_set_graph_io(f->pool, &harness->info, harness->runner, &f->err));
    return harness;
}

test_request *create_test_request(model_harness *harness)
{
    fixture *f = harness->f;
    test_request *request = DC_NEW(f->pool, test_request, 1);
    assert_ok(f, dc_binding_create(f->pool, &harness->binding_options, &request->request,
                                   &request->binding, &f->err));
    dc_binding_reset(request->binding);
    return request;
}

void complete_test_request(model_harness *harness, test_request *request)
{
    fixture *f = harness->f;
    assert_ok(f, dc_runner_run(harness->runner, dc_binding_get_table(request->binding), &f->err));
    assert_ok(f, dc_binding_deliver(request->binding, &f->err));
}

void run_test_request(model_harness *harness, test_request *request)
{
    assert_ok(harness->f, dc_binding_bind(request->binding, &harness->f->err));
    complete_test_request(harness, request);
}
