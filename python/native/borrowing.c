/* NumPy arrays, and containers of them, as tensors. */
#include "python/native/native.h"

static bool holds_strings(PyArrayObject *array)
{
    const char kind = PyArray_DESCR(array)->kind;
    return kind == 'O' || kind == 'S' || kind == 'U' || kind == 'T';
}

static bool set_bytes(onr_tensor *tensor, int64_t index, PyObject *bytes)
{
    const size_t size = (size_t)PyBytes_Size(bytes);
    return check_status(onr_tensor_set_string(tensor, index, PyBytes_AsString(bytes), size));
}

static bool set_escaped(PyObject *what, onr_tensor *tensor, int64_t index, PyObject *text)
{
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", ESCAPING);
    if (!bytes && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
        PyErr_Clear();
        raise_error(ONR_ERROR_INPUT, "%U holds a string that UTF-8 cannot encode: %.60A", what,
                    text);
    }
    const bool is_set = bytes && set_bytes(tensor, index, bytes);
    Py_XDECREF(bytes);
    return is_set;
}

static bool set_string(PyObject *what, onr_tensor *tensor, int64_t index, PyObject *element)
{
    if (PyUnicode_Check(element)) {
        Py_ssize_t size = 0;
        const char *text = PyUnicode_AsUTF8AndSize(element, &size);
        if (text) {
            return check_status(onr_tensor_set_string(tensor, index, text, (size_t)size));
        }
        PyErr_Clear();
        return set_escaped(what, tensor, index, element);
    }
    if (PyBytes_Check(element)) {
        return set_bytes(tensor, index, element);
    }
    PyObject *kind = PyType_GetName(Py_TYPE(element));
    raise_error(ONR_ERROR_UNSUPPORTED, "%U has the dtype object, but holds %V and not strings",
                what, kind, "others");
    Py_XDECREF(kind);
    return false;
}

static onr_tensor *copy_strings(PyObject *what, PyArrayObject *dense)
{
    onr_tensor *tensor = NULL;
    bool is_ok = check_status(
        onr_tensor_create(ONR_TYPE_STRING, PyArray_NDIM(dense), PyArray_DIMS(dense), &tensor));
    const int64_t count = onr_tensor_count(tensor);
    for (int64_t i = 0; is_ok && i < count; i++) {
        PyObject *element =
            PyArray_GETITEM(dense, PyArray_BYTES(dense) + i * PyArray_ITEMSIZE(dense));
        is_ok = element && set_string(what, tensor, i, element);
        Py_XDECREF(element);
    }
    if (!is_ok) {
        onr_tensor_release(tensor);
    }
    return is_ok ? tensor : NULL;
}

static onr_type type_of(PyObject *what, PyArrayObject *array)
{
    PyObject *dtype = (PyObject *)PyArray_DESCR(array);
    PyObject *number = PyObject_CallFunctionObjArgs(package.find_type, dtype, NULL);
    if (number == Py_None) {
        raise_error(ONR_ERROR_UNSUPPORTED, "%U has the dtype %S, which a tensor cannot hold", what,
                    dtype);
    }
    const bool is_known = number && number != Py_None;
    const onr_type type = is_known ? (onr_type)PyLong_AsLong(number) : ONR_TYPE_UNDEFINED;
    Py_XDECREF(number);
    return type;
}

static onr_tensor *borrow_numbers(PyObject *what, PyArrayObject *dense, bool is_mutable)
{
    const onr_type type = type_of(what, dense);
    if (type == ONR_TYPE_UNDEFINED) {
        return NULL;
    }
    /* NumPy calls an empty array aligned wherever it lies. */
    void *data = PyArray_SIZE(dense) > 0 ? PyArray_DATA(dense) : NULL;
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
    return PyArray_ISCARRAY_RO(array)
               ? Py_NewRef(source)
               : PyArray_FROM_OF(source, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED);
}

static onr_tensor *borrow_array(PyObject *what, PyObject *array, PyObject **owner)
{
    *owner = dense_array(array);
    PyArrayObject *dense = (PyArrayObject *)*owner;
    if (!dense) {
        return NULL;
    }
    return holds_strings(dense) ? copy_strings(what, dense) : borrow_numbers(what, dense, false);
}

static onr_tensor *borrow_container(PyObject *what, PyObject *pair, PyObject **owner)
{
    int kind = 0;
    PyObject *values = NULL;
    if (!PyArg_ParseTuple(pair, "iO!", &kind, &PyList_Type, &values)) {
        return NULL;
    }
    const Py_ssize_t count = PyList_Size(values);
    onr_tensor **items = (onr_tensor **)PyMem_Calloc((size_t)count + 1, sizeof(onr_tensor *));
    *owner = items ? PyList_New(count) : PyErr_NoMemory();
    bool is_ok = items && *owner;
    for (Py_ssize_t i = 0; is_ok && i < count; i++) {
        PyObject *item_owner = NULL;
        items[i] = borrow_value(what, PyList_GetItem(values, i), &item_owner);
        is_ok = items[i] && PyList_SetItem(*owner, i, item_owner) == 0;
    }
    onr_tensor *container = NULL;
    if (is_ok) {
        check_status(onr_container_create((onr_type)kind, (const onr_tensor *const *)items,
                                          (size_t)count, &container));
    }
    for (Py_ssize_t i = 0; items && items[i]; i++) {
        onr_tensor_release(items[i]);
    }
    PyMem_Free((void *)items);
    return container;
}

static onr_tensor *borrow_tensor(PyObject *tensor, PyObject **owner)
{
    *owner = Py_NewRef(tensor);
    PyObject *address = PyObject_GetAttrString(tensor, "_handle_address");
    const onr_tensor *handle = NULL;
    const bool is_read = address && read_address(address, (void *)&handle);
    Py_XDECREF(address);
    return is_read ? onr_tensor_retain(handle) : NULL;
}

onr_tensor *borrow_value(PyObject *what, PyObject *value, PyObject **owner)
{
    onr_tensor *tensor = NULL;
    if (PyArray_Check(value)) {
        tensor = borrow_array(what, value, owner);
    } else {
        tensor = PyTuple_Check(value) ? borrow_container(what, value, owner)
                                      : borrow_tensor(value, owner);
    }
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
    PyObject *value = NULL;
    if (!PyArg_ParseTuple(arguments, "UO", &what, &value)) {
        return NULL;
    }
    PyObject *owner = NULL;
    onr_tensor *tensor = borrow_value(what, value, &owner);
    PyObject *pair = tensor ? Py_BuildValue("NN", PyLong_FromVoidPtr(tensor), owner) : NULL;
    if (!pair) {
        onr_tensor_release(tensor);
    }
    return pair;
}
