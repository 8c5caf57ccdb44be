/* The native methods of Governor, and those that CompiledModel shares with it. NativeHandle.java
 * guarantees that a handle is open for the duration of each call. */
#include "bridge.h"

#include <stdlib.h>

static jobject new_advice(JNIEnv *env, const decrest_advice *advice)
{
    return jni_call(env, jni.create_advice, (jint)advice->mode, jni_new_text(env, advice->reason),
                    jni_new_text(env, advice->restraint), jni_new_text(env, advice->npu_mode),
                    advice->current_limit_a, advice->peak_a, advice->interval_s, advice->energy_j,
                    advice->keeps_barriers, advice->nothing_fits, advice->is_system_throttled,
                    advice->is_throttling_observed);
}

/* The listener only enqueues the advice, so an exception means that the VM is out of memory. */
static void notify_listener(void *listener, const decrest_advice *advice)
{
    JavaVM *vm = jni.vm;
    JNIEnv *env;
    bool was_attached = (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6) == JNI_OK;
    /* The parameter is a JNIEnv ** on Android, and a void ** elsewhere. */
    if (!was_attached && (*vm)->AttachCurrentThreadAsDaemon(vm, (void *)&env, NULL) != JNI_OK)
        return;
    jni_call(env, jni.notify_listener, (jobject)listener, new_advice(env, advice));
    (*env)->ExceptionClear(env);
    if (!was_attached)
        (*vm)->DetachCurrentThread(vm);
}

jni_instance *jni_instance_create(JNIEnv *env, jobject arguments, jobject listener,
                                  decrest_governor_options *options)
{
    *options = (decrest_governor_options){
        .mode = (decrest_mode)jni_get_int(env, arguments, "mode"),
        .performance_percent = jni_get_double(env, arguments, "performancePercent"),
        .saver_percent = jni_get_double(env, arguments, "saverPercent"),
        .hot_c = jni_get_double(env, arguments, "hotCelsius"),
        .device_path = jni_get_string(env, arguments, "devicePath"),
        .sysfs = jni_get_string(env, arguments, "sysfsPath"),
        .current_limit_a = jni_get_double(env, arguments, "currentLimitAmperes"),
        .power_limit_w = jni_get_double(env, arguments, "powerLimitWatts"),
        .deadline_s = jni_get_double(env, arguments, "deadlineSeconds"),
        .rate_hz = jni_get_double(env, arguments, "rateHz"),
    };
    jni_instance *instance = jni_has_failed(env) ? NULL : calloc(1, sizeof *instance);
    if (!instance) {
        jni_throw(env, DECREST_NO_MEMORY, "out of memory");
        return NULL;
    }
    options->context = instance->listener = listener ? (*env)->NewGlobalRef(env, listener) : NULL;
    options->on_change = instance->listener ? notify_listener : NULL;
    return instance;
}

static void free_instance(JNIEnv *env, jni_instance *instance)
{
    decrest_close(instance->runtime);
    decrest_governor_close(instance->governor);
    if (instance->listener)
        (*env)->DeleteGlobalRef(env, instance->listener);
    if (instance->model_bytes)
        (*env)->DeleteGlobalRef(env, instance->model_bytes);
    free(instance);
}

jlong jni_instance_publish(JNIEnv *env, jni_instance *instance)
{
    if (!jni_has_failed(env))
        return (jlong)(intptr_t)instance;
    free_instance(env, instance);
    return 0;
}

static jlong open_governor(JNIEnv *env, jclass native_class, jobject arguments, jobject listener)
{
    (void)native_class;
    decrest_governor_options options;
    decrest_error err;
    const char *model_path = jni_get_string(env, arguments, "modelPath");
    jni_instance *instance = jni_instance_create(env, arguments, listener, &options);
    if (!instance)
        return 0;
    jni_check_status(env, decrest_governor_open(model_path, &options, &instance->governor, &err),
                     &err);
    return jni_instance_publish(env, instance);
}

static void close_instance(JNIEnv *env, jclass native_class, jlong handle)
{
    (void)native_class;
    free_instance(env, jni_to_pointer(handle));
}

static jobject get_advice(JNIEnv *env, jclass native_class, jlong handle)
{
    (void)native_class;
    const jni_instance *instance = jni_to_pointer(handle);
    decrest_advice advice = instance->runtime ? decrest_runtime_advice(instance->runtime, NULL)
                                              : decrest_governor_advice(instance->governor);
    return new_advice(env, &advice);
}

static void supply_conditions(JNIEnv *env, jclass native_class, jlong handle, jobject values,
                              jint on_mains, jint has_battery, jint saves_power)
{
    (void)native_class;
    const jni_instance *instance = jni_to_pointer(handle);
    decrest_conditions conditions = decrest_conditions_unknown();
    conditions.on_mains = (decrest_answer)on_mains;
    conditions.has_battery = (decrest_answer)has_battery;
    conditions.saves_power = (decrest_answer)saves_power;
    conditions.battery.percent = jni_get_double(env, values, "batteryPercent");
    conditions.battery.voltage_v = jni_get_double(env, values, "batteryVolts");
    conditions.battery.temperature_c = jni_get_double(env, values, "batteryCelsius");
    conditions.battery.draw_w = jni_get_double(env, values, "batteryDrawWatts");
    conditions.thermal_headroom = jni_get_double(env, values, "thermalHeadroom");
    if (jni_has_failed(env))
        return;
    if (instance->runtime)
        decrest_supply_conditions(instance->runtime, &conditions);
    else
        decrest_governor_supply(instance->governor, &conditions);
}

static void record_inference(JNIEnv *env, jclass native_class, jlong handle, jint unit,
                             jdouble duration_s)
{
    (void)env, (void)native_class;
    const jni_instance *instance = jni_to_pointer(handle);
    decrest_governor_note(instance->governor, (decrest_unit_kind)unit, duration_s);
}

jint jni_register_instance_methods(JNIEnv *env)
{
    const JNINativeMethod methods[] = {
        NATIVE_METHOD("openGovernor", "(" CLASS(OpenArguments) CLASS(AdviceListener) ")J",
                      open_governor),
        NATIVE_METHOD("close", "(J)V", close_instance),
        NATIVE_METHOD("getAdvice", "(J)" CLASS(Advice), get_advice),
        NATIVE_METHOD("supplyConditions", "(J" CLASS(Conditions) "III)V", supply_conditions),
        NATIVE_METHOD("recordInference", "(JID)V", record_inference),
    };
    return (*env)->RegisterNatives(env, jni.native_class, methods,
                                   sizeof methods / sizeof *methods);
}
