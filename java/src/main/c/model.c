/* The native methods of CompiledModel. NativeHandle.java guarantees that a handle is open for the
 * duration of each call. */
#include "bridge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* For the references that one iteration of a loop creates. */
enum { LOCAL_FRAME_CAPACITY = 8 };

static decrest_runtime *get_runtime(jlong handle)
{
    return ((const jni_instance *)jni_to_pointer(handle))->runtime;
}

static bool push_frame(JNIEnv *env)
{
    return !jni_has_failed(env) && (*env)->PushLocalFrame(env, LOCAL_FRAME_CAPACITY) == JNI_OK;
}

/* The field holds consecutive strings, and then an empty one. Free the result's `items`. */
static decrest_strings get_strings(JNIEnv *env, jobject arguments, const char *field_name)
{
    const char *text = jni_get_string(env, arguments, field_name);
    size_t count = 0;
    for (const char *item = text; item && *item; item += strlen(item) + 1)
        count++;
    const char **items = count ? calloc(count, sizeof *items) : NULL;
    if (count && !items)
        jni_throw(env, DECREST_NO_MEMORY, "out of memory");
    for (size_t i = 0; items && i < count; i++, text += strlen(text) + 1)
        items[i] = text;
    return (decrest_strings){items, count};
}

static decrest_source get_source(JNIEnv *env, jobject arguments, jni_instance *instance)
{
    decrest_source source = {.path = jni_get_string(env, arguments, "modelPath"),
                             .descriptor = jni_get_int(env, arguments, "modelDescriptor"),
                             .offset = (uint64_t)jni_get_long(env, arguments, "modelOffset"),
                             .size = (uint64_t)jni_get_long(env, arguments, "modelSize")};
    source.has_descriptor = source.descriptor >= 0;
    jobject bytes = jni_get_buffer(env, arguments, "modelBytes");
    if (bytes) {
        /* decrest's threads read them even if the application drops the model unclosed. */
        instance->model_bytes = (*env)->NewGlobalRef(env, bytes);
        source.bytes = (*env)->GetDirectBufferAddress(env, bytes);
    }
    return source;
}

static jlong open_model(JNIEnv *env, jclass native_class, jobject arguments, jobject listener)
{
    (void)native_class;
    decrest_governor_options governor_options;
    jni_instance *instance = jni_instance_create(env, arguments, listener, &governor_options);
    if (!instance)
        return 0;
    decrest_source source = get_source(env, arguments, instance);
    decrest_runtime_options options = {
        .units = get_strings(env, arguments, "units"),
        .unit_options = get_strings(env, arguments, "unitOptions"),
        .session_options = get_strings(env, arguments, "sessionOptions"),
        .fallback_path = jni_get_string(env, arguments, "fallbackPath"),
        .dims = get_strings(env, arguments, "dims"),
        .in_flight = (uint32_t)jni_get_int(env, arguments, "maxConcurrentRuns"),
        .tolerance = jni_get_double(env, arguments, "tolerance"),
        .max_weight_bytes = (double)jni_get_long(env, arguments, "maxWeightBytes"),
        .cache_folder = jni_get_string(env, arguments, "cachePath"),
        .no_cache = jni_get_int(env, arguments, "isCacheDisabled"),
        .priority = jni_get_int(env, arguments, "priority"),
        .governor = governor_options,
    };
    decrest_error err;
    if (!jni_has_failed(env))
        jni_check_status(env, decrest_open(&source, &options, &instance->runtime, &err), &err);
    free((void *)options.units.items);
    free((void *)options.unit_options.items);
    free((void *)options.session_options.items);
    free((void *)options.dims.items);
    return jni_instance_publish(env, instance);
}

/* Returns NULL after throwing. */
static decrest_request *acquire_request(JNIEnv *env, decrest_runtime *runtime)
{
    decrest_request *request;
    decrest_error err;
    jni_check_status(env, decrest_acquire(runtime, INFINITY, &request, &err), &err);
    return request;
}

static void add_tensor_infos(JNIEnv *env, jobject list, const decrest_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count && push_frame(env); i++) {
        const decrest_tensor *tensor = &tensors[i];
        jni_call(env, jni.add_tensor_info, list, jni_new_text(env, tensor->name),
                 jni_new_text(env, tensor->type), (jint)tensor->element_size,
                 jni_new_shape(env, tensor), tensor->data != NULL);
        (*env)->PopLocalFrame(env, NULL);
    }
}

static void describe_tensors(JNIEnv *env, jclass native_class, jlong handle, jobject inputs,
                             jobject outputs)
{
    (void)native_class;
    decrest_request *request = acquire_request(env, get_runtime(handle));
    if (!request)
        return;
    add_tensor_infos(env, inputs, request->inputs, request->input_count);
    add_tensor_infos(env, outputs, request->outputs, request->output_count);
    decrest_release(get_runtime(handle), request);
}

/* Points `tensor` at buffers[index], unless that is null. Returns the buffer's address or NULL. */
static void *bind_buffer(JNIEnv *env, jobjectArray buffers, size_t index, decrest_tensor *tensor)
{
    jobject buffer = (*env)->GetObjectArrayElement(env, buffers, (jsize)index);
    if (!buffer)
        return NULL;
    tensor->data = (*env)->GetDirectBufferAddress(env, buffer);
    tensor->size = (size_t)(*env)->GetDirectBufferCapacity(env, buffer);
    (*env)->DeleteLocalRef(env, buffer);
    return tensor->data;
}

static void bind_shape(JNIEnv *env, jobjectArray shapes, size_t index, decrest_tensor *tensor)
{
    jlongArray shape = (*env)->GetObjectArrayElement(env, shapes, (jsize)index);
    jsize rank = (*env)->GetArrayLength(env, shape); /* TensorBuffer limits it */
    tensor->rank = (size_t)rank;
    (*env)->GetLongArrayRegion(env, shape, 0, rank, tensor->dims);
    (*env)->DeleteLocalRef(env, shape);
}

/* Transfers an output's memory to Java if the runtime allows that. Otherwise Java copies it. */
static void deliver_output(JNIEnv *env, decrest_request *request, size_t index,
                           jobjectArray outputs)
{
    const decrest_tensor *tensor = &request->outputs[index];
    if (tensor->size > INT32_MAX) {
        jni_throw(env, DECREST_BAD_INPUT, "an output exceeds 2 GiB, the limit of a ByteBuffer");
        return;
    }
    jobject data =
        tensor->size ? (*env)->NewDirectByteBuffer(env, tensor->data, (jlong)tensor->size) : NULL;
    void *owner = data ? decrest_detach_output(request, index) : NULL;
    if (owner)
        jni_call(env, jni.register_memory, data, (jlong)(intptr_t)owner);
    if (jni_has_failed(env))
        decrest_free(owner);
    else
        jni_call(env, jni.assign_output, outputs, (jint)index, jni_new_text(env, tensor->type),
                 jni_new_shape(env, tensor), data, owner != NULL);
}

/* Delivers each output that the runtime has not written into its buffer. */
static void deliver_outputs(JNIEnv *env, decrest_request *request, jobjectArray output_buffers,
                            jobjectArray outputs)
{
    for (size_t i = 0; i < request->output_count && push_frame(env); i++) {
        void *bound_data = bind_buffer(env, output_buffers, i, &(decrest_tensor){0});
        if (!bound_data || request->outputs[i].data != bound_data)
            deliver_output(env, request, i, outputs);
        (*env)->PopLocalFrame(env, NULL);
    }
}

static void free_memory(JNIEnv *env, jclass native_class, jlong owner)
{
    (void)env, (void)native_class;
    decrest_free(jni_to_pointer(owner));
}

/* The arrays keep the buffers alive. output_buffers[i] is null for a dynamic shape. */
static void run_model(JNIEnv *env, jclass native_class, jlong handle, jobjectArray input_buffers,
                      jobjectArray input_shapes, jobjectArray output_buffers, jobjectArray outputs)
{
    (void)native_class;
    decrest_runtime *runtime = get_runtime(handle);
    decrest_request *request = acquire_request(env, runtime);
    if (!request)
        return;
    for (size_t i = 0; i < request->input_count; i++) {
        bind_buffer(env, input_buffers, i, &request->inputs[i]);
        bind_shape(env, input_shapes, i, &request->inputs[i]);
    }
    for (size_t i = 0; i < request->output_count; i++)
        bind_buffer(env, output_buffers, i, &request->outputs[i]);
    decrest_error err;
    if (jni_check_status(env, decrest_run(runtime, request, &err), &err))
        deliver_outputs(env, request, output_buffers, outputs);
    decrest_release(runtime, request);
}

static jboolean wait_until_settled(JNIEnv *env, jclass native_class, jlong handle,
                                   jdouble timeout_s)
{
    (void)native_class;
    decrest_error err;
    decrest_status status = decrest_settle(get_runtime(handle), timeout_s, &err);
    return status != DECREST_BUSY && jni_check_status(env, status, &err);
}

static void set_limits(JNIEnv *env, jclass native_class, jlong handle, jint mode,
                       jdouble current_limit_a, jdouble power_limit_w)
{
    (void)native_class;
    decrest_error err;
    decrest_status status = decrest_govern(get_runtime(handle), (decrest_mode)mode, current_limit_a,
                                           power_limit_w, &err);
    jni_check_status(env, status, &err);
}

static void describe_units(JNIEnv *env, jclass native_class, jlong handle, jobject list)
{
    (void)native_class;
    decrest_runtime_report *report;
    decrest_error err;
    if (!jni_check_status(env, decrest_inspect(get_runtime(handle), &report, &err), &err))
        return;
    for (size_t i = 0; i < report->unit_count && push_frame(env); i++) {
        const decrest_unit_report *unit = &report->units[i];
        jni_call(env, jni.add_unit_report, list, jni_new_text(env, unit->name),
                 jni_new_text(env, unit->provider), jni_new_text(env, unit->trouble),
                 (jlong)unit->runs);
        (*env)->PopLocalFrame(env, NULL);
    }
    decrest_free(report);
}

jint jni_register_model_methods(JNIEnv *env)
{
    const JNINativeMethod methods[] = {
        NATIVE_METHOD("openModel", "(" CLASS(OpenArguments) CLASS(AdviceListener) ")J", open_model),
        NATIVE_METHOD("describeTensors", "(J" LIST LIST ")V", describe_tensors),
        NATIVE_METHOD("run", "(J[" BUFFER "[[J[" BUFFER "[" CLASS(TensorBuffer) ")V", run_model),
        NATIVE_METHOD("waitUntilSettled", "(JD)Z", wait_until_settled),
        NATIVE_METHOD("freeMemory", "(J)V", free_memory),
        NATIVE_METHOD("setLimits", "(JIDD)V", set_limits),
        NATIVE_METHOD("describeUnits", "(J" LIST ")V", describe_units),
    };
    return (*env)->RegisterNatives(env, jni.native_class, methods,
                                   sizeof methods / sizeof *methods);
}
