#include "bridge.h"

#include <stdarg.h>
#include <string.h>

struct jni_globals jni;

jobject jni_call(JNIEnv *env, jmethodID method, ...)
{
    if (jni_has_failed(env))
        return NULL;
    va_list arguments;
    va_start(arguments, method);
    jobject result = (*env)->CallStaticObjectMethodV(env, jni.native_class, method, arguments);
    va_end(arguments);
    return jni_has_failed(env) ? NULL : result;
}

void jni_throw(JNIEnv *env, decrest_status status, const char *message)
{
    jobject exception =
        jni_call(env, jni.create_exception, jni_new_text(env, decrest_status_name(status)),
                 jni_new_text(env, message));
    if (exception)
        (*env)->Throw(env, exception);
}

bool jni_check_status(JNIEnv *env, decrest_status status, const decrest_error *err)
{
    if (status != DECREST_OK)
        jni_throw(env, status, err->message);
    return !jni_has_failed(env);
}

jbyteArray jni_new_text(JNIEnv *env, const char *text)
{
    if (!text || jni_has_failed(env))
        return NULL;
    jsize size = (jsize)strlen(text);
    jbyteArray bytes = (*env)->NewByteArray(env, size);
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, size, (const jbyte *)text);
    return bytes;
}

jlongArray jni_new_shape(JNIEnv *env, const decrest_tensor *tensor)
{
    jlongArray shape = jni_has_failed(env) ? NULL : (*env)->NewLongArray(env, (jsize)tensor->rank);
    if (shape)
        (*env)->SetLongArrayRegion(env, shape, 0, (jsize)tensor->rank, tensor->dims);
    return shape;
}

static jfieldID find_field(JNIEnv *env, jobject object, const char *name, const char *signature)
{
    if (jni_has_failed(env))
        return NULL;
    jclass object_class = (*env)->GetObjectClass(env, object);
    jfieldID field = (*env)->GetFieldID(env, object_class, name, signature);
    (*env)->DeleteLocalRef(env, object_class);
    return field;
}

double jni_get_double(JNIEnv *env, jobject object, const char *field_name)
{
    jfieldID field = find_field(env, object, field_name, "D");
    return field ? (*env)->GetDoubleField(env, object, field) : 0;
}

jint jni_get_int(JNIEnv *env, jobject object, const char *field_name)
{
    jfieldID field = find_field(env, object, field_name, "I");
    return field ? (*env)->GetIntField(env, object, field) : 0;
}

jlong jni_get_long(JNIEnv *env, jobject object, const char *field_name)
{
    jfieldID field = find_field(env, object, field_name, "J");
    return field ? (*env)->GetLongField(env, object, field) : 0;
}

jobject jni_get_buffer(JNIEnv *env, jobject object, const char *field_name)
{
    jfieldID field = find_field(env, object, field_name, BUFFER);
    return field ? (*env)->GetObjectField(env, object, field) : NULL;
}

const char *jni_get_string(JNIEnv *env, jobject object, const char *field_name)
{
    jobject buffer = jni_get_buffer(env, object, field_name);
    if (!buffer)
        return NULL;
    const char *text = (*env)->GetDirectBufferAddress(env, buffer);
    (*env)->DeleteLocalRef(env, buffer);
    return text;
}
