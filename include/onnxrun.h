/* onnxrun: runs ONNX models.
 *
 *     model = load a file       shared by any number of threads
 *     context = one caller's    set inputs, run, read outputs; then run again
 *
 * Errors.     A function that can fail returns an onr_status, and onr_last_error() then names the
 *             cause. A handle that it was to create is set to NULL; other objects stay usable.
 * Ownership.  A handle from a create, load or similar function is the caller's, to be given to the
 *             matching release function, in any order; releasing NULL does nothing. A pointer that
 *             a function *returns* is borrowed from its first argument, unless it says otherwise.
 * Indices.    An accessor given an index out of range returns NULL, or zero.
 * Threads.    Models and tensors may be read by many threads. Options and contexts serve one thread
 *             at a time.
 *
 * The library never prints, exits or aborts, and leaves signals and the floating-point mode alone.
 */
#ifndef ONNXRUN_H
#define ONNXRUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

/* ---- Status ---------------------------------------------------------------------------------- */

typedef enum onr_status {
    ONR_OK = 0,
    ONR_ERROR_ARGUMENT = 1,    /* The call itself is wrong: a NULL handle, an unknown name. */
    ONR_ERROR_FILE = 2,        /* A file cannot be opened, read or written. */
    ONR_ERROR_FORMAT = 3,      /* A model or tensor file is damaged or inconsistent. */
    ONR_ERROR_UNSUPPORTED = 4, /* Valid, but beyond this build or past one of its limits. */
    ONR_ERROR_INPUT = 5,       /* An input is missing, or does not suit the model. */
    ONR_ERROR_MEMORY = 6,
    ONR_ERROR_DEVICE = 7,  /* The chosen device or instruction set is not available. */
    ONR_ERROR_INTERNAL = 8 /* A fault in onnxrun. */
} onr_status;

/* Describes this thread's latest failure. Valid until the thread's next call to the library. */
const char *onr_last_error(void);

/* The library's version, as "major.minor.patch". */
const char *onr_version(void);

/* Frees text that the library handed over. */
void onr_text_release(char *string);

/* ---- Tensors --------------------------------------------------------------------------------- */

/* Numbered as in ONNX. A bool is one byte, 0 or 1. */
typedef enum onr_type {
    ONR_TYPE_UNDEFINED = 0,
    ONR_TYPE_FLOAT32 = 1,
    ONR_TYPE_UINT8 = 2,
    ONR_TYPE_INT8 = 3,
    ONR_TYPE_UINT16 = 4,
    ONR_TYPE_INT16 = 5,
    ONR_TYPE_INT32 = 6,
    ONR_TYPE_INT64 = 7,
    ONR_TYPE_BOOL = 9,
    ONR_TYPE_FLOAT16 = 10,
    ONR_TYPE_FLOAT64 = 11,
    ONR_TYPE_UINT32 = 12,
    ONR_TYPE_UINT64 = 13,
    ONR_TYPE_BFLOAT16 = 16
} onr_type;

/* A name such as "float32". ONNX's other types have names too, for messages. Never NULL. */
const char *onr_type_name(onr_type type);

/* Bytes in one element, or 0 if tensors cannot hold the type. */
size_t onr_type_size(onr_type type);

bool onr_type_is_floating(onr_type type);

#define ONR_MAX_RANK 12

/* A dense row-major array in host memory, freed with its last reference. */
typedef struct onr_tensor onr_tensor;

/* Creates a tensor of zeros. */
onr_status onr_tensor_create(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor);

/* Wraps the caller's memory without copying it. `data` must be aligned for the type and outlive
 * every reference to the tensor, a context's included. The library never writes to it. */
onr_status onr_tensor_borrow(onr_type type, int rank, const int64_t *shape, const void *data,
                             onr_tensor **tensor);

/* Creates a copy whose elements are converted as by ONNX's Cast. */
onr_status onr_tensor_convert(const onr_tensor *source, onr_type type, onr_tensor **tensor);

/* Takes one more reference, which the caller must release, and returns the same tensor. */
onr_tensor *onr_tensor_retain(const onr_tensor *tensor);
void onr_tensor_release(onr_tensor *tensor);

onr_type onr_tensor_type(const onr_tensor *tensor);
int onr_tensor_rank(const onr_tensor *tensor);
const int64_t *onr_tensor_shape(const onr_tensor *tensor);
int64_t onr_tensor_count(const onr_tensor *tensor);
const void *onr_tensor_data(const onr_tensor *tensor);

/* The elements for writing, or NULL if they belong to the caller, a model or a mapped file. */
void *onr_tensor_mutable_data(onr_tensor *tensor);

/* The name that the tensor had in its file, or "". */
const char *onr_tensor_name(const onr_tensor *tensor);

/* Reads a NumPy .npy file or an ONNX TensorProto, gzipped or not, told apart by content. */
onr_status onr_tensor_load(const char *path, onr_tensor **tensor);

/* Writes a TensorProto called `name` (which may be NULL) if the path ends in ".pb", and otherwise
 * .npy. A failure leaves an existing file as it was. */
onr_status onr_tensor_save(const onr_tensor *tensor, const char *name, const char *path);

/* Reads a PNG or JPEG file as uint8 [height, width, channels]. `channels` is 1 for grey, 3 for RGB
 * or 4 for RGBA, whatever the file holds. */
onr_status onr_image_load(const char *path, int channels, onr_tensor **image);

typedef enum onr_filter {
    ONR_FILTER_BILINEAR = 0,
    ONR_FILTER_BICUBIC = 1
} onr_filter;

/* Resamples a uint8 [height, width, channels] image, with antialiasing when it shrinks. */
onr_status onr_image_resize(const onr_tensor *source, int64_t height, int64_t width,
                            onr_filter filter, onr_tensor **image);

/* ---- Options --------------------------------------------------------------------------------- */

/* How a model is loaded and run. Loading copies them, and NULL stands for the defaults. */
typedef struct onr_options onr_options;

onr_status onr_options_create(onr_options **options);
void onr_options_release(onr_options *options);

/* Threads for each context, the caller's included. The default, 0, takes what the process's
 * affinity and cgroup quota allow. Results are the same bits for any number. */
onr_status onr_options_set_threads(onr_options *options, int threads);

/* "cpu", the default. */
onr_status onr_options_set_device(onr_options *options, const char *device);

/* "f32", the default. */
onr_status onr_options_set_precision(onr_options *options, const char *precision);

/* The CPU kernels: "avx512", "avx2", "neon", "plain", or "reference" for the slow and simple ones.
 * The default, "auto", takes $ONNXRUN_ISA if it is set, and otherwise the best for this CPU. */
onr_status onr_options_set_isa(onr_options *options, const char *isa);

/* False runs the graph as it was traced: no rewriting, no fusion. The default is true. */
onr_status onr_options_set_optimize(onr_options *options, bool optimize);

/* When a model's plans and traces pass this size they are dropped, and made again as needed.
 * Packed weights do not count. The default is 256 MiB. */
onr_status onr_options_set_plan_cache_bytes(onr_options *options, size_t bytes);

/* The folder that holds external data. By default it is the model file's own, and a model in memory
 * has none. Nothing outside the folder is ever read. */
onr_status onr_options_set_data_folder(onr_options *options, const char *folder);

/* ---- Models ---------------------------------------------------------------------------------- */

typedef struct onr_model onr_model;

/* Loads and checks an ONNX file, gzipped or not. Files are mapped, and must not be changed in place
 * while the model lives. A model with unsupported operators loads, so that it can be inspected. */
onr_status onr_model_load(const char *path, const onr_options *options, onr_model **model);

/* The same from bytes, which are copied. */
onr_status onr_model_load_memory(const void *bytes, size_t size, const onr_options *options,
                                 onr_model **model);
void onr_model_release(onr_model *model);

/* An input or output, as the model declares it. */
typedef struct onr_port onr_port;

/* The inputs that must be set come first, in graph order, and then those that have a default. */
size_t onr_model_input_count(const onr_model *model);
const onr_port *onr_model_input(const onr_model *model, size_t index);
size_t onr_model_output_count(const onr_model *model);
const onr_port *onr_model_output(const onr_model *model, size_t index);

const char *onr_port_name(const onr_port *port);
/* ONR_TYPE_UNDEFINED if none is declared, or the port is not a tensor. */
onr_type onr_port_type(const onr_port *port);
/* -1 if no shape is declared. */
int onr_port_rank(const onr_port *port);
/* -1 for a dynamic axis, whose name is onr_port_size_name(), or "". */
int64_t onr_port_size(const onr_port *port, int axis);
const char *onr_port_size_name(const onr_port *port, int axis);
bool onr_port_has_default(const onr_port *port);

/* The structures below are only ever borrowed, so later versions may add fields at their ends. */

typedef struct onr_model_facts {
    int64_t ir_version;
    const char *producer;
    const char *producer_version;
    const char *graph_name;
    const char *isa; /* The kernels that were chosen. */
    int64_t node_count;
    int64_t parameter_count; /* Elements in all initializers. */
    int64_t parameter_bytes;
} onr_model_facts;

typedef struct onr_opset {
    const char *domain; /* "" is ai.onnx. */
    int64_t version;
} onr_opset;

typedef struct onr_metadata {
    const char *key;
    const char *value;
} onr_metadata;

typedef struct onr_operator_use {
    const char *domain;
    const char *name;
    int64_t count; /* Nodes, with those of subgraphs and functions. */
    bool is_supported;
} onr_operator_use;

const onr_model_facts *onr_model_get_facts(const onr_model *model);

/* Each of these lists ends at the first index that gives NULL. */
const onr_opset *onr_model_opset(const onr_model *model, size_t index);
const onr_metadata *onr_model_metadata(const onr_model *model, size_t index);
const onr_operator_use *onr_model_operator(const onr_model *model, size_t index);

/* What a model's contexts have done, all together. */
typedef enum onr_counter {
    ONR_COUNTER_TRACES = 0,     /* Walks over the ONNX graph. */
    ONR_COUNTER_COMPILES = 1,   /* Plans built. */
    ONR_COUNTER_BINDS = 2,      /* Times that a plan was fitted to new sizes. */
    ONR_COUNTER_CACHE_HITS = 3, /* Plans that were found instead of built. */
    ONR_COUNTER_FALLBACKS = 4,  /* Steps compiled to a reference kernel for want of a tuned one. */
    ONR_COUNTER_RUNS = 5
} onr_counter;

uint64_t onr_model_counter(const onr_model *model, onr_counter counter);

/* Blocks of memory that the library has allocated in this process, freed or not. */
uint64_t onr_allocation_count(void);

/* ---- Running --------------------------------------------------------------------------------- */

/* One caller's inputs, outputs, working memory and threads. It keeps its model alive. */
typedef struct onr_context onr_context;

/* Fails, naming them all, if the model has unsupported operators. */
onr_status onr_context_create(const onr_model *model, onr_context **context);
void onr_context_release(onr_context *context);

/* Checks the tensor against the model's declaration and keeps a reference to it, for every later
 * run. Its elements are read when the model runs. NULL unsets the input. */
onr_status onr_context_set_input(onr_context *context, const char *name, const onr_tensor *tensor);

/* Chooses what runs compute: any tensors of the main graph, intermediate ones too. A count of zero
 * restores the model's own outputs. */
onr_status onr_context_select_outputs(onr_context *context, const char *const *names, size_t count);

/* Runs the model. A run whose input shapes are those of the one before allocates nothing, unless
 * sizes depend on the data or the caller still holds an output. */
onr_status onr_context_run(onr_context *context);

/* Does all that a run would do first (tracing, compiling, packing weights) and computes no more
 * than that needs. It leaves no outputs. */
onr_status onr_context_prepare(onr_context *context);

size_t onr_context_output_count(const onr_context *context);
const char *onr_context_output_name(const onr_context *context, size_t index);

/* An output of the latest run, or NULL if that failed. The next run writes over it, unless it has
 * been retained or set as an input. */
const onr_tensor *onr_context_output(const onr_context *context, size_t index);

/* ---- Looking inside -------------------------------------------------------------------------- */

typedef enum onr_description {
    ONR_DESCRIBE_IR = 0,   /* The graph after the passes, a node to a line. */
    ONR_DESCRIBE_PLAN = 1, /* The steps, their kernels and the memory plan. */
    ONR_DESCRIBE_DOT = 2   /* The same graph for Graphviz. */
} onr_description;

/* Describes the latest run or preparation. Release the text with onr_text_release(). */
onr_status onr_context_describe(const onr_context *context, onr_description what, char **string);

typedef struct onr_step {
    const char *node; /* The ONNX node's name, or failing that its first output's. */
    const char *operator_name;
    const char *kernel;
    double flops;   /* In matmuls, convolutions and attention; a multiply-add is two. */
    double bytes;   /* Read and written, each operand once. */
    double seconds; /* In all the runs that were profiled. */
    int64_t calls;
} onr_step;

/* Starts or stops timing each step. Starting clears the times. */
void onr_context_set_profiling(onr_context *context, bool is_on);

/* A step of the latest run or preparation, or NULL past the last. Valid until the next call. */
const onr_step *onr_context_step(onr_context *context, size_t index);

typedef struct onr_operator {
    const char *domain;
    const char *name;
    int64_t first_opset;
    int64_t last_opset;
    const char *types;   /* Of its main operand: "any", "numeric", "floating", "integer", "bool". */
    const char *devices; /* Separated by commas. */
} onr_operator;

/* An operator that this build supports, in order of domain and name, or NULL past the last. */
const onr_operator *onr_supported_operator(size_t index);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
