/* Tensors as arrays, lists and dicts. */
#include "python/native/native.h"

#include <string.h>

/* ---- Arrays ---- */

static PyObject *decode_string(const onr_string *string)
{
    return PyUnicode_DecodeUTF8(string->bytes, (Py_ssize_t)string->size, ESCAPING);
}

/* With the tensor's type and shape, over `data`, or over its own memory if that is NULL. */
static PyObject *array_like(const onr_tensor *tensor, const void *data, int flags)
{
    PyObject *dtype = PyObject_CallFunction(package.element_dtype, "i", onr_tensor_type(tensor));
    if (!dtype) {
        return NULL;
    }
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)dtype, onr_tensor_rank(tensor),
                                onr_tensor_shape(tensor), NULL, (void *)data, flags, NULL);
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
