/* The library's only exported function, which binds it to dev.decrest.Native. */
#include "bridge.h"

#include <string.h>

#define OBJECT "Ljava/lang/Object;"

/* Makes messages name the fields of ModelOptions. Those that are not listed are spelled as in C. */
static const char *get_option_name(const char *field)
{
    static const char *const names[][2] = {
        {"cache_folder", "options.cacheDirectory"},
        {"no_cache", "options.isCacheDisabled"},
        {"current_limit_a", "options.currentLimitAmperes"},
        {"power_limit_w", "options.powerLimitWatts"},
        {"deadline_s", "options.deadlineSeconds"},
        {"rate_hz", "options.rateHz"},
        {"performance_percent", "options.performancePercent"},
        {"saver_percent", "options.saverPercent"},
        {"fallback_path", "options.fallbackFile"},
        {"session_options", "options.sessionOptions"},
        {"hot_c", "options.hotCelsius"},
        {"in_flight", "options.maxConcurrentRuns"},
        {"max_weight_bytes", "options.maxWeightBytes"},
        {"unit_options", "options.unitOptions"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(field, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

static bool find_callbacks(JNIEnv *env)
{
    const struct {
        jmethodID *method;
        const char *name, *signature;
    } callbacks[] = {
        {&jni.create_exception, "createException", "([B[B)" OBJECT},
        {&jni.create_advice, "createAdvice", "(I[B[B[BDDDDZZZZ)" OBJECT},
        {&jni.notify_listener, "notifyListener",
         "(" CLASS(AdviceListener) CLASS(Advice) ")" OBJECT},
        {&jni.add_tensor_info, "addTensorInfo", "(" LIST "[B[BI[JZ)" OBJECT},
        {&jni.add_unit_report, "addUnitReport", "(" LIST "[B[B[BJ)" OBJECT},
        {&jni.register_memory, "registerMemory", "(" BUFFER "J)" OBJECT},
        {&jni.assign_output, "assignOutput", "([" CLASS(TensorBuffer) "I[B[J" BUFFER "Z)" OBJECT},
    };
    for (size_t i = 0; i < sizeof callbacks / sizeof *callbacks; i++) {
        *callbacks[i].method = (*env)->GetStaticMethodID(env, jni.native_class, callbacks[i].name,
                                                         callbacks[i].signature);
        if (!*callbacks[i].method)
            return false;
    }
    return true;
}

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved)
{
    (void)reserved;
    JNIEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6) != JNI_OK)
        return JNI_ERR;
    jclass native_class = (*env)->FindClass(env, "dev/decrest/Native");
    jni.vm = vm;
    jni.native_class = native_class ? (*env)->NewGlobalRef(env, native_class) : NULL;
    if (!jni.native_class || !find_callbacks(env) || jni_register_instance_methods(env) != JNI_OK ||
        jni_register_model_methods(env) != JNI_OK)
        return JNI_ERR;
    decrest_set_option_namer(get_option_name);
    return JNI_VERSION_1_6;
}
