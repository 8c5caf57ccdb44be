/* A libonnxruntime.so that forwards to the real one, named by REAL_ORT_LIB. For the Java class
 * OrtSpy, it records the addresses of the tensors that ONNX Runtime reads and writes. */
#include <dlfcn.h>
#include <jni.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <stdlib.h>

static const OrtApiBase *real_base;
static const OrtApi *real_api;
static OrtApiBase spy_base;
static OrtApi spy_api;

/* Of the calling thread's latest run. */
static _Thread_local void *input_data, *output_data;

/* Holding it blocks every run. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int blocked_count;

static void *get_data(const OrtValue *value)
{
    void *data = NULL;
    real_api->ReleaseStatus(real_api->GetTensorMutableData((OrtValue *)value, &data));
    return data;
}

static OrtStatus *ORT_API_CALL record_run(OrtSession *session, const OrtRunOptions *options,
                                          const char *const *input_names,
                                          const OrtValue *const *inputs, size_t input_count,
                                          const char *const *output_names, size_t output_count,
                                          OrtValue **outputs)
{
    blocked_count++;
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    blocked_count--;
    OrtStatus *status = real_api->Run(session, options, input_names, inputs, input_count,
                                      output_names, output_count, outputs);
    if (!status && input_count) {
        input_data = get_data(inputs[0]);
        output_data = get_data(outputs[0]);
    }
    return status;
}

static const OrtApi *ORT_API_CALL get_api(uint32_t version)
{
    (void)version;
    return &spy_api;
}

static void load_real_library(void)
{
    const char *path = getenv("REAL_ORT_LIB");
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test sets the variable
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!library)
        abort();
    real_base = (__extension__(const OrtApiBase *(*)(void)) dlsym(library, "OrtGetApiBase"))();
    real_api = real_base->GetApi(ORT_API_VERSION);
    spy_base = (OrtApiBase){.GetApi = get_api, .GetVersionString = real_base->GetVersionString};
    spy_api = *real_api;
    spy_api.Run = record_run;
}

JNIEXPORT const OrtApiBase *ORT_API_CALL OrtGetApiBase(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_real_library);
    return &spy_base;
}

#define SPY_METHOD(type, name, ...)                                                                \
    JNIEXPORT type Java_dev_decrest_OrtSpy_##name(JNIEnv *env, jclass spy_class, __VA_ARGS__);     \
    JNIEXPORT type Java_dev_decrest_OrtSpy_##name(JNIEnv *env, jclass spy_class, __VA_ARGS__)

SPY_METHOD(jboolean, hasRead, jobject buffer)
{
    (void)spy_class;
    return input_data == (*env)->GetDirectBufferAddress(env, buffer);
}

SPY_METHOD(jboolean, hasWritten, jobject buffer)
{
    (void)spy_class;
    return output_data == (*env)->GetDirectBufferAddress(env, buffer);
}

SPY_METHOD(void, setBlocking, jboolean should_block)
{
    (void)env, (void)spy_class;
    if (should_block)
        pthread_mutex_lock(&gate);
    else
        pthread_mutex_unlock(&gate);
}

SPY_METHOD(jboolean, hasBlockedRuns, jint count)
{
    (void)env, (void)spy_class;
    return blocked_count >= count;
}
