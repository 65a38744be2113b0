/* DLPack's capsules, to and from the plain numbers that _dlpack.py makes sense of. */
#include "python/native/native.h"

#include <stdlib.h>

/* ---- The layout that the standard fixes ---- */

typedef struct dlpack_tensor {
    void *data;
    int32_t device_type;
    int32_t device_number;
    int32_t rank;
    uint8_t type_code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* In elements, or NULL for row-major order. */
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_unversioned {
    dlpack_tensor tensor;
    void *producer;
    void (*deleter)(struct dlpack_unversioned *self);
} dlpack_unversioned;

typedef struct dlpack_versioned {
    uint32_t major;
    uint32_t minor;
    void *producer;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

enum {
    DLPACK_MAJOR = 1,
    DLPACK_READ_ONLY = 1
};

/* A consumer renames the capsule, and must then call the deleter itself. */
static const char UNVERSIONED[] = "dltensor";
static const char VERSIONED[] = "dltensor_versioned";

/* The destructor of any capsule that still owns its tensor. */
static void delete_unconsumed(PyObject *capsule)
{
    /* A producer's deleter may run Python code while an exception is on its way. */
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    if (PyCapsule_IsValid(capsule, VERSIONED)) {
        dlpack_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->deleter) {
            managed->deleter(managed);
        }
    } else if (PyCapsule_IsValid(capsule, UNVERSIONED)) {
        dlpack_unversioned *managed = PyCapsule_GetPointer(capsule, UNVERSIONED);
        if (managed->deleter) {
            managed->deleter(managed);
        }
    }
    PyErr_Restore(raised[0], raised[1], raised[2]);
}

/* ---- Importing ---- */

static PyObject *sizes_to_tuple(int rank, const int64_t *sizes)
{
    return sizes || rank == 0 ? PyArray_IntTupleFromIntp(rank, sizes) : Py_NewRef(Py_None);
}

PyObject *native_import_dlpack(PyObject *module, PyObject *capsule)
{
    (void)module;
    const bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    const char *name = is_versioned ? VERSIONED : UNVERSIONED;
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (!managed) {
        return PyErr_Format(PyExc_BufferError, "%R is not an unused DLPack capsule", capsule);
    }
    const dlpack_versioned *versioned = is_versioned ? managed : NULL;
    if (versioned && versioned->major != DLPACK_MAJOR) {
        return PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", versioned->major);
    }
    PyObject *owner = PyCapsule_New(managed, name, delete_unconsumed);
    if (!owner) {
        return NULL;
    }
    PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    const dlpack_tensor *tensor =
        versioned ? &versioned->tensor : &((dlpack_unversioned *)managed)->tensor;
    const bool is_writable = !versioned || !(versioned->flags & DLPACK_READ_ONLY);
    const unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;
    return Py_BuildValue(
        "NK(ii)(iii)NNN", owner, address, tensor->device_type, tensor->device_number,
        tensor->type_code, tensor->bits, tensor->lanes, sizes_to_tuple(tensor->rank, tensor->shape),
        sizes_to_tuple(tensor->rank, tensor->strides), PyBool_FromLong(is_writable));
}

/* ---- Exporting ---- */

typedef struct exported {
    dlpack_versioned versioned;
    dlpack_unversioned unversioned;
    int64_t strides[ONR_MAX_RANK];
    PyObject *owner;
} exported;

/* A consumer may let go on any thread, or after Python has ended. */
static void free_exported(exported *self)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(state);
    }
    free(self);
}

static void delete_versioned(dlpack_versioned *managed)
{
    free_exported(managed->producer);
}

static void delete_unversioned(dlpack_unversioned *managed)
{
    free_exported(managed->producer);
}

static void describe_elements(const onr_tensor *source, int64_t *strides, dlpack_tensor *tensor)
{
    tensor->data = (void *)onr_tensor_data(source);
    tensor->rank = onr_tensor_rank(source);
    tensor->shape = (int64_t *)onr_tensor_shape(source);
    tensor->strides = strides;
    uint64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)stride;
        stride *= (uint64_t)tensor->shape[axis];
    }
}

PyObject *native_export_dlpack(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *owner = NULL;
    const onr_tensor *source = NULL;
    dlpack_tensor tensor = {0};
    int is_writable = 0;
    int is_versioned = 0;
    if (!PyArg_ParseTuple(arguments, "OO&(ii)(bbH)pp", &owner, read_address, &source,
                          &tensor.device_type, &tensor.device_number, &tensor.type_code,
                          &tensor.bits, &tensor.lanes, &is_writable, &is_versioned)) {
        return NULL;
    }
    exported *self = malloc(sizeof *self);
    if (!self) {
        return PyErr_NoMemory();
    }
    describe_elements(source, self->strides, &tensor);
    self->owner = Py_NewRef(owner);
    self->unversioned = (dlpack_unversioned){tensor, self, delete_unversioned};
    self->versioned = (dlpack_versioned){.major = DLPACK_MAJOR,
                                         .producer = self,
                                         .deleter = delete_versioned,
                                         .flags = is_writable ? 0 : DLPACK_READ_ONLY,
                                         .tensor = tensor};
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&self->versioned, VERSIONED, delete_unconsumed)
                            : PyCapsule_New(&self->unversioned, UNVERSIONED, delete_unconsumed);
    if (!capsule) {
        free_exported(self);
    }
    return capsule;
}
