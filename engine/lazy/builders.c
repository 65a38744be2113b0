#include "engine/lazy/builders.h"

#include <string.h>

#include "base/tensor/types.h"
#include "engine/model.h"

static onr_graph *owner_of(const onr_lazy *x)
{
    return x ? x->owner : NULL;
}

const onr_lazy *lazy_find_failure(onr_graph *owner, const onr_lazy *const *operands, size_t count,
                                  bool allows_null)
{
    for (size_t i = 0; operands && i < count; i++) {
        if (operands[i] && operands[i]->status != ONR_OK) {
            return operands[i];
        }
    }
    bool lacks_one = !owner || (!operands && count > 0);
    for (size_t i = 0; !lacks_one && i < count; i++) {
        lacks_one = !operands[i] && !allows_null;
        if (operands[i] && operands[i]->owner != owner) {
            return expression_failure(
                owner, fail(ONR_ERROR_ARGUMENT, "an operand belongs to another graph"));
        }
    }
    return lacks_one ? expression_failure(owner, fail(ONR_ERROR_ARGUMENT, "an operand is NULL"))
                     : NULL;
}

/* Interns an expression that is its kind, its operands and these bytes. */
static const onr_lazy *record(onr_lazy wanted, const void *identity, size_t size)
{
    onr_graph *owner = owner_of(wanted.operands[0]);
    const onr_lazy *failed = lazy_find_failure(owner, wanted.operands, wanted.operand_count, false);
    wanted.identity = identity;
    wanted.identity_size = size;
    return failed ? failed : expression_intern(owner, &wanted);
}

const onr_lazy *lazy_record(expression_kind kind, const char *operator_name,
                            const onr_lazy *const *operands, size_t count)
{
    return record((onr_lazy){.kind = kind,
                             .operands = operands,
                             .operand_count = count,
                             .origin.operator_name = operator_name},
                  "", 0);
}

static void append_name(text *out, const char *name)
{
    text_append(out, name, strlen(name) + 1);
}

/* ---- Leaves ---- */

const onr_lazy *lazy_constant(onr_graph *owner, const onr_tensor *tensor)
{
    return expression_intern(owner, &(onr_lazy){.kind = EXPRESSION_CONSTANT,
                                                .tensor = tensor,
                                                .identity = (const char *)&tensor,
                                                .identity_size = sizeof(const onr_tensor *)});
}

/* A constant known by its contents. Takes over the tensor. */
static const onr_lazy *literal(onr_graph *owner, onr_tensor *tensor)
{
    /* The identity is longer than the address that lazy_constant() uses, so the two never collide.
     */
    const int64_t kind[] = {tensor->type, tensor->rank};
    text identity = {0};
    text_append(&identity, kind, sizeof kind);
    text_append(&identity, tensor->data, tensor_bytes(tensor));
    const onr_lazy *x =
        identity.has_failed
            ? expression_failure(owner, fail_memory())
            : expression_intern(owner, &(onr_lazy){.kind = EXPRESSION_CONSTANT,
                                                   .tensor = tensor,
                                                   .identity = identity.bytes.items,
                                                   .identity_size = identity.bytes.count});
    text_free(&identity);
    onr_tensor_release(tensor);
    return x;
}

const onr_lazy *lazy_scalar(onr_graph *owner, onr_type type, double number)
{
    onr_tensor *tensor = NULL;
    onr_status status = onr_tensor_create(type, 0, NULL, &tensor);
    if (status != ONR_OK) {
        return expression_failure(owner, status);
    }
    store_doubles(type, tensor->data, 1, 1, &number);
    return literal(owner, tensor);
}

const onr_lazy *lazy_integers(onr_graph *owner, const int64_t *integers, size_t count)
{
    onr_tensor *tensor = NULL;
    onr_status status = onr_tensor_create(ONR_TYPE_INT64, 1, &(int64_t){(int64_t)count}, &tensor);
    if (status != ONR_OK) {
        return expression_failure(owner, status);
    }
    store_integers(ONR_TYPE_INT64, tensor->data, 1, tensor->count, integers);
    return literal(owner, tensor);
}

/* ---- Operators ---- */

static const onr_lazy *add_operation(onr_graph *owner, onnx_operation_text given, onr_lazy wanted)
{
    bool *is_left_out = memory_allocate(given.input_count, sizeof(bool));
    for (size_t i = 0; is_left_out && i < given.input_count; i++) {
        is_left_out[i] = !wanted.operands[i];
    }
    given.is_left_out = is_left_out;
    onr_status status = is_left_out
                            ? onnx_operation_parse(&owner->memory, &given, &wanted.operation)
                            : fail_memory();
    memory_free(is_left_out);
    if (status != ONR_OK) {
        return expression_failure(owner, status);
    }
    wanted.origin.operator_name = onnx_operation_name(wanted.operation);
    /* Two of these on the same inputs must not share their random numbers. */
    if (onnx_operation_is_random(wanted.operation)) {
        wanted.identity = NULL;
        wanted.identity_size = 0;
    }
    return expression_add(owner, &wanted);
}

static const onr_lazy *intern_operation(onr_graph *owner, const onnx_operation_text *given,
                                        const onr_lazy *const *inputs)
{
    text identity = {0};
    text_append(&identity, &given->output_count, sizeof given->output_count);
    append_name(&identity, given->name);
    append_name(&identity, given->attributes ? given->attributes : "");
    onr_lazy wanted = {.kind = EXPRESSION_OPERATION,
                       .operands = inputs,
                       .operand_count = given->input_count,
                       .number = given->output_count,
                       .identity = identity.bytes.items,
                       .identity_size = identity.bytes.count};
    const onr_lazy *x = identity.has_failed ? expression_failure(owner, fail_memory())
                                            : expression_find(owner, &wanted);
    x = x ? x : add_operation(owner, *given, wanted);
    text_free(&identity);
    return x;
}

const onr_lazy *lazy_operation(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                               size_t input_count, const char *attributes, size_t output_count)
{
    const onnx_operation_text given = {.name = name,
                                       .opset = owner->opset,
                                       .custom = owner->custom,
                                       .attributes = attributes,
                                       .input_count = input_count,
                                       .output_count = output_count};
    return intern_operation(owner, &given, inputs);
}

const onr_lazy *lazy_output(const onr_lazy *producer, size_t index)
{
    return record(
        (onr_lazy){
            .kind = EXPRESSION_OUTPUT, .operands = &producer, .operand_count = 1, .number = index},
        &index, sizeof index);
}

/* ---- Models ---- */

static bool is_listed(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static onr_status check_call_arguments(const onr_model *model, const char *const *names,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!model_takes_argument(model->source, names[i])) {
            return fail(ONR_ERROR_ARGUMENT, "the model has no input or weight \"%s\"", names[i]);
        }
        if (is_listed(names[i], names, i)) {
            return fail(ONR_ERROR_ARGUMENT, "the argument \"%s\" is given twice", names[i]);
        }
    }
    for (size_t i = 0; i < model->summary->input_count; i++) {
        const onr_port *port = &model->summary->inputs[i];
        const bool is_required = !port->has_default && port->type != ONR_TYPE_OPTIONAL;
        if (is_required && !is_listed(port->name, names, count)) {
            return fail(ONR_ERROR_INPUT, "the model's input \"%s\" has no argument", port->name);
        }
    }
    return onnx_model_check_supported(model->source);
}

static const onr_lazy *add_call(onr_graph *owner, const onr_model *model, const char *const *names,
                                size_t count, onr_lazy wanted)
{
    onr_status status = check_call_arguments(model, names, count);
    if (status != ONR_OK) {
        return expression_failure(owner, status);
    }
    const char **copies = arena_allocate(&owner->memory, count, sizeof(char *));
    bool has_memory = copies != NULL;
    for (size_t i = 0; has_memory && i < count; i++) {
        copies[i] = arena_copy_string(&owner->memory, names[i], strlen(names[i]));
        has_memory = copies[i] != NULL;
    }
    if (!has_memory || !array_push(&owner->models, model_retain(model))) {
        return expression_failure(owner, fail_memory());
    }
    wanted.argument_names = copies;
    return expression_add(owner, &wanted);
}

static const onr_lazy *intern_call(onr_graph *owner, const onr_model *model,
                                   const char *const *names, const onr_lazy *const *arguments,
                                   size_t count)
{
    text identity = {0};
    text_append(&identity, (const void *)&model, sizeof(const onr_model *));
    for (size_t i = 0; i < count; i++) {
        append_name(&identity, names[i]);
    }
    onr_lazy wanted = {.kind = EXPRESSION_CALL,
                       .operands = arguments,
                       .operand_count = count,
                       .origin.operator_name = "Call",
                       .model = model->source,
                       .identity = identity.bytes.items,
                       .identity_size = identity.bytes.count};
    const onr_lazy *x = identity.has_failed ? expression_failure(owner, fail_memory())
                                            : expression_find(owner, &wanted);
    x = x ? x : add_call(owner, model, names, count, wanted);
    text_free(&identity);
    return x;
}

const onr_lazy *lazy_call(onr_graph *owner, const onr_model *model, const char *const *names,
                          const onr_lazy *const *arguments, size_t count, const char *output)
{
    if (!onnx_model_has_tensor(model->source, output)) {
        return expression_failure(
            owner, fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", output));
    }
    const onr_lazy *producer = intern_call(owner, model, names, arguments, count);
    return record(
        (onr_lazy){
            .kind = EXPRESSION_OUTPUT, .operands = &producer, .operand_count = 1, .name = output},
        output, strlen(output));
}

/* ---- Derivatives ---- */

void lazy_gradients(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *const *xs,
                    size_t count, const onr_lazy **gradients)
{
    const onr_lazy *operands[] = {y, cotangent};
    const onr_lazy *pass = lazy_find_failure(owner_of(y), operands, COUNT_OF(operands), true);
    if (!pass) {
        pass = expression_intern(y->owner, &(onr_lazy){.kind = EXPRESSION_BACKWARD,
                                                       .operands = operands,
                                                       .operand_count = COUNT_OF(operands),
                                                       .origin.operator_name = "Gradients",
                                                       .identity = ""});
    }
    for (size_t i = 0; gradients && i < count; i++) {
        const onr_lazy *pair[] = {pass, xs ? xs[i] : NULL};
        gradients[i] = lazy_record(EXPRESSION_GRADIENT, NULL, pair, COUNT_OF(pair));
    }
}

const onr_lazy *lazy_jvp(const onr_lazy *y, const onr_lazy *const *xs,
                         const onr_lazy *const *tangents, size_t count)
{
    expression_list operands = {0};
    bool has_memory = array_push(&operands, y);
    for (size_t i = 0; has_memory && i < count; i++) {
        has_memory = array_push(&operands, xs ? xs[i] : NULL);
    }
    for (size_t i = 0; has_memory && i < count; i++) {
        has_memory = array_push(&operands, tangents ? tangents[i] : NULL);
    }
    const onr_lazy *tangent =
        has_memory ? lazy_record(EXPRESSION_TANGENT, "Jvp", operands.items, operands.count)
                   : expression_failure(owner_of(y), fail_memory());
    array_free(&operands);
    return tangent;
}

const onr_lazy *lazy_scale_derivatives(const onr_lazy *x, double forward, double reverse)
{
    onr_lazy wanted = {.kind = EXPRESSION_SCALE_DERIVATIVES,
                       .operands = &x,
                       .operand_count = 1,
                       .origin.operator_name = "ScaleDerivatives",
                       .factors = {forward, reverse}};
    return record(wanted, wanted.factors, sizeof wanted.factors);
}
