/* onnxrun._native: the part of the Python package that must be fast or must see Python's C API.
 * cffi reaches the rest of the library.
 *
 * Handles pass to and from Python as integer addresses. As in Python's own API, a function that
 * fails sets an exception and returns NULL or false. _native.pyi describes what Python sees. */
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL onnxrun_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "onnxrun.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "arrays and tensors share their shapes");

/* With this error handler, bytes that are not UTF-8 survive a round trip. */
#define ESCAPING "surrogateescape"

/* What the package gives to set_up(). */
typedef struct package_objects {
    PyObject *element_dtype;
    PyObject *find_type;
    PyObject *errors; /* Exception classes, by onr_status. */
    PyObject *check_status;
    PyObject *retain_tensor;
} package_objects;

extern package_objects package;

/* Raises the library's latest error, unless the status is ONR_OK. */
bool check_status(onr_status status);

/* Raises the exception of that status, with a format as for PyErr_Format(). */
void raise_error(onr_status status, const char *format, ...);

/* A converter for PyArg_ParseTuple()'s "O&". */
int read_address(PyObject *number, void *address);

/* Creates a tensor from a Prepared value of _values.py. It is over an array's own elements if they
 * are dense. `owner`, which must be NULL, gets a reference to what must outlive the tensor. `what`
 * names the value in errors. */
onr_tensor *borrow_value(PyObject *what, PyObject *value, PyObject **owner);

/* Creates a tensor that a run may write, over the array's own elements. */
onr_tensor *borrow_buffer(PyObject *what, PyObject *array);

/* A result for the caller to keep and change. */
PyObject *tensor_to_value(const onr_tensor *tensor);

PyObject *native_borrow(PyObject *module, PyObject *arguments);
PyObject *native_view(PyObject *module, PyObject *arguments);
PyObject *native_to_value(PyObject *module, PyObject *address);
PyObject *native_set_inputs(PyObject *module, PyObject *arguments);
PyObject *native_run(PyObject *module, PyObject *arguments);
PyObject *native_import_dlpack(PyObject *module, PyObject *capsule);
PyObject *native_export_dlpack(PyObject *module, PyObject *arguments);

#endif
