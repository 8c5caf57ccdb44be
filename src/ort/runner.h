/* A runner executes one subgraph of a model on one compute unit (CPU, GPU or NPU). Its inputs and
 * outputs are in a tensor table, which holds one inference's values.
 *
 * Several threads may run a CPU runner at once, each with its own table. Other runners take one
 * thread at a time. Different runners are independent: where ONNX Runtime's WebGPU provider is not
 * thread-safe (dc_unit.is_serialized), opening, each step of a run, and freeing the runner's pool
 * wait for a process-wide lock. Freeing the last WebGPU runner releases the GPU's memory. */
#ifndef DC_ORT_RUNNER_H
#define DC_ORT_RUNNER_H

#include "base/cache.h"
#include "onnx/context_model.h"
#include "ort/tensor_table.h"
#include "ort/unit.h"

typedef struct {
    const dc_model *subgraph;
    const dc_model *full_model; /* its tensor indices are those of the tensor table */
    const dc_context_model
        *context; /* NULL unless `subgraph` is precompiled, and derives from it */
    const dc_unit *unit;
    const dc_cache *cache; /* for the compiled EPContext model; may be NULL */
    dc_digest cache_key;
    bool disables_graph_capture;

    /* Makes QNN copy all tensors, including those from the unit's shared allocator. QNN registers a
     * shared buffer at its first run, which can fail. So validate a runner that uses_shared_memory
     * on such buffers, and reopen it with this flag if that run fails. */
    bool disables_shared_memory;
} dc_runner_options;

typedef struct {
    const dc_unit *unit;
    const dc_session *session;

    /* Each array has tensor_count entries: the inputs, followed by the outputs. */
    size_t input_count, tensor_count;
    const char **names;
    uint32_t *tensors; /* indices in the tensor table */
    dc_type *types;
    OrtValue **device_buffers; /* NULL without graph capture: runs then use the table's values */

    size_t node_count, cpu_node_count; /* all nodes, and those that fall back to the CPU */
    bool uses_shared_memory;           /* it does not copy tensors from unit->shared_allocator */
} dc_runner;

/* With graph capture, the WebGPU provider replays commands that it recorded on all-zero inputs. The
 * recording omits some, such as the copy in a Reshape, so the caller must validate the runner's
 * outputs. */
decrest_status dc_runner_open(dc_pool *pool, const dc_ort *ort, const dc_runner_options *options,
                              const dc_runner **runner, decrest_error *err);

/* The first step of dc_runner_open, for a caller that creates the session itself. Fills in the
 * counts, `names`, `tensors` and the inputs' `types`. */
decrest_status dc_runner_list_tensors(dc_pool *pool, const dc_runner_options *options,
                                      dc_runner *runner, decrest_error *err);

/* The three steps of dc_runner_run. With device buffers, the launch is asynchronous, and the next
 * request's inputs may be uploaded before this one's outputs are downloaded. Without them, the
 * launch is synchronous and the other two steps do nothing. */
decrest_status dc_runner_upload_inputs(const dc_runner *runner, dc_tensor_table *table,
                                       decrest_error *err);
decrest_status dc_runner_launch(const dc_runner *runner, dc_tensor_table *table,
                                decrest_error *err);
decrest_status dc_runner_download_outputs(const dc_runner *runner, dc_tensor_table *table,
                                          decrest_error *err);

decrest_status dc_runner_run(const dc_runner *runner, dc_tensor_table *table, decrest_error *err);

/* Sets the performance mode of Qualcomm's NPU. Does nothing on other units. Each session holds
 * its own vote until it is released, and the NPU runs at the highest vote. */
decrest_status dc_runner_set_performance_mode(const dc_runner *runner, const char *mode,
                                              decrest_error *err);

/* The number of bytes that the last run on `table` copied to and from device memory. */
size_t dc_runner_count_copied_bytes(const dc_runner *runner, const dc_tensor_table *table);

#endif
