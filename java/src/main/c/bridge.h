/* Conversions between JNI's types and C's, for the native methods of dev.decrest.Native.
 *
 * A function here that takes `env` does nothing, and returns zero, while a Java exception is
 * pending. A native method can therefore make several calls and check once. */
#ifndef DECREST_JNI_BRIDGE_H
#define DECREST_JNI_BRIDGE_H

#include <decrest/runtime.h>

#include <jni.h>

#define CLASS(name) "Ldev/decrest/" #name ";"
#define BUFFER "Ljava/nio/ByteBuffer;"
#define LIST "Ljava/util/List;"

/* An entry of a JNINativeMethod array. ISO C has no cast from a function to `void *`. */
#define NATIVE_METHOD(name, signature, function) {name, signature, __extension__(void *)(function)}

/* Set by JNI_OnLoad. A thread of decrest could not find these classes itself. */
extern struct jni_globals {
    JavaVM *vm;
    jclass native_class;
    jmethodID create_exception, create_advice, notify_listener, add_tensor_info, add_unit_report,
        register_memory, assign_output;
} jni;

/* What a Java handle points to. */
typedef struct {
    decrest_runtime *runtime; /* one of these two is set */
    decrest_governor *governor;
    jobject listener, model_bytes; /* global references, or NULL */
} jni_instance;

static inline bool jni_has_failed(JNIEnv *env)
{
    return (*env)->ExceptionCheck(env);
}

static inline void *jni_to_pointer(jlong handle)
{
    return (void *)(intptr_t)handle; // NOLINT(performance-no-int-to-ptr)
}

/* Throws a DecrestException unless `status` is DECREST_OK. Returns whether no exception is
 * pending. */
bool jni_check_status(JNIEnv *env, decrest_status status, const decrest_error *err);
void jni_throw(JNIEnv *env, decrest_status status, const char *message);

/* Calls a static method of dev.decrest.Native, which returns an object or null. */
jobject jni_call(JNIEnv *env, jmethodID method, ...);

/* Returns the UTF-8 bytes of `text`, or NULL for NULL. NewStringUTF would need modified UTF-8. */
jbyteArray jni_new_text(JNIEnv *env, const char *text);
jlongArray jni_new_shape(JNIEnv *env, const decrest_tensor *tensor);

double jni_get_double(JNIEnv *env, jobject object, const char *field_name);
jint jni_get_int(JNIEnv *env, jobject object, const char *field_name);
jlong jni_get_long(JNIEnv *env, jobject object, const char *field_name);
jobject jni_get_buffer(JNIEnv *env, jobject object, const char *field_name);

/* The field is null, or a direct buffer from Native.encode, which the result points into. */
const char *jni_get_string(JNIEnv *env, jobject object, const char *field_name);

/* instance.c: the parts that models and governors share. */

/* Returns NULL after throwing. `arguments` is an OpenArguments. */
jni_instance *jni_instance_create(JNIEnv *env, jobject arguments, jobject listener,
                                  decrest_governor_options *options);

/* Returns the handle of `instance`. If an exception is pending, frees it and returns 0. */
jlong jni_instance_publish(JNIEnv *env, jni_instance *instance);

/* Each returns JNI_OK or an error. */
jint jni_register_instance_methods(JNIEnv *env);
jint jni_register_model_methods(JNIEnv *env);

#endif
