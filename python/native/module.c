/* The module itself, its errors, and Ctrl-C. */
#define IMPORTS_NUMPY
#include "python/native/native.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

package_objects package;

/* Python's own signal.getsignal() is bytecode, which would run the handlers of other signals. */
static PyObject *get_signal_handler;
static PyObject *default_interrupt_handler;

bool check_status(onr_status status)
{
    if (status != ONR_OK) {
        Py_XDECREF(PyObject_CallFunction(package.check_status, "i", (int)status));
    }
    return status == ONR_OK;
}

void raise_error(onr_status status, const char *format, ...)
{
    PyObject *number = PyLong_FromLong(status);
    PyObject *class = number ? PyObject_GetItem(package.errors, number) : NULL;
    if (class) {
        va_list arguments;
        va_start(arguments, format);
        PyErr_FormatV(class, format, arguments);
        va_end(arguments);
    }
    Py_XDECREF(class);
    Py_XDECREF(number);
}

int read_address(PyObject *number, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* An onr_interrupt_check: whether a KeyboardInterrupt is waiting for the run to end. No handler
 * runs here, since one might use the very trainer that is in the middle of a step. */
static bool is_interrupted(void *unused)
{
    (void)unused;
    /* Only the main thread handles signals, so others need not wait for the GIL. */
    if (syscall(SYS_gettid) != getpid()) {
        return false;
    }
    const PyGILState_STATE state = PyGILState_Ensure();
    bool will_raise = false;
    if (PyOS_InterruptOccurred()) {
        PyObject *handler = PyObject_CallFunction(get_signal_handler, "i", SIGINT);
        will_raise = handler == default_interrupt_handler;
        Py_XDECREF(handler);
        PyErr_Clear();
        /* Looking has cleared it. */
        PyErr_SetInterrupt();
    }
    PyGILState_Release(state);
    return will_raise;
}

static PyObject *native_set_up(PyObject *module, PyObject *arguments)
{
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &package.element_dtype, &package.find_type,
                          &package.errors, &package.check_status, &package.retain_tensor)) {
        return NULL;
    }
    /* The tuple keeps them for as long as the process lives. */
    Py_INCREF(arguments);
    Py_RETURN_NONE;
}

static PyObject *native_interrupt_check(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return PyLong_FromSize_t((uintptr_t)is_interrupted);
}

static PyMethodDef functions[] = {
    {"set_up", native_set_up, METH_VARARGS, NULL},
    {"interrupt_check", native_interrupt_check, METH_NOARGS, NULL},
    {"borrow", native_borrow, METH_VARARGS, NULL},
    {"view", native_view, METH_VARARGS, NULL},
    {"to_value", native_to_value, METH_O, NULL},
    {"set_inputs", native_set_inputs, METH_VARARGS, NULL},
    {"run", native_run, METH_VARARGS, NULL},
    {"import_dlpack", native_import_dlpack, METH_O, NULL},
    {"export_dlpack", native_export_dlpack, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "onnxrun._native",
    .m_size = -1,
    .m_methods = functions,
};

static bool import_signal(void)
{
    PyObject *module = PyImport_ImportModule("_signal");
    get_signal_handler = module ? PyObject_GetAttrString(module, "getsignal") : NULL;
    default_interrupt_handler =
        get_signal_handler ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    Py_XDECREF(module);
    return default_interrupt_handler != NULL;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    return PyArray_ImportNumPyAPI() == 0 && import_signal() ? PyModule_Create(&definition) : NULL;
}
