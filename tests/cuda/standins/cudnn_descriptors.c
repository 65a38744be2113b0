/* cuDNN's descriptors: each call goes to the real library, and what it accepts is recorded. */
#include "tests/cuda/standins/cudnn.h"

enum {
    DESCRIPTOR_TAG = 0x5A170010,
    QUARANTINE = 1024,
    MAX_OPERATIONS = 4
};

#define FORWARD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DATA(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define FILTER(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name

typedef struct {
    cudnnBackendAttributeName_t tensors[ROLES];
    cudnnBackendAttributeName_t geometry;
    cudnnBackendAttributeName_t alpha;
    cudnnBackendAttributeName_t beta;
} operation_names;

/* By the role of the result. */
static const operation_names operations[ROLES] = {
    {{DATA(DX), DATA(W), DATA(DY)}, DATA(CONV_DESC), DATA(ALPHA), DATA(BETA)},
    {{FILTER(X), FILTER(DW), FILTER(DY)}, FILTER(CONV_DESC), FILTER(ALPHA), FILTER(BETA)},
    {{FORWARD(X), FORWARD(W), FORWARD(Y)}, FORWARD(CONV_DESC), FORWARD(ALPHA), FORWARD(BETA)},
};

descriptor_record *record_of(cudnnBackendDescriptor_t given)
{
    descriptor_record *record = given;
    REQUIRE(record && record->tag == DESCRIPTOR_TAG, "%p is not a live descriptor", given);
    return record;
}

static void expect_success(cudnnStatus_t status)
{
    REQUIRE(status == CUDNN_STATUS_SUCCESS, "the real cuDNN says %s",
            real_cudnn()->error_string(status));
}

static cudnnBackendDescriptor_t described_device(void)
{
    static cudnnBackendDescriptor_t device;
    if (!device) {
        const cudnn_functions *real = real_cudnn();
        char *text = read_beside_library("h100.json");
        expect_success(real->create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device));
        expect_success(real->set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                 (int64_t)strlen(text), text));
        expect_success(real->finalize(device));
        free(text);
    }
    return device;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    LOCKED;
    cudnnBackendDescriptor_t real = NULL;
    cudnnStatus_t status = real_cudnn()->create(descriptorType, &real);
    if (status == CUDNN_STATUS_SUCCESS) {
        descriptor_record *record = zeroed(sizeof *record);
        *record = (descriptor_record){
            .tag = DESCRIPTOR_TAG, .type = descriptorType, .real = real, .operation.alpha = 1};
        *descriptor = record;
    }
    return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    LOCKED;
    /* Records are freed late, so that a use soon after this call is recognised. */
    static descriptor_record *destroyed[QUARANTINE];
    static size_t next;
    descriptor_record *record = record_of(descriptor);
    record->tag = 0;
    free(destroyed[next]);
    destroyed[next] = record;
    next = (next + 1) % QUARANTINE;
    return real_cudnn()->destroy(record->real);
}

static element_type element_of(cudnnDataType_t type)
{
    switch (type) {
    case CUDNN_DATA_FLOAT:
        return ELEMENT_F32;
    case CUDNN_DATA_DOUBLE:
        return ELEMENT_F64;
    case CUDNN_DATA_HALF:
        return ELEMENT_F16;
    case CUDNN_DATA_BFLOAT16:
        return ELEMENT_BF16;
    default:
        violation("data type %d is not modelled", type);
    }
}

/* Integers and pointers, which both have 8 bytes. */
static int64_t copy_words(void *target, int64_t capacity, const void *values, int64_t count)
{
    REQUIRE(count <= capacity, "an attribute of %d elements is not modelled", (int)count);
    memcpy(target, values, count * sizeof(int64_t));
    return count;
}

static unsigned notes_of(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t capacity)
{
    int notes[32];
    int64_t count = 0;
    expect_success(real_cudnn()->get(engine, name, type, capacity, &count, notes));
    unsigned mask = 0;
    for (int64_t i = 0; i < count; i++) {
        mask |= 1U << notes[i];
    }
    return mask;
}

static void record_notes(descriptor_record *plan, const descriptor_record *configuration)
{
    const cudnn_functions *real = real_cudnn();
    cudnnBackendDescriptor_t engine = NULL;
    int64_t count = 0;
    expect_success(real->create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
    expect_success(real->get(configuration->real, CUDNN_ATTR_ENGINECFG_ENGINE,
                             CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
    plan->numerical_notes = notes_of(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                     CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    plan->behavior_notes = notes_of(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                    CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    real->destroy(engine);
}

static void record_descriptor(descriptor_record *user, cudnnBackendAttributeName_t name,
                              const descriptor_record *used)
{
    for (role result = 0; result < ROLES; result++) {
        if (name == operations[result].geometry) {
            user->operation.geometry = used->operation.geometry;
            user->operation.result = result;
            return;
        }
        for (role i = 0; i < ROLES; i++) {
            if (name == operations[result].tensors[i]) {
                user->operation.tensors[i] = used->tensor;
                return;
            }
        }
    }
    static const cudnnBackendAttributeName_t pointwise[ROLES] = {
        CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_YDESC};
    for (role i = 0; i < ROLES; i++) {
        if (name == pointwise[i]) {
            user->operation.tensors[i] = used->tensor;
            return;
        }
    }
    if (name == CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR) {
        user->operation.mode = used->operation.mode;
        return;
    }
    /* The rest hand the operation on: to the graph, the heuristics, an engine and the plan. */
    user->operation = used->operation;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
        record_notes(user, used);
    }
}

/* Only a chain is modelled: a forward convolution, some additions, and then ReLU. */
static void append_operation(operation_record *whole, const descriptor_record *next)
{
    const operation_record *added = &next->operation;
    tensor_record *flowing = &whole->tensors[ROLE_Y];
    REQUIRE(next->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR && whole->result == ROLE_Y &&
                !whole->has_relu && added->tensors[ROLE_X].uid == flowing->uid,
            "this graph is not modelled");
    REQUIRE(flowing->is_virtual, "a tensor between two operations is not virtual");
    if (added->mode == CUDNN_POINTWISE_ADD && whole->addend_count < MAX_ADDENDS) {
        whole->addends[whole->addend_count++] = added->tensors[ROLE_W];
    } else {
        REQUIRE(added->mode == CUDNN_POINTWISE_RELU_FWD, "pointwise mode %d is not modelled here",
                added->mode);
        whole->has_relu = true;
    }
    *flowing = added->tensors[ROLE_Y];
}

static void record_scale(operation_record *operation, cudnnBackendAttributeName_t name,
                         double scale)
{
    for (role result = 0; result < ROLES; result++) {
        if (name == operations[result].alpha) {
            operation->alpha = scale;
        } else if (name == operations[result].beta) {
            operation->beta = scale;
        }
    }
}

static void record_values(descriptor_record *record, cudnnBackendAttributeName_t name,
                          int64_t count, const void *values)
{
    tensor_record *tensor = &record->tensor;
    window *geometry = &record->operation.geometry;
    switch (name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
        tensor->array.type = element_of(*(const cudnnDataType_t *)values);
        break;
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        tensor->array.rank = (int)copy_words(tensor->array.sizes, MAX_RANK, values, count);
        break;
    case CUDNN_ATTR_TENSOR_STRIDES:
        copy_words(tensor->array.strides, MAX_RANK, values, count);
        break;
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
        copy_words(&tensor->uid, 1, values, count);
        break;
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
        copy_words(&tensor->alignment, 1, values, count);
        break;
    case CUDNN_ATTR_TENSOR_IS_VIRTUAL:
        tensor->is_virtual = *(const bool *)values;
        break;
    case CUDNN_ATTR_POINTWISE_MODE:
        record->operation.mode = *(const cudnnPointwiseMode_t *)values;
        break;
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
        geometry->flipped = *(const cudnnConvolutionMode_t *)values == CUDNN_CONVOLUTION;
        break;
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
        copy_words(geometry->padding, MAX_SPATIAL, values, count);
        break;
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
        copy_words(geometry->padding_after, MAX_SPATIAL, values, count);
        break;
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
        copy_words(geometry->strides, MAX_SPATIAL, values, count);
        break;
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
        copy_words(geometry->dilations, MAX_SPATIAL, values, count);
        break;
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
        record->uid_count = copy_words(record->uids, COUNT(record->uids), values, count);
        break;
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
        record->pointer_count =
            copy_words(record->pointers, COUNT(record->pointers), values, count);
        break;
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
        copy_words(&record->workspace, 1, values, count);
        break;
    /* These matter only to the real library's checks and choices. */
    case CUDNN_ATTR_POINTWISE_MATH_PREC:
    case CUDNN_ATTR_POINTWISE_NAN_PROPAGATION:
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
    case CUDNN_ATTR_ENGINEHEUR_MODE:
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
        break;
    default:
        violation("attribute %d is not modelled", name);
    }
}

static cudnnStatus_t set_descriptor(descriptor_record *user, cudnnBackendAttributeName_t name,
                                    int64_t count, const cudnnBackendDescriptor_t *values)
{
    REQUIRE(count >= 1 && count <= (name == CUDNN_ATTR_OPERATIONGRAPH_OPS ? MAX_OPERATIONS : 1),
            "so many descriptors for an attribute are not modelled");
    cudnnBackendDescriptor_t reals[MAX_OPERATIONS];
    for (int64_t i = 0; i < count; i++) {
        reals[i] = record_of(values[i])->real;
    }
    cudnnStatus_t status =
        real_cudnn()->set(user->real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, reals);
    if (status == CUDNN_STATUS_SUCCESS) {
        record_descriptor(user, name, record_of(values[0]));
    }
    for (int64_t i = 1; status == CUDNN_STATUS_SUCCESS && i < count; i++) {
        append_operation(&user->operation, record_of(values[i]));
    }
    return status;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    LOCKED;
    descriptor_record *record = record_of(descriptor);
    REQUIRE(!record->finalized, "the descriptor is finalised already");
    require_host_pointer("the attribute", arrayOfElements);
    if (attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE ||
        attributeName == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
        bool for_graph = attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
        REQUIRE(record->type == (for_graph ? CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR
                                           : CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
                "the handle's attribute belongs to another kind of descriptor");
        REQUIRE(attributeType == CUDNN_TYPE_HANDLE && elementCount == 1, "expected one handle");
        check_cudnn_handle(*(const cudnnHandle_t *)arrayOfElements);
        record->has_handle = true;
        return CUDNN_STATUS_SUCCESS;
    }
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        return set_descriptor(record, attributeName, elementCount, arrayOfElements);
    }
    cudnnStatus_t status = real_cudnn()->set(record->real, attributeName, attributeType,
                                             elementCount, arrayOfElements);
    if (status != CUDNN_STATUS_SUCCESS) {
        return status;
    }
    if (attributeType == CUDNN_TYPE_FLOAT || attributeType == CUDNN_TYPE_DOUBLE) {
        element_type type = attributeType == CUDNN_TYPE_FLOAT ? ELEMENT_F32 : ELEMENT_F64;
        record_scale(&record->operation, attributeName, load_element(type, arrayOfElements, 0));
    } else {
        record_values(record, attributeName, elementCount, arrayOfElements);
    }
    return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    LOCKED;
    const descriptor_record *record = record_of(descriptor);
    if (attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR || !arrayOfElements ||
        requestedElementCount <= 0) {
        return real_cudnn()->get(record->real, attributeName, attributeType, requestedElementCount,
                                 elementCount, arrayOfElements);
    }
    cudnnBackendDescriptor_t *given = arrayOfElements;
    cudnnBackendDescriptor_t *reals = zeroed(requestedElementCount * sizeof *reals);
    for (int64_t i = 0; i < requestedElementCount; i++) {
        reals[i] = record_of(given[i])->real;
        record_of(given[i])->operation = record->operation;
    }
    cudnnStatus_t status = real_cudnn()->get(record->real, attributeName, attributeType,
                                             requestedElementCount, elementCount, reals);
    free(reals);
    return status;
}

/* The attribute by which this kind of descriptor takes a described device, or 0. */
static cudnnBackendAttributeName_t device_attribute(cudnnBackendDescriptorType_t type)
{
    switch (type) {
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return CUDNN_ATTR_ENGINEHEUR_DEVICEPROP;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        return CUDNN_ATTR_ENGINE_DEVICEPROP;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP;
    default:
        return 0;
    }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    LOCKED;
    const cudnn_functions *real = real_cudnn();
    descriptor_record *record = record_of(descriptor);
    bool is_plan = record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    if (is_plan || record->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
        REQUIRE(record->has_handle, "the %s was given no handle", is_plan ? "plan" : "graph");
    }
    /* A graph with a residual is refused at once, and one with only a bias when it is planned. */
    if (record->operation.addend_count > !is_plan && refuses_epilogues()) {
        return is_plan ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_BAD_PARAM;
    }
    if (device_attribute(record->type)) {
        current_device();
        cudnnBackendDescriptor_t device = described_device();
        expect_success(real->set(record->real, device_attribute(record->type),
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device));
    }
    cudnnStatus_t status = real->finalize(record->real);
    record->finalized |= status == CUDNN_STATUS_SUCCESS;
    if (is_plan && status == CUDNN_STATUS_SUCCESS) {
        int64_t count = 0;
        expect_success(real->get(record->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                 CUDNN_TYPE_INT64, 1, &count, &record->workspace_size));
        log_event("plan %s", direction_name(record->operation.result));
    }
    return status;
}
