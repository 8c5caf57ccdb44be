/* Compiles models for Qualcomm's NPU, the Hexagon Tensor Processor (HTP), in child processes that
 * run the helper program decrest-htp, with caching. The outputs are an EPContext model (the context
 * model) and a text dump (schematic) of each graph, which is parsed into the schedule: the NPU's
 * ops in execution order. */
#ifndef DC_HTP_COMPILE_H
#define DC_HTP_COMPILE_H

#include "base/output.h"
#include "htp/schedule.h"
#include "htp/toolchain.h"

typedef struct {
    /* Inputs. The model must have static shapes. */
    const dc_model *model;
    uint32_t soc; /* QNN's `soc_model` number */

    /* Outputs. If `failure` is not NULL, it is the reason that there is no schedule, and the other
     * outputs are not valid. */
    const char *failure;
    const char *directory; /* has the context model and the schematics until the pool is freed */
    const char *compiler_version;
    dc_digest key;               /* the cache key */
    dc_index_list cpu_nodes;     /* the sorted indices of the nodes that fall back to the CPU */
    size_t added_cpu_node_count; /* CPU nodes that ONNX Runtime inserts, such as layout changes */
    dc_schedule schedule;
} dc_compilation;

/* Runs the compilations concurrently. If the compiler rejects a model, crashes or times out, that
 * compilation's `failure` is set, and the call still returns DECREST_OK. */
decrest_status dc_compile_models(dc_pool *pool, dc_toolchain *toolchain,
                                 dc_compilation *compilations, size_t count, decrest_error *err);

#define DC_CONTEXT_BINARY_SUFFIX ".bin"

/* Adds the context binary to `outputs`, at `path` + DC_CONTEXT_BINARY_SUFFIX. *relocated_model is
 * the context model that refers to it and records its digest. The caller saves that at `path`. */
decrest_status dc_context_binary_save(dc_outputs *outputs, const dc_compilation *compilation,
                                      const char *path, const dc_model **relocated_model,
                                      decrest_error *err);

#endif
