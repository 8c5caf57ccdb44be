/* Concurrency, discovery and memory of the WebGPU unit, on a software Vulkan driver. */
#include "hardware_fixture.h"

#include "base/thread.h"
#include "ort/locate.h"
#include "ort/webgpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void require_vulkan_driver(void)
{
    if (!getenv("VK_DRIVER_FILES")) {
        print_message("VK_DRIVER_FILES is not set; `make test` sets it\n");
        skip();
    }
}

static void test_concurrency_depends_on_both_versions(void **state)
{
    (void)state;
    static const struct {
        const char *ort_version, *plugin_version;
        bool is_supported;
    } cases[] = {
        {"1.24.4", "0.5.0"},
        {"1.27.9", "0.5.0"},
        {"1.28.2", "0.5.0"},
        {"1.28.3", "0.5.0", true},
        {"1.28.10", "0.6.0", true},
        {"1.29.0", "0.5.0"},
        {"1.29.5", "0.6.0"},
        {"1.30.0", "0.5.0"},
        {"1.30.1", "0.5.0", true},
        {"1.31.0", "0.5.0", true},
        {"1.100.0", "0.10.0", true},
        {"2.0.0", "1.0.0", true},
        {"1.32.0", "0.6.0-dev", true},
        {"1.32.0", "0.4.9"},
        {"1.32.0", NULL},
        {"1.32.0", "unknown"},
        {"", "0.5.0"},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        if (dc_webgpu_is_concurrency_supported(cases[i].ort_version, cases[i].plugin_version) !=
            cases[i].is_supported)
            fail_at(__FILE__, __LINE__, "case %zu, ONNX Runtime %s: expected %d", i,
                    cases[i].ort_version, cases[i].is_supported);

    set_environment_variable("ORT_WEBGPU_EP_FORCE_LEGACY", "1");
    bool is_supported = dc_webgpu_is_concurrency_supported("1.32.0", "0.5.0");
    set_environment_variable("ORT_WEBGPU_EP_FORCE_LEGACY", NULL);
    assert_false(is_supported);
}

typedef struct {
    const dc_ort *ort;
    dc_runner_options options;
    pthread_t thread;
    decrest_status status;
    decrest_error err;
} client_state;

static void *run_client(void *argument)
{
    client_state *client = argument;
    for (int i = 0; i < 6 && client->status == DECREST_OK; i++) {
        const dc_runner *runner;
        dc_pool *pool = dc_pool_new(NULL);
        client->status = dc_runner_open(pool, client->ort, &client->options, &runner, &client->err);
        if (client->status == DECREST_OK)
            client->status = run_doubling_model(runner, NULL, 20, NULL, &client->err);
        dc_pool_free(pool);
    }
    return NULL;
}

/* Opens, runs and releases sessions on several threads, each with its own dc_ort and dc_unit.
 * Returns the number of calls into ONNX Runtime that overlapped another. */
static int count_overlapping_calls(fixture *f, const char *spec, const char *ort_version)
{
    client_state clients[4] = {0};
    const dc_model *model = open_model(f, DOUBLING_MODEL("64,64"));
    open_interposer(f);
    interposer.ort_version = ort_version;
    for (size_t i = 0; i < DC_ARRAY_SIZE(clients); i++) {
        assert_ok(f, dc_ort_open(f->pool, INTERPOSER_PATH, &clients[i].ort, &f->err));
        clients[i].options =
            (dc_runner_options){.subgraph = model,
                                .full_model = model,
                                .unit = open_unit(f, clients[i].ort, spec, NO_OPTIONS),
                                .disables_graph_capture = i % 2};
    }
    for (size_t i = 0; i < DC_ARRAY_SIZE(clients); i++)
        assert_true(dc_thread_start(&clients[i].thread, run_client, &clients[i]));
    for (size_t i = 0; i < DC_ARRAY_SIZE(clients); i++)
        pthread_join(clients[i].thread, NULL);
    for (size_t i = 0; i < DC_ARRAY_SIZE(clients); i++)
        assert_string_equal(clients[i].status ? clients[i].err.message : "", "");
    return interposer.overlapping_call_count;
}

static void test_operations_are_serialized_on_old_version(void **state)
{
    require_vulkan_driver();
    assert_int_equal(count_overlapping_calls(*state, "gpu", "1.30.0"), 0);
}

static void test_plugin_opened_by_path_is_serialized_too(void **state)
{
    fixture *f = *state;
    const char *path;
    require_vulkan_driver();
    assert_ok(f, dc_locate_library(f->pool, DC_WEBGPU_PLUGIN, &path, &f->err));
    assert_int_equal(count_overlapping_calls(f, dc_format(f->pool, "web=%s", path), "1.29.1"), 0);
}

static void test_operations_overlap_on_current_version(void **state)
{
    require_vulkan_driver();
    if (!dc_webgpu_is_concurrency_supported(open_interposer(*state)->version, "0.5.0"))
        skip();
    assert_greater_than(count_overlapping_calls(*state, "gpu", NULL), 0);
}

static void test_built_in_provider_needs_no_device(void **state)
{
    fixture *f = *state;
    require_vulkan_driver();
    const dc_ort *ort = open_interposer(f);
    const dc_model *model = open_model(f, DOUBLING_MODEL("1,32"));
    open_unit(f, ort, "gpu", NO_OPTIONS); /* registers the plugin for the interposer */
    interposer.has_built_in_webgpu = true;
    const dc_unit *unit = open_unit(f, ort, "gpu", NO_OPTIONS);
    assert_null(unit->session_options.device);
    assert_true(unit->is_serialized);

    const dc_runner_options options = {.subgraph = model, .full_model = model, .unit = unit};
    const dc_runner *runner;
    size_t copied_bytes;
    assert_ok(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err));
    assert_int_equal(runner->node_count - runner->cpu_node_count, 2);
    assert_ok(f, run_doubling_model(runner, NULL, 2, &copied_bytes, &f->err));
    assert_int_equal(copied_bytes, sizeof(float) * 2 * 32);
}

static void test_old_version_with_incomplete_assignment_is_not_rejected(void **state)
{
    fixture *f = *state;
    const dc_ort *ort;
    const dc_runner *runner;
    require_vulkan_driver();
    open_interposer(f);
    interposer.ort_version = "1.30.0";
    interposer.omits_webgpu_nodes = true;
    assert_ok(f, dc_ort_open(f->pool, INTERPOSER_PATH, &ort, &f->err));
    dc_runner_options options = {.unit = open_unit(f, ort, "gpu", NO_OPTIONS),
                                 .disables_graph_capture = true};

    /* WebGPU has no kernel for Det. */
    options.subgraph = options.full_model =
        open_model(f, "input x float32[4,4]; Relu x -> a; Det a -> y; output y");
    assert_ok(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err));
    assert_int_equal(runner->node_count, 2);
    assert_int_equal(runner->cpu_node_count, 1);
    options.subgraph = options.full_model =
        open_model(f, "input x float32[4,4]; Det x -> y; output y");
    assert_fails(f, dc_runner_open(f->pool, ort, &options, &runner, &f->err), DECREST_REFUSED,
                 "supports none of the nodes");
}

static void test_platform_gpu_is_render_node_in_device_tree(void **state)
{
    fixture *f = *state;
    write_test_file(f, "sys/class/drm/card0/device/of_node/name", BYTES("display"));
    write_test_file(f, "sys/class/drm/renderD128/device/vendor", BYTES("0x1af4"));
    assert_false(dc_has_platform_gpu("sys"));
    write_test_file(f, "sys/class/drm/renderD129/device/of_node/name", BYTES("gpu"));
    assert_true(dc_has_platform_gpu("sys"));
}

static double read_resident_mb(void)
{
    char line[128], *end;
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    strtod(line, &end); /* the virtual size */
    return strtod(end, NULL) * (double)sysconf(_SC_PAGESIZE) / 1e6;
}

/* Returns the resident size while the runner is open. */
static double run_and_release(fixture *f, const dc_ort *ort, dc_runner_options options,
                              const char *description)
{
    const dc_runner *runner;
    options.subgraph = options.full_model = open_model(f, description);
    dc_pool *pool = dc_pool_new(f->pool);
    assert_ok(f, dc_runner_open(pool, ort, &options, &runner, &f->err));
    assert_int_equal(runner->device_buffers == NULL, options.disables_graph_capture);
    assert_ok(f, run_doubling_model(runner, NULL, 2, NULL, &f->err));
    double resident_mb = read_resident_mb();
    dc_pool_free(pool);
    return resident_mb;
}

/* A software driver's buffers count in the process's resident size. */
static void test_last_runner_releases_device_memory(void **state)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* a sanitizer's allocator retains freed memory */
#endif
    fixture *f = *state;
    require_vulkan_driver();
    const dc_ort *ort = open_interposer(f);
    dc_runner_options options = {.unit = open_unit(f, ort, "gpu", NO_OPTIONS)};
    run_and_release(f, ort, options, DOUBLING_MODEL("1,32")); /* loads the driver */
    double baseline_mb = read_resident_mb();
    for (int i = 0; i < 2; i++) {
        options.disables_graph_capture = i;
        double open_mb = run_and_release(f, ort, options, DOUBLING_MODEL("1024,4096"));
        print_message("resident MB: %.0f before, %.0f open, %.0f released\n", baseline_mb, open_mb,
                      read_resident_mb());
        assert_greater_than(open_mb - baseline_mb, 32);
        assert_less_than(read_resident_mb() - baseline_mb, 12);
    }
}

/* A real driver can have code that runs when a thread that has used it exits. */
static void test_driver_stays_loaded_after_last_release(void **state)
{
    fixture *f = *state;
    const dc_ort *ort;
    require_vulkan_driver();
    dc_pool *pool = dc_pool_new(f->pool);
    assert_ok(f, dc_ort_open(pool, NULL, &ort, &f->err));
    const dc_runner_options options = {.unit = open_unit(f, ort, "gpu", NO_OPTIONS)};
    run_and_release(f, ort, options, DOUBLING_MODEL("1,32"));
    dc_pool_free(pool);

    void *driver = dlopen("libvulkan_lvp.so", RTLD_LAZY | RTLD_NOLOAD);
    assert_non_null(driver);
    dlclose(driver);
}

static void test_gpu_is_refused_in_child_forked_after_its_use(void **state)
{
    fixture *f = *state;
    require_vulkan_driver();
    const dc_ort *ort = open_interposer(f);
    dc_runner_options options = {.unit = open_unit(f, ort, "gpu", NO_OPTIONS)};
    run_and_release(f, ort, options, DOUBLING_MODEL("1,32"));
    options.subgraph = options.full_model = open_model(f, DOUBLING_MODEL("1,32"));
    pid_t child_id = fork();
    if (child_id == 0) {
        const dc_runner *runner;
        alarm(60);
        decrest_status status = dc_runner_open(f->pool, ort, &options, &runner, &f->err);
        _exit(status != DECREST_REFUSED || !strstr(f->err.message, "before a fork"));
    }
    int wait_status;
    assert_int_equal(waitpid(child_id, &wait_status, 0), child_id);
    assert_int_equal(wait_status, 0);
    run_and_release(f, ort, options, DOUBLING_MODEL("1,32"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_driver_stays_loaded_after_last_release),
        TEST(test_gpu_is_refused_in_child_forked_after_its_use),
        TEST(test_concurrency_depends_on_both_versions),
        TEST(test_last_runner_releases_device_memory),
        TEST(test_operations_are_serialized_on_old_version),
        TEST(test_plugin_opened_by_path_is_serialized_too),
        TEST(test_operations_overlap_on_current_version),
        TEST(test_built_in_provider_needs_no_device),
        TEST(test_old_version_with_incomplete_assignment_is_not_rejected),
        TEST(test_platform_gpu_is_render_node_in_device_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
