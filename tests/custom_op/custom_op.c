/* A custom operator library for test_python_session.py. test.Triple multiplies floats by 3. */
#include <onnxruntime_c_api.h>

static const OrtApi *api;

/* Returns from the calling function if the OrtApi function fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *status = api->call;                                                             \
        if (status)                                                                                \
            return status;                                                                         \
    } while (0)

static OrtStatus *compute_output(void *kernel, OrtKernelContext *context)
{
    const OrtValue *input;
    OrtValue *output;
    ONNXTensorElementDataType type;
    const int64_t *dims;
    size_t rank, size;
    const void *x;
    void *y;
    (void)kernel;
    TRY(KernelContext_GetInput(context, 0, &input));
    TRY(GetTensorElementTypeAndShapeDataReference(input, &type, &dims, &rank));
    TRY(KernelContext_GetOutput(context, 0, dims, rank, &output));
    TRY(GetTensorSizeInBytes(input, &size));
    TRY(GetTensorData(input, &x));
    TRY(GetTensorMutableData(output, &y));
    for (size_t i = 0; i < size / sizeof(float); i++)
        ((float *)y)[i] = 3 * ((const float *)x)[i];
    return NULL;
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *kernel_api,
                                const OrtKernelInfo *info, void **kernel)
{
    (void)op, (void)kernel_api, (void)info;
    *kernel = NULL;
    return NULL;
}

static void destroy_kernel(void *kernel)
{
    (void)kernel;
}

static const char *get_name(const OrtCustomOp *op)
{
    (void)op;
    return "Triple";
}

static const char *get_provider(const OrtCustomOp *op)
{
    (void)op;
    return "CPUExecutionProvider";
}

static size_t get_count(const OrtCustomOp *op)
{
    (void)op;
    return 1;
}

static ONNXTensorElementDataType get_type(const OrtCustomOp *op, size_t index)
{
    (void)op, (void)index;
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static OrtCustomOpInputOutputCharacteristic get_characteristic(const OrtCustomOp *op, size_t index)
{
    (void)op, (void)index;
    return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType get_memory_type(const OrtCustomOp *op, size_t index)
{
    (void)op, (void)index;
    return OrtMemTypeDefault;
}

static const OrtCustomOp triple_op = {
    .version = 16, /* the first with the V2 functions */
    .GetName = get_name,
    .GetExecutionProviderType = get_provider,
    .GetInputTypeCount = get_count,
    .GetOutputTypeCount = get_count,
    .GetInputType = get_type,
    .GetOutputType = get_type,
    .GetInputCharacteristic = get_characteristic,
    .GetOutputCharacteristic = get_characteristic,
    .GetInputMemoryType = get_memory_type,
    .CreateKernelV2 = create_kernel,
    .KernelComputeV2 = compute_output,
    .KernelDestroy = destroy_kernel,
};

__attribute__((visibility("default"))) OrtStatus *RegisterCustomOps(OrtSessionOptions *options,
                                                                    const OrtApiBase *api_base);

/* The domain must outlive the session, so it is never released. */
OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *api_base)
{
    OrtCustomOpDomain *domain;
    api = api_base->GetApi(ORT_API_VERSION);
    TRY(CreateCustomOpDomain("test", &domain));
    TRY(CustomOpDomain_Add(domain, &triple_op));
    return api->AddCustomOpDomain(options, domain);
}
