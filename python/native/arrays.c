/* NumPy arrays as tensors, and tensors as arrays, lists and dicts. */
#include "python/native/native.h"

#include <string.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "arrays and tensors share their shapes");

/* With this, bytes that are not UTF-8 survive a round trip. */
static const char *const ESCAPING = "surrogateescape";

/* ---- Arrays as tensors ---- */

static bool holds_strings(PyArrayObject *array)
{
    const char kind = PyArray_DESCR(array)->kind;
    return kind == 'O' || kind == 'S' || kind == 'U' || kind == 'T';
}

static PyObject *encode_element(PyObject *what, PyObject *element)
{
    if (PyBytes_Check(element)) {
        return Py_NewRef(element);
    }
    if (!PyUnicode_Check(element)) {
        PyObject *kind = PyType_GetName(Py_TYPE(element));
        raise_error(ONR_ERROR_UNSUPPORTED, "%U has the dtype object, but holds %V and not strings",
                    what, kind, "others");
        Py_XDECREF(kind);
        return NULL;
    }
    PyObject *bytes = PyUnicode_AsEncodedString(element, "utf-8", ESCAPING);
    if (!bytes && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
        PyErr_Clear();
        raise_error(ONR_ERROR_INPUT, "%U holds a string that UTF-8 cannot encode: %.60A", what,
                    element);
    }
    return bytes;
}

static onr_tensor *copy_strings(PyObject *what, PyArrayObject *objects)
{
    onr_tensor *tensor = NULL;
    bool is_ok = check_status(
        onr_tensor_create(ONR_TYPE_STRING, PyArray_NDIM(objects), PyArray_DIMS(objects), &tensor));
    PyObject *const *elements = (PyObject *const *)PyArray_DATA(objects);
    const int64_t count = onr_tensor_count(tensor);
    for (int64_t i = 0; is_ok && i < count; i++) {
        PyObject *bytes = encode_element(what, elements[i] ? elements[i] : Py_None);
        is_ok = bytes && check_status(onr_tensor_set_string(tensor, i, PyBytes_AsString(bytes),
                                                            (size_t)PyBytes_Size(bytes)));
        Py_XDECREF(bytes);
    }
    if (!is_ok) {
        onr_tensor_release(tensor);
    }
    return is_ok ? tensor : NULL;
}

static onr_tensor *borrow_numbers(PyObject *what, PyArrayObject *dense, bool is_mutable)
{
    PyObject *dtype = (PyObject *)PyArray_DESCR(dense);
    PyObject *number = PyDict_GetItem(package.types, dtype);
    if (!number) {
        raise_error(ONR_ERROR_UNSUPPORTED, "%U has the dtype %S, which a tensor cannot hold", what,
                    dtype);
        return NULL;
    }
    /* NumPy calls an empty array aligned wherever it lies. */
    void *data = PyArray_SIZE(dense) > 0 ? PyArray_DATA(dense) : NULL;
    const onr_type type = (onr_type)PyLong_AsLong(number);
    const int rank = PyArray_NDIM(dense);
    const int64_t *shape = PyArray_DIMS(dense);
    onr_tensor *tensor = NULL;
    check_status(is_mutable ? onr_tensor_borrow_mutable("cpu", type, rank, shape, data, &tensor)
                            : onr_tensor_borrow(type, rank, shape, data, &tensor));
    return tensor;
}

static PyObject *dense_array(PyObject *source)
{
    PyArrayObject *array = (PyArrayObject *)source;
    if (holds_strings(array)) {
        return PyArray_FROM_OTF(source, NPY_OBJECT, NPY_ARRAY_CARRAY_RO);
    }
    return PyArray_ISCARRAY_RO(array)
               ? Py_NewRef(source)
               : PyArray_FROM_OF(source, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED);
}

onr_tensor *borrow_array(PyObject *what, PyObject *array, PyObject **owner)
{
    *owner = dense_array(array);
    if (!*owner) {
        return NULL;
    }
    PyArrayObject *dense = (PyArrayObject *)*owner;
    onr_tensor *tensor =
        holds_strings(dense) ? copy_strings(what, dense) : borrow_numbers(what, dense, false);
    if (!tensor) {
        Py_CLEAR(*owner);
    }
    return tensor;
}

onr_tensor *borrow_buffer(PyObject *what, PyObject *array)
{
    PyArrayObject *buffer = (PyArrayObject *)array;
    if (!PyArray_ISCARRAY(buffer) || holds_strings(buffer)) {
        raise_error(ONR_ERROR_ARGUMENT,
                    "%U must be writable, C-contiguous and aligned, and hold numbers", what);
        return NULL;
    }
    return borrow_numbers(what, buffer, true);
}

PyObject *native_borrow(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *what = NULL;
    PyObject *array = NULL;
    if (!PyArg_ParseTuple(arguments, "UO!", &what, &PyArray_Type, &array)) {
        return NULL;
    }
    PyObject *owner = NULL;
    onr_tensor *tensor = borrow_array(what, array, &owner);
    PyObject *pair = tensor ? Py_BuildValue("NN", PyLong_FromVoidPtr(tensor), owner) : NULL;
    if (!pair) {
        onr_tensor_release(tensor);
    }
    return pair;
}

/* ---- Tensors as arrays ---- */

static PyObject *decode_string(const onr_string *string)
{
    return PyUnicode_DecodeUTF8(string->bytes, (Py_ssize_t)string->size, ESCAPING);
}

/* With the tensor's type and shape, over `data`, or over its own memory if that is NULL. */
static PyObject *array_like(const onr_tensor *tensor, const void *data, int flags)
{
    PyObject *type = PyLong_FromLong(onr_tensor_type(tensor));
    PyObject *dtype = type ? PyDict_GetItem(package.dtypes, type) : NULL;
    Py_XDECREF(type);
    if (!dtype) {
        raise_error(ONR_ERROR_UNSUPPORTED, "there is no dtype for %s",
                    onr_type_name(onr_tensor_type(tensor)));
        return NULL;
    }
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype),
                                onr_tensor_rank(tensor), onr_tensor_shape(tensor), NULL,
                                (void *)data, flags, NULL);
}

static PyObject *strings_to_array(const onr_tensor *tensor)
{
    PyObject *array = array_like(tensor, NULL, 0);
    const onr_string *strings = onr_tensor_data(tensor);
    const int64_t count = onr_tensor_count(tensor);
    for (int64_t i = 0; array && i < count; i++) {
        PyObject **element = (PyObject **)PyArray_DATA((PyArrayObject *)array) + i;
        *element = decode_string(&strings[i]);
        if (!*element) {
            Py_CLEAR(array);
        }
    }
    return array;
}

/* An array over the elements, which `owner` keeps valid. Strings are copied. */
static PyObject *view_tensor(const onr_tensor *tensor, PyObject *owner, bool is_writable)
{
    if (onr_tensor_type(tensor) == ONR_TYPE_STRING) {
        return strings_to_array(tensor);
    }
    if (onr_tensor_count(tensor) == 0) {
        return array_like(tensor, NULL, 0);
    }
    PyObject *array =
        array_like(tensor, onr_tensor_data(tensor), is_writable ? NPY_ARRAY_WRITEABLE : 0);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

PyObject *native_view(PyObject *module, PyObject *arguments)
{
    (void)module;
    const onr_tensor *tensor = NULL;
    PyObject *owner = NULL;
    int is_writable = 0;
    return PyArg_ParseTuple(arguments, "O&Op", read_address, &tensor, &owner, &is_writable)
               ? view_tensor(tensor, owner, is_writable)
               : NULL;
}

static void release_tensor(PyObject *capsule)
{
    onr_tensor_release(PyCapsule_GetPointer(capsule, NULL));
}

/* The library does not reuse a tensor that is retained. One that it cannot write is copied, since
 * that belongs to a model, a file or an input. */
static PyObject *tensor_to_array(const onr_tensor *tensor)
{
    PyObject *owner = PyCapsule_New((void *)tensor, NULL, release_tensor);
    if (!owner) {
        return NULL;
    }
    const bool is_writable = onr_tensor_mutable_data(onr_tensor_retain(tensor)) != NULL;
    PyObject *array = view_tensor(tensor, owner, is_writable);
    Py_DECREF(owner);
    if (!array || PyArray_ISWRITEABLE((PyArrayObject *)array)) {
        return array;
    }
    PyObject *copy = PyArray_NewCopy((PyArrayObject *)array, NPY_CORDER);
    Py_DECREF(array);
    return copy;
}

/* ---- Containers ---- */

/* The keys of the latest map. Those of a classifier's rows are all one tensor. */
typedef struct key_cache {
    const onr_tensor *tensor;
    PyObject *list;
} key_cache;

static PyObject *vector_to_list(const onr_tensor *vector)
{
    PyObject *array = tensor_to_array(vector);
    PyObject *list = array ? PyArray_ToList((PyArrayObject *)array) : NULL;
    Py_XDECREF(array);
    return list;
}

static PyObject *map_to_dict(const onr_tensor *map, key_cache *keys)
{
    if (!keys->list || keys->tensor != onr_container_item(map, 0)) {
        Py_XDECREF(keys->list);
        keys->tensor = onr_container_item(map, 0);
        keys->list = vector_to_list(keys->tensor);
    }
    /* Probabilities, the usual values, need no array on the way. */
    const onr_tensor *values = onr_container_item(map, 1);
    const bool has_floats = onr_tensor_type(values) == ONR_TYPE_FLOAT32;
    const float *floats = onr_tensor_data(values);
    PyObject *others = keys->list && !has_floats ? vector_to_list(values) : NULL;
    PyObject *dict = keys->list && (has_floats || others) ? PyDict_New() : NULL;
    const int64_t count = onr_tensor_count(values);
    for (int64_t i = 0; dict && i < count; i++) {
        float number = 0;
        if (has_floats) {
            /* A file's elements may be unaligned. */
            memcpy(&number, floats + i, sizeof number);
        }
        PyObject *value = has_floats ? PyFloat_FromDouble(number) : PySequence_GetItem(others, i);
        if (!value || PyDict_SetItem(dict, PyList_GetItem(keys->list, i), value) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(value);
    }
    Py_XDECREF(others);
    return dict;
}

static PyObject *convert(const onr_tensor *tensor, key_cache *keys);

static PyObject *sequence_to_list(const onr_tensor *sequence, key_cache *keys)
{
    const size_t count = onr_container_count(sequence);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = convert(onr_container_item(sequence, i), keys);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *convert(const onr_tensor *tensor, key_cache *keys)
{
    switch (onr_tensor_type(tensor)) {
    case ONR_TYPE_SEQUENCE:
        return sequence_to_list(tensor, keys);
    case ONR_TYPE_MAP:
        return map_to_dict(tensor, keys);
    case ONR_TYPE_OPTIONAL:
        return onr_container_count(tensor) > 0 ? convert(onr_container_item(tensor, 0), keys)
                                               : Py_NewRef(Py_None);
    default:
        return strcmp(onr_tensor_device(tensor), "cpu") == 0
                   ? tensor_to_array(tensor)
                   : PyObject_CallFunction(package.retain_tensor, "N",
                                           PyLong_FromVoidPtr((void *)tensor));
    }
}

PyObject *tensor_to_value(const onr_tensor *tensor)
{
    key_cache keys = {0};
    PyObject *value = convert(tensor, &keys);
    Py_XDECREF(keys.list);
    return value;
}

PyObject *native_to_value(PyObject *module, PyObject *address)
{
    (void)module;
    const onr_tensor *tensor = NULL;
    return read_address(address, (void *)&tensor) ? tensor_to_value(tensor) : NULL;
}
