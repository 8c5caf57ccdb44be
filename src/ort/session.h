/* ONNX Runtime sessions, and their input and output values. */
#ifndef DC_ORT_SESSION_H
#define DC_ORT_SESSION_H

#include "onnx/model.h"
#include "onnx/type.h"
#include "ort/ort.h"

/* Zeroed options select ONNX Runtime's default session on the CPU. */
typedef struct {
    const OrtEpDevice *device;
    decrest_strings provider_options, config; /* "KEY=VALUE" */
    bool uses_basic_optimization;
    int thread_count;              /* intra-op threads; 0 selects ONNX Runtime's default */
    const char *weights_root;      /* from dc_weights_get_root_directory; NULL selects "/" */
    const char *built_in_provider; /* instead of `device`: one that is linked into ONNX Runtime */
    bool has_low_priority_threads; /* see dc_thread_lower_priority */
    decrest_strings settings;      /* see session_settings.h; they override the fields above */
} dc_session_options;

typedef struct {
    const dc_ort *ort;
    const char *path; /* of the model, for error messages */
    OrtSessionOptions *options;
    OrtSession *handle;
} dc_session;

/* Converts the weights to external data references first, so that ONNX Runtime reads them from the
 * model's files and decrest does not copy them. The weights of a snapshot (onnx/snapshot.h) are
 * instead read into memory that the session owns. */
decrest_status dc_session_open_model(dc_pool *pool, const dc_ort *ort, const dc_model *model,
                                     const dc_session_options *options, const dc_session **session,
                                     decrest_error *err);

/* Loads the serialized result of dc_weights_externalize in `bytes`, or the file `path` if `bytes`
 * is empty. */
decrest_status dc_session_open(dc_pool *pool, const dc_ort *ort, const char *path, dc_str bytes,
                               const dc_session_options *options, const dc_session **session,
                               decrest_error *err);

typedef struct {
    const dc_ort *ort;
    OrtValue *handle;
    dc_type type; /* zeroed, and `data` is NULL, unless the value is a numeric tensor */
    void *data;
} dc_ort_value;

/* Creates an empty value whose handle `pool` releases. NULL when out of memory. */
dc_ort_value *dc_ort_value_new(dc_pool *pool, const dc_ort *ort);

/* Allocates a tensor of `type` for an empty value. A NULL `allocator` selects CPU memory. */
decrest_status dc_ort_value_allocate(dc_ort_value *value, OrtAllocator *allocator,
                                     const dc_type *type, decrest_error *err);

/* Fills in value->type and value->data from value->handle. */
decrest_status dc_ort_value_read_info(dc_ort_value *value, decrest_error *err);

/* Converts and releases `info`, which may be NULL. *type is zeroed unless `info` describes a
 * numeric tensor of known rank. */
decrest_status dc_type_from_ort_info(const dc_ort *ort, OrtTypeInfo *info, dc_type *type,
                                     decrest_error *err);

#endif
