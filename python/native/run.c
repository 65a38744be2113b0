/* A whole run in one call from Python, which is what makes a small model fast. */
#include "python/native/native.h"

/* The fields of a Runner's `state`, in _runner.py. All are borrowed. */
typedef struct runner {
    onr_context *context;
    PyObject *array_inputs; /* For each name that takes an array: (it as bytes, it for errors). */
    PyObject *borrow_input; /* For all else: (name, value) -> (name as bytes, address, owner). */
    PyObject *owners;       /* What keeps each input that is set alive, by its name as bytes. */
} runner;

static int read_runner(PyObject *state, void *result)
{
    runner *self = result;
    return PyArg_ParseTuple(state, "O&OOO", read_address, &self->context, &self->array_inputs,
                            &self->borrow_input, &self->owners);
}

/* If it fails, the input is left as it was, or unset. */
static bool set_tensor(const runner *self, PyObject *name, const onr_tensor *tensor,
                       PyObject *owner)
{
    const char *bytes = PyBytes_AsString(name);
    if (!check_status(onr_context_set_input(self->context, bytes, tensor))) {
        return false;
    }
    const bool is_kept = PyDict_SetItem(self->owners, name, owner) == 0;
    if (!is_kept) {
        onr_context_set_input(self->context, bytes, NULL);
    }
    return is_kept;
}

static bool set_array(const runner *self, PyObject *names, PyObject *array)
{
    PyObject *owner = NULL;
    onr_tensor *tensor = borrow_array(PyTuple_GetItem(names, 1), array, &owner);
    const bool is_set = tensor && set_tensor(self, PyTuple_GetItem(names, 0), tensor, owner);
    onr_tensor_release(tensor);
    Py_XDECREF(owner);
    return is_set;
}

static bool set_other(const runner *self, PyObject *name, PyObject *value)
{
    PyObject *borrowed = PyObject_CallFunctionObjArgs(self->borrow_input, name, value, NULL);
    PyObject *bytes = NULL;
    PyObject *owner = NULL;
    const onr_tensor *tensor = NULL;
    const bool is_set = borrowed &&
                        PyArg_ParseTuple(borrowed, "SO&O", &bytes, read_address, &tensor, &owner) &&
                        set_tensor(self, bytes, tensor, owner);
    Py_XDECREF(borrowed);
    return is_set;
}

static bool set_inputs(const runner *self, PyObject *inputs)
{
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    PyObject *value = NULL;
    bool is_ok = true;
    while (is_ok && PyDict_Next(inputs, &position, &name, &value)) {
        /* Another thread may change the dict while NumPy copies an array. */
        Py_INCREF(name);
        Py_INCREF(value);
        PyObject *names = PyArray_Check(value) ? PyDict_GetItem(self->array_inputs, name) : NULL;
        is_ok = names ? set_array(self, names, value) : set_other(self, name, value);
        Py_DECREF(name);
        Py_DECREF(value);
    }
    return is_ok;
}

static void unset_inputs(const runner *self)
{
    Py_ssize_t position = 0;
    PyObject *name = NULL;
    while (PyDict_Next(self->owners, &position, &name, NULL)) {
        onr_context_set_input(self->context, PyBytes_AsString(name), NULL);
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
    runner self = {0};
    PyObject *inputs = NULL;
    const bool is_ok =
        PyArg_ParseTuple(arguments, "O&O!", read_runner, &self, &PyDict_Type, &inputs) &&
        set_inputs(&self, inputs);
    return is_ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_run(PyObject *module, PyObject *arguments)
{
    (void)module;
    runner self = {0};
    PyObject *inputs = NULL;
    double time_limit = 0;
    int keeps_inputs = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!dp", read_runner, &self, &PyDict_Type, &inputs,
                          &time_limit, &keeps_inputs)) {
        return NULL;
    }
    PyObject *results =
        set_inputs(&self, inputs) ? run_and_list_outputs(self.context, time_limit) : NULL;
    if (!keeps_inputs) {
        unset_inputs(&self);
    }
    return results;
}
