/* The module decrest._accelerator: the two loops of decrest/_request.py that run for each tensor of
 * each request. It handles plain numeric arrays, and calls Python for every other value. It uses
 * only CPython's stable ABI, and accesses NumPy through calls and the buffer protocol. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <decrest/runtime.h>
#include <string.h>

/* Up to this size, an output is copied, so that ONNX Runtime's arena can reuse its memory. */
enum { MAX_COPIED_BYTES = 16 << 10 };

/* The items of _request.Slot. */
enum { SLOT_NAME, SLOT_INDEX, SLOT_DTYPE, SLOT_FALLBACK };

static PyObject *ndarray_type, *create_empty_array, *dtype_name, *detached_output_type;

/* The base object of an array whose memory the library allocated. */
typedef struct {
    PyObject header;
    void *owner; /* from decrest_detach_output */
    void *data;
    size_t size;
} detached_output;

static int get_detached_buffer(PyObject *object, Py_buffer *view, int flags)
{
    const detached_output *output = (detached_output *)object;
    return PyBuffer_FillInfo(view, object, output->data, (Py_ssize_t)output->size, false, flags);
}

static void destroy_detached_output(PyObject *object)
{
    decrest_free(((detached_output *)object)->owner);
    PyObject_Free(object);
    Py_DECREF(detached_output_type);
}

/* Returns false, with no exception set, unless `value` is an aligned, C-contiguous ndarray of
 * `dtype`. The caller of the module keeps the array alive. */
static bool try_bind_array(decrest_tensor *tensor, PyObject *dtype, PyObject *value)
{
    Py_buffer view;
    if ((PyObject *)Py_TYPE(value) != ndarray_type)
        return false;
    PyObject *value_dtype = PyObject_GetAttr(value, dtype_name);
    bool has_dtype = value_dtype == dtype;
    Py_XDECREF(value_dtype);
    if (!has_dtype || PyObject_GetBuffer(value, &view, PyBUF_ND) != 0) {
        PyErr_Clear();
        return false;
    }
    bool is_bindable =
        view.ndim <= DECREST_MAX_RANK && (uintptr_t)view.buf % tensor->element_size == 0;
    if (is_bindable) {
        tensor->rank = (size_t)view.ndim;
        for (int axis = 0; axis < view.ndim; axis++)
            tensor->dims[axis] = view.shape[axis];
        tensor->data = view.buf;
        tensor->size = (size_t)view.len;
    }
    PyBuffer_Release(&view);
    return is_bindable;
}

/* Returns false if an exception is set. */
static bool bind_input(decrest_request *request, PyObject *slot, PyObject *value)
{
    size_t index = PyLong_AsSize_t(PyTuple_GetItem(slot, SLOT_INDEX));
    decrest_tensor *tensor = index < request->input_count
                                 ? &request->inputs[index]
                                 : &request->initializers[index - request->input_count];
    if (try_bind_array(tensor, PyTuple_GetItem(slot, SLOT_DTYPE), value))
        return true;
    PyObject *result =
        PyObject_CallFunctionObjArgs(PyTuple_GetItem(slot, SLOT_FALLBACK), value, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

/* The arguments are the request's address, a dict of slots by name, and a dict of values. */
static PyObject *bind_inputs(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module, (void)count;
    decrest_request *request = PyLong_AsVoidPtr(arguments[0]);
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(arguments[2], &position, &name, &value);) {
        Py_INCREF(value);
        PyObject *slot = PyObject_GetItem(arguments[1], name);
        bool is_bound = slot && bind_input(request, slot, value);
        Py_XDECREF(slot);
        Py_DECREF(value);
        if (!is_bound)
            return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *create_shape(const decrest_tensor *tensor)
{
    PyObject *shape = PyTuple_New((Py_ssize_t)tensor->rank);
    for (size_t axis = 0; shape && axis < tensor->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(tensor->dims[axis]);
        if (!size || PyTuple_SetItem(shape, (Py_ssize_t)axis, size) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *copy_tensor(const decrest_tensor *tensor, PyObject *shape, PyObject *dtype)
{
    Py_buffer view;
    PyObject *array = PyObject_CallFunctionObjArgs(create_empty_array, shape, dtype, NULL);
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) != 0) {
        Py_XDECREF(array);
        return NULL;
    }
    memcpy(view.buf, tensor->data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

/* The result takes `owner`, which is freed on failure. */
static PyObject *wrap_tensor(const decrest_tensor *tensor, PyObject *shape, PyObject *dtype,
                             void *owner)
{
    detached_output *base = PyObject_New(detached_output, (PyTypeObject *)detached_output_type);
    if (!base) {
        decrest_free(owner);
        return NULL;
    }
    base->owner = owner;
    base->data = tensor->data;
    base->size = tensor->size;
    PyObject *array = PyObject_CallFunctionObjArgs(ndarray_type, shape, dtype, base, NULL);
    Py_DECREF(&base->header);
    return array;
}

static PyObject *read_output(decrest_request *request, PyObject *slot, PyObject *arrays)
{
    size_t index = PyLong_AsSize_t(PyTuple_GetItem(slot, SLOT_INDEX));
    const decrest_tensor *tensor = &request->outputs[index];
    PyObject *dtype = PyTuple_GetItem(slot, SLOT_DTYPE);
    if (dtype == Py_None || !tensor->data)
        return PyObject_CallFunctionObjArgs(PyTuple_GetItem(slot, SLOT_FALLBACK), arrays, NULL);
    PyObject *shape = create_shape(tensor);
    if (!shape)
        return NULL;
    void *owner = tensor->size > MAX_COPIED_BYTES ? decrest_detach_output(request, index) : NULL;
    PyObject *array =
        owner ? wrap_tensor(tensor, shape, dtype, owner) : copy_tensor(tensor, shape, dtype);
    Py_DECREF(shape);
    return array;
}

/* The arguments are the request's address, a list of slots, and the argument of their fallbacks. */
static PyObject *read_outputs(PyObject *module, PyObject *const *arguments, Py_ssize_t count)
{
    (void)module, (void)count;
    decrest_request *request = PyLong_AsVoidPtr(arguments[0]);
    PyObject *outputs = PyDict_New();
    for (Py_ssize_t i = 0; outputs && i < PyList_Size(arguments[1]); i++) {
        PyObject *slot = PyList_GetItem(arguments[1], i);
        PyObject *value = read_output(request, slot, arguments[2]);
        if (!value || PyDict_SetItem(outputs, PyTuple_GetItem(slot, SLOT_NAME), value) != 0)
            Py_CLEAR(outputs);
        Py_XDECREF(value);
    }
    return outputs;
}

static bool create_globals(void)
{
    /* A slot holds a function as `void *`, which is valid in POSIX but not in ISO C. */
    PyType_Slot slots[] = {{Py_bf_getbuffer, __extension__(void *) get_detached_buffer},
                           {Py_tp_dealloc, __extension__(void *) destroy_detached_output},
                           {0}};
    PyType_Spec spec = {.name = "decrest.DetachedOutput",
                        .basicsize = sizeof(detached_output),
                        .flags = Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        .slots = slots};
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray_type = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    create_empty_array = ndarray_type ? PyObject_GetAttrString(numpy, "empty") : NULL;
    dtype_name = create_empty_array ? PyUnicode_InternFromString("dtype") : NULL;
    detached_output_type = dtype_name ? PyType_FromSpec(&spec) : NULL;
    Py_XDECREF(numpy);
    return detached_output_type != NULL;
}

PyMODINIT_FUNC PyInit__accelerator(void);

PyMODINIT_FUNC PyInit__accelerator(void)
{
    static PyMethodDef functions[] = {
        {"bind_inputs", (PyCFunction)(void (*)(void))bind_inputs, METH_FASTCALL},
        {"read_outputs", (PyCFunction)(void (*)(void))read_outputs, METH_FASTCALL},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "decrest._accelerator",
                                     .m_size = -1, .m_methods = functions};
    return create_globals() ? PyModule_Create(&definition) : NULL;
}
