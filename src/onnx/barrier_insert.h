/* Inserting barriers, node groups that idle the NPU's matrix unit, into a model. A barrier is
 * either a lossy QuantizeLinear-DequantizeLinear (Q-DQ) pair or a bit-exact fence: dummy ops that
 * consume time (the pause), then an identity op (the gate) that makes a tensor depend on them. To
 * gate a tensor is to route it through that op. */
#ifndef DC_ONNX_BARRIER_INSERT_H
#define DC_ONNX_BARRIER_INSERT_H

#include "onnx/barrier_spec.h"

/* specs[i] becomes barrier number i. Fences with different rows or channels may share a tensor.
 * *split is the model with the barriers. */
decrest_status dc_barriers_insert(dc_pool *pool, const dc_model *model,
                                  const dc_barrier_spec *specs, size_t count,
                                  const dc_model **split, decrest_error *err);

#endif
