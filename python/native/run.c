/* A whole run in one call from Python, which is what makes a small model fast. */
#include "python/native/native.h"

/* A context's inputs, or the buffers for its outputs. The objects are borrowed from a tuple that
 * _runner.py makes. */
typedef struct ports {
    onr_context *context;
    int is_output;
    PyObject *names;   /* For each name that takes an array: (it as bytes, it for errors). */
    PyObject *prepare; /* For all else: (name, value) -> (such a pair, a Prepared value). */
    PyObject *owners;  /* What keeps each tensor that is set alive, by its name as bytes. */
} ports;

static int read_ports(PyObject *tuple, void *result)
{
    ports *self = result;
    return PyArg_ParseTuple(tuple, "O&pOOO", read_address, &self->context, &self->is_output,
                            &self->names, &self->prepare, &self->owners);
}

static onr_status set_port(const ports *self, PyObject *name, onr_tensor *tensor)
{
    return self->is_output ? onr_context_set_output(self->context, PyBytes_AsString(name), tensor)
                           : onr_context_set_input(self->context, PyBytes_AsString(name), tensor);
}

/* If it fails, the port is left as it was, or unset. */
static bool set_tensor(const ports *self, PyObject *name, onr_tensor *tensor, PyObject *owner)
{
    if (!check_status(set_port(self, name, tensor))) {
        return false;
    }
    const bool is_kept = PyDict_SetItem(self->owners, name, owner) == 0;
    if (!is_kept) {
        set_port(self, name, NULL);
    }
    return is_kept;
}

static bool set_prepared(const ports *self, PyObject *names, PyObject *value)
{
    PyObject *what = PyTuple_GetItem(names, 1);
    PyObject *owner = NULL;
    onr_tensor *tensor = self->is_output && PyArray_Check(value)
                             ? borrow_buffer(what, value)
                             : borrow_value(what, value, &owner);
    const bool is_set =
        tensor && set_tensor(self, PyTuple_GetItem(names, 0), tensor, owner ? owner : value);
    onr_tensor_release(tensor);
    Py_XDECREF(owner);
    return is_set;
}

static bool set_value(const ports *self, PyObject *name, PyObject *value)
{
    PyObject *names = PyArray_Check(value) ? PyDict_GetItem(self->names, name) : NULL;
    if (names) {
        return set_prepared(self, names, value);
    }
    PyObject *pair = PyObject_CallFunctionObjArgs(self->prepare, name, value, NULL);
    const bool is_set =
        pair && set_prepared(self, PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1));
    Py_XDECREF(pair);
    return is_set;
}

static bool set_values(const ports *self, PyObject *values)
{
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    PyObject *value = NULL;
    bool is_ok = true;
    while (is_ok && PyDict_Next(values, &position, &name, &value)) {
        /* Another thread may change the dict while one is converted. */
        Py_INCREF(name);
        Py_INCREF(value);
        is_ok = set_value(self, name, value);
        Py_DECREF(name);
        Py_DECREF(value);
    }
    return is_ok;
}

static void unset_all(const ports *self)
{
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    while (PyDict_Next(self->owners, &position, &name, NULL)) {
        set_port(self, name, NULL);
    }
    PyDict_Clear(self->owners);
}

static PyObject *run_and_list_outputs(onr_context *context, double time_limit)
{
    if (!check_status(onr_context_set_time_limit(context, time_limit))) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const onr_status status = onr_context_run(context);
    PyEval_RestoreThread(thread);
    const size_t count = onr_context_output_count(context);
    PyObject *results = check_status(status) ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; results && i < count; i++) {
        PyObject *value = tensor_to_value(onr_context_output(context, i));
        if (!value || PyList_SetItem(results, (Py_ssize_t)i, value) < 0) {
            Py_CLEAR(results);
        }
    }
    return results;
}

PyObject *native_set_inputs(PyObject *module, PyObject *arguments)
{
    (void)module;
    ports inputs = {0};
    PyObject *values = NULL;
    const bool is_ok =
        PyArg_ParseTuple(arguments, "O&O!", read_ports, &inputs, &PyDict_Type, &values) &&
        set_values(&inputs, values);
    return is_ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_run(PyObject *module, PyObject *arguments)
{
    (void)module;
    ports inputs = {0};
    ports outputs = {0};
    PyObject *values = NULL;
    PyObject *buffers = NULL;
    double time_limit = 0;
    int keeps_inputs = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!dp|O&O!", read_ports, &inputs, &PyDict_Type, &values,
                          &time_limit, &keeps_inputs, read_ports, &outputs, &PyDict_Type,
                          &buffers)) {
        return NULL;
    }
    const bool is_set = set_values(&inputs, values) && (!buffers || set_values(&outputs, buffers));
    PyObject *results = is_set ? run_and_list_outputs(inputs.context, time_limit) : NULL;
    if (buffers) {
        unset_all(&outputs);
    }
    if (!keeps_inputs) {
        unset_all(&inputs);
    }
    return results;
}
