/* Graph pattern matching for the layers that run on the NPU's matrix-multiply unit: their biases,
 * their activation functions, and the QuantizeLinear (Q) and DequantizeLinear (DQ) nodes. */
#ifndef DC_ONNX_LAYERS_H
#define DC_ONNX_LAYERS_H

#include "onnx/model.h"

#define DC_MATRIX_OPS "Conv ConvTranspose Gemm MatMul"

/* An input of a node. Both are NULL if there is none. */
typedef struct {
    const dc_node *node;
    const dc_tensor *tensor;
} dc_operand;

/* The constant bias of the float layer `node`: its third input, or the constant input of the Add
 * after a MatMul. Empty if ONNX Runtime would fold the next node into the bias, which must then
 * stay constant. */
dc_operand dc_layer_find_bias(const dc_model *model, const dc_node *node);

/* The elementwise ops that activation functions are composed of. */
#define DC_ACTIVATION_OPS                                                                          \
    "Relu LeakyRelu Clip Sigmoid HardSigmoid HardSwish Tanh Gelu Erf Elu Softplus Mish Add Sub "   \
    "Mul Div"

enum { DC_MAX_CHAIN_NODES = 12 };

/* A Conv and the nodes of its activation, in order. Only the last node has consumers outside the
 * chain. */
typedef struct {
    const dc_node *nodes[DC_MAX_CHAIN_NODES];
    size_t count;
} dc_layer_chain;

/* Empty unless `node` is a float Conv with one group and a bias, and it can be partitioned by
 * output channels together with every node that the NPU's compiler fuses into it. */
dc_layer_chain dc_layer_find_chain(const dc_model *model, const dc_node *node);

/* The consumer of `tensor` if it has exactly one, or NULL. `tensor` may be NULL. */
const dc_node *dc_tensor_get_sole_consumer(const dc_model *model, const dc_tensor *tensor);

/* The QuantizeLinear node whose values `tensor` holds, or NULL. PyTorch exports a Cast after it. */
const dc_node *dc_tensor_find_quantizer(const dc_model *model, const dc_tensor *tensor);

/* The producer of `tensor`, skipping Q and DQ nodes. NULL for a graph input. */
const dc_node *dc_tensor_find_producer_before_qdq(const dc_model *model, const dc_tensor *tensor);

#endif
