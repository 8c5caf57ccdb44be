/* A binding connects the tensors of one decrest_request to a tensor table, and owns the request's
 * buffers. One thread uses it at a time, except as noted. The calls for one request are:
 *
 *     reset (on acquire) -> bind -> run the segments on its table -> deliver
 *                                     ^-- discard_intermediates, or prepare_retry, after a failure
 */
#ifndef DC_MODEL_BINDING_H
#define DC_MODEL_BINDING_H

#include "model/output_store.h"
#include "model/partition.h"

typedef struct dc_binding dc_binding;

/* Each of these must outlive the binding. */
typedef struct {
    const dc_model_info *info; /* after dc_model_info_set_graph_io */
    const dc_ort *ort;
    OrtAllocator *shared_allocator; /* memory that units read without a copy; may be NULL */
    dc_output_store *output_store;  /* the same one for all bindings of a model */
} dc_binding_options;

/* Sets the tensor arrays and counts in *request, whose address must not change, and allocates the
 * buffers of static shape. `pool` frees the binding, and is not used after this call. */
decrest_status dc_binding_create(dc_pool *pool, const dc_binding_options *options,
                                 decrest_request *request, dc_binding **binding,
                                 decrest_error *err);

dc_tensor_table *dc_binding_get_table(const dc_binding *binding);

/* Resets the request's tensors to their declared types and the binding's buffers. */
void dc_binding_reset(dc_binding *binding);

/* Validates the request's tensors, and puts them into the table. It allocates nothing if the
 * buffers are those of the previous call. It calls ONNX Runtime, so hold no mutex. */
decrest_status dc_binding_bind(dc_binding *binding, decrest_error *err);

/* Whether the bound request overrides an initializer or omits an optional input. Only the full
 * model on the CPU can run it, and it must not become a dc_input_sample. */
bool dc_binding_requires_cpu(const dc_binding *binding);

/* Releases the values that runs have produced, so that the request can restart on another unit. */
void dc_binding_discard_intermediates(dc_binding *binding);

/* Call it when the full model has failed on the CPU. A model may declare a wrong output shape, so
 * this lets ONNX Runtime allocate the outputs. If it returns true, run the model on the CPU again;
 * the failure was then no unit's fault. It returns true at most once per dc_binding_bind. */
bool dc_binding_prepare_retry(dc_binding *binding);

/* After the last segment: stores the outputs that ONNX Runtime allocated in the request. */
decrest_status dc_binding_deliver(dc_binding *binding, decrest_error *err);

/* After dc_binding_deliver: implements decrest_detach_output. */
void *dc_binding_detach_output(dc_binding *binding, size_t output_index);

/* Preallocates the statically shaped boundary tensors that `runner` outputs. Call it before the
 * binding first runs on `runner`, from one thread at a time; a request may be in flight. */
decrest_status dc_binding_add_boundary_buffers(dc_binding *binding, const dc_partition *partition,
                                               const dc_runner *runner, decrest_error *err);

/* Both require a bound request. The count is the sum over its inputs. */
double dc_binding_count_input_elements(const dc_binding *binding);
bool dc_binding_has_shape(const dc_binding *binding, const dc_exact_shape *shape);

/* Sets the empty *copy to a deep copy of an input of a bound request. */
decrest_status dc_binding_copy_input(const dc_binding *binding, size_t input_index,
                                     dc_ort_value *copy, decrest_error *err);
const dc_binding_options *dc_binding_get_options(const dc_binding *binding);

#endif
