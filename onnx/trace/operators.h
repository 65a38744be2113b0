/* The table of ONNX operators. Each file of onnx/ops/ has the rows of one family, beside the
 * functions that build them. docs/adding-an-operator.md walks through one. */
#ifndef ONNX_TRACE_OPERATORS_H
#define ONNX_TRACE_OPERATORS_H

#include <limits.h>
#include <string.h>

#include "onnx/program.h"

enum {
    LATEST_OPSET = 28,
    MANY = INT_MAX /* Any number of inputs or outputs, none of them optional. */
};

static inline bool covers_opset(int since, int before, int64_t opset)
{
    return opset >= since && (before == 0 || opset < before);
}

typedef struct attribute_rule {
    const char *name;
    attribute_type type;
    int since;  /* The first opset that has it, or 0. */
    int before; /* The first opset that no longer has it, or 0. */
    bool is_required;
    bool names_tensors; /* Its strings are the names of tensors in the node's graph. */
} attribute_rule;

/* A name, and then any other fields of the rule: INT("ceil_mode", .since = 10). */
/* clang-format off */
#define INT(...) {.type = ATTRIBUTE_INT, .name = __VA_ARGS__}
#define INTS(...) {.type = ATTRIBUTE_INTS, .name = __VA_ARGS__}
#define FLOAT(...) {.type = ATTRIBUTE_FLOAT, .name = __VA_ARGS__}
#define FLOATS(...) {.type = ATTRIBUTE_FLOATS, .name = __VA_ARGS__}
#define STRING(...) {.type = ATTRIBUTE_STRING, .name = __VA_ARGS__}
#define STRINGS(...) {.type = ATTRIBUTE_STRINGS, .name = __VA_ARGS__}
#define TENSOR(...) {.type = ATTRIBUTE_TENSOR, .name = __VA_ARGS__}
#define GRAPH(...) {.type = ATTRIBUTE_GRAPH, .name = __VA_ARGS__}
#define ATTRIBUTES(...) .attributes = (const attribute_rule[]){__VA_ARGS__, {0}}
/* clang-format on */
#define REQUIRED .is_required = true

/* A hint about memory in the first opsets, with no bearing on results. */
#define CONSUMED_INPUTS INTS("consumed_inputs", .before = 6)

/* What the first input may be. */
typedef enum type_class {
    ANY_TYPE,
    NUMERIC,
    FLOATING,
    FRACTIONAL, /* Floating, or a float of 8 bits or fewer. */
    INTEGER,
    BOOLEAN
} type_class;

typedef struct arity {
    int fewest;
    int most;
} arity;

/* A bit for each input. The last stands for all that follow it too. */
typedef uint8_t input_set;

#define INPUT(index) ((input_set)(1U << ((index) < 7 ? (index) : 7)))
#define EVERY_INPUT ((input_set)UINT8_MAX)

/* No floating-point input reaches a floating-point output. */
#define NO_DERIVATIVE .settings = EVERY_INPUT

typedef struct call call;

/* Returns the first output. onnx/trace/call.h is what it has to work with. */
typedef value operator_builder(const call *c);

typedef struct operator_row {
    const char *name;
    int since;  /* Its first opset. */
    int before; /* The opset that withdrew it, or 0. */
    type_class types;
    arity inputs;
    operator_builder *build;
    const attribute_rule *attributes; /* Ends at a rule with no name. May be NULL. */
    int extra_outputs;                /* How many may follow the first. */
    int inputs_since;     /* Before this opset it had one input, and attributes for the others. */
    opcode op;            /* For builders that serve several rows. */
    const char *domain;   /* NULL for ai.onnx. */
    input_set parameters; /* A constant there is a learned weight, whatever its size and values. */
    input_set settings;   /* A constant there is never one: a bound or a mask, say. */
    bool has_optional_inputs; /* Though it takes MANY. The builder checks the required ones. */
    bool takes_containers;    /* If not, a container among its inputs is an error. */
    bool is_random;           /* It may call draw_uniform(). */
    /* NULL unless a program supplies it. Any attribute is then allowed. */
    const struct custom_definition *custom;
} operator_row;

/* How a row begins: OPERATOR("Conv", 1, FLOATING, 2, 3, conv). */
#define OPERATOR(name_, since_, types_, fewest_inputs, most_inputs, builder) \
    .name = (name_), .since = (since_), .types = (types_),                   \
    .inputs = {(fewest_inputs), (most_inputs)}, .build = (builder)

/* Each ends at a row with no name. */
extern const operator_row activation_operators[];
extern const operator_row attention_operators[];
extern const operator_row cast_operators[];
extern const operator_row constant_operators[];
extern const operator_row container_operators[];
extern const operator_row control_operators[];
extern const operator_row convolution_operators[];
extern const operator_row detection_operators[];
extern const operator_row determinant_operators[];
extern const operator_row einsum_operators[];
extern const operator_row elementwise_operators[];
extern const operator_row experimental_operators[];
extern const operator_row flex_attention_operators[];
extern const operator_row fourier_operators[];
extern const operator_row image_operators[];
extern const operator_row indexing_operators[];
extern const operator_row linear_attention_operators[];
extern const operator_row loop_operators[];
extern const operator_row loss_operators[];
extern const operator_row matrix_operators[];
extern const operator_row microsoft_alias_operators[];
extern const operator_row microsoft_attention_operators[];
extern const operator_row group_query_attention_operators[];
extern const operator_row microsoft_rotary_operators[];
extern const operator_row microsoft_block_operators[];
extern const operator_row microsoft_classical_operators[];
extern const operator_row microsoft_diffusion_operators[];
extern const operator_row microsoft_expert_operators[];
extern const operator_row microsoft_layer_operators[];
extern const operator_row microsoft_linear_attention_operators[];
extern const operator_row microsoft_quantization_operators[];
extern const operator_row ml_feature_operators[];
extern const operator_row ml_label_operators[];
extern const operator_row ml_linear_operators[];
extern const operator_row ml_map_operators[];
extern const operator_row ml_tree_operators[];
extern const operator_row movement_operators[];
extern const operator_row ngram_operators[];
extern const operator_row normalization_operators[];
extern const operator_row ordering_operators[];
extern const operator_row placement_operators[];
extern const operator_row pooling_operators[];
extern const operator_row quantization_operators[];
extern const operator_row random_operators[];
extern const operator_row recurrent_operators[];
extern const operator_row reduction_operators[];
extern const operator_row region_operators[];
extern const operator_row resize_operators[];
extern const operator_row sampling_operators[];
extern const operator_row shape_operators[];
extern const operator_row signal_operators[];
extern const operator_row string_operators[];
extern const operator_row time_step_operators[];
extern const operator_row training_operators[];

/* NULL if there is none. The domain of ai.onnx is "". */
const operator_row *operator_find(const char *domain, const char *name);

/* A custom operator is none, whatever its name. */
static inline bool is_operator(const onnx_node *n, const char *name)
{
    return n->row && !n->row->custom && strcmp(n->row->name, name) == 0;
}

/* Whether its output is its input, though perhaps in another type. */
static inline bool passes_input_on(const onnx_node *n)
{
    return is_operator(n, "Identity") || is_operator(n, "Cast") || is_operator(n, "CastLike");
}

/* The row's rule at the node's opset. NULL, with this thread's message set, if there is none. */
const attribute_rule *operator_find_rule(const onnx_node *n, const char *name);

const char *attribute_type_name(attribute_type type);

/* These check a node that has a row against it. Their messages do not name the node. */
onr_status operator_check_arity(const onnx_node *n);
onr_status operator_check_attributes(const onnx_node *n, attribute_list attributes);
onr_status operator_check_inputs(const onnx_node *n, const value *inputs);

/* NULL if there is none. */
const attribute *attribute_find(attribute_list attributes, const char *name);

#endif
