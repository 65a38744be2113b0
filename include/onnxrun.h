/* onnxrun: runs, differentiates and fine-tunes ONNX models.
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
 * Threads.    Models and tensors may be read by many threads. Any other handle serves one thread at
 *             a time. A fork's child may go on using the CPU handles that no thread was using.
 *
 * Releases.   A later one keeps all that is here. It may add functions, constants of any enum, and
 *             fields at the end of a structure that the library hands out.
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
    ONR_ERROR_MEMORY = 6,      /* The host, the device or the memory limit is exhausted. */
    ONR_ERROR_DEVICE = 7,      /* The chosen device or instruction set is not available. */
    ONR_ERROR_INTERNAL = 8,    /* A fault in onnxrun. */
    ONR_ERROR_CANCELLED = 9    /* By the caller, or by a time limit. */
} onr_status;

/* Describes this thread's latest failure. Valid until the thread's next call to the library. It may
 * quote names from a file, which can hold any bytes. */
const char *onr_last_error(void);

/* For a callback that fails: makes `message` the latest error, and returns `status`. */
onr_status onr_set_error(onr_status status, const char *message);

/* This header's release, as major * 10000 + minor * 100 + patch. */
#define ONR_VERSION_NUMBER 100

/* The library's, as "major.minor.patch". */
const char *onr_version(void);

/* The cores that the process's affinity and cgroup quota allow. */
int onr_available_cores(void);

/* Frees text that the library handed over. */
void onr_text_release(char *string);

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Bytes that the library has allocated in this process, and not yet freed. Snapshots of files,
 * devices' memory and what other libraries allocate for themselves are not among them. */
size_t onr_memory_in_use(void);

/* Whatever would take those past `bytes` fails with ONR_ERROR_MEMORY. The default, 0, is no limit.
 * Any thread may set it at any time. */
void onr_set_memory_limit(size_t bytes);

/* Blocks that the library has asked for in this process, freed or not. */
uint64_t onr_allocation_count(void);

/* ---- Tensors --------------------------------------------------------------------------------- */

/* Numbered as in ONNX. A bool is one byte, 0 or 1. A complex number is its real part and then its
 * imaginary one. The types after bfloat16 take a byte for each element too, and use its low bits.
 */
typedef enum onr_type {
    ONR_TYPE_UNDEFINED = 0,
    ONR_TYPE_FLOAT32 = 1,
    ONR_TYPE_UINT8 = 2,
    ONR_TYPE_INT8 = 3,
    ONR_TYPE_UINT16 = 4,
    ONR_TYPE_INT16 = 5,
    ONR_TYPE_INT32 = 6,
    ONR_TYPE_INT64 = 7,
    ONR_TYPE_STRING = 8,
    ONR_TYPE_BOOL = 9,
    ONR_TYPE_FLOAT16 = 10,
    ONR_TYPE_FLOAT64 = 11,
    ONR_TYPE_UINT32 = 12,
    ONR_TYPE_UINT64 = 13,
    ONR_TYPE_COMPLEX64 = 14,
    ONR_TYPE_COMPLEX128 = 15,
    ONR_TYPE_BFLOAT16 = 16,
    ONR_TYPE_FLOAT8E4M3FN = 17,
    ONR_TYPE_FLOAT8E4M3FNUZ = 18,
    ONR_TYPE_FLOAT8E5M2 = 19,
    ONR_TYPE_FLOAT8E5M2FNUZ = 20,
    ONR_TYPE_UINT4 = 21,
    ONR_TYPE_INT4 = 22,
    ONR_TYPE_FLOAT4E2M1 = 23,
    ONR_TYPE_FLOAT8E8M0 = 24,
    ONR_TYPE_UINT2 = 25,
    ONR_TYPE_INT2 = 26,
    ONR_TYPE_FLOAT6E2M3 = 27,
    ONR_TYPE_FLOAT6E3M2 = 28,

    /* The kinds of container, which have no number there. */
    ONR_TYPE_SEQUENCE = 128,
    ONR_TYPE_MAP = 129,
    ONR_TYPE_OPTIONAL = 130
} onr_type;

/* An element of ONR_TYPE_STRING: UTF-8 by convention, and it may hold NULs. All zero is the empty
 * string. Any other that the library owns is followed by a NUL. */
typedef struct onr_string {
    const char *bytes;
    size_t size;
} onr_string;

/* A name such as "float32". Never NULL. */
const char *onr_type_name(onr_type type);

/* Bytes in one element, or 0 if there is no such type. */
size_t onr_type_size(onr_type type);

/* float16, bfloat16, float32 or float64: a type that has arithmetic and derivatives. */
bool onr_type_is_floating(onr_type type);

#define ONR_MAX_RANK 12

/* A dense row-major array, freed with its last reference. It is in host memory unless it comes from
 * one of the functions that name a device. */
typedef struct onr_tensor onr_tensor;

/* Creates a tensor of zeros, or of empty strings. */
onr_status onr_tensor_create(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor);

/* Wraps the caller's memory without copying it. `data` must be aligned for the type and outlive
 * every reference to the tensor, a context's included, as must the text of strings. The library
 * never writes to it. */
onr_status onr_tensor_borrow(onr_type type, int rank, const int64_t *shape, const void *data,
                             onr_tensor **tensor);

/* The same for memory of a device, named as for onr_options_set_device(). Work that writes it must
 * be finished before a run, or be on CUDA's default stream. Such a tensor can be an input or a
 * variable; functions that would read it on the host refuse it. */
onr_status onr_tensor_borrow_on(const char *where, onr_type type, int rank, const int64_t *sizes,
                                const void *data, onr_tensor **tensor);

/* The same, on the host ("cpu") or a device, for memory that may be written: by runs that have it
 * from onr_context_set_output(), and through onr_tensor_mutable_data(). Not for strings. */
onr_status onr_tensor_borrow_mutable(const char *where, onr_type type, int rank,
                                     const int64_t *sizes, void *data, onr_tensor **tensor);

/* Creates a copy on a device, which may be "cpu". */
onr_status onr_tensor_copy_to(const onr_tensor *source, const char *where, onr_tensor **tensor);

/* Creates a copy whose elements are converted as by ONNX's Cast, with saturate=0 and
 * round_mode=nearest. Complex numbers cannot be converted. */
onr_status onr_tensor_convert(const onr_tensor *source, onr_type type, onr_tensor **tensor);

/* Takes one more reference, which the caller must release, and returns the same tensor. */
onr_tensor *onr_tensor_retain(const onr_tensor *tensor);
void onr_tensor_release(onr_tensor *tensor);

/* `count` is of all the elements, and is 1 for a scalar. The sizes and elements last as long as the
 * tensor. */
onr_type onr_tensor_type(const onr_tensor *tensor);
int onr_tensor_rank(const onr_tensor *tensor);
const int64_t *onr_tensor_shape(const onr_tensor *tensor);
int64_t onr_tensor_count(const onr_tensor *tensor);
const void *onr_tensor_data(const onr_tensor *tensor);

/* Where the data is: "cpu", or a name such as "cuda:0". */
const char *onr_tensor_device(const onr_tensor *tensor);

/* The elements for writing, or NULL if they belong to a model or a file, or were lent read-only. */
void *onr_tensor_mutable_data(onr_tensor *tensor);

/* Copies text into an element of a writable string tensor, by its row-major index. The text of the
 * other elements may move. */
onr_status onr_tensor_set_string(onr_tensor *tensor, int64_t index, const char *bytes, size_t size);

/* The name that the tensor had in its file, or "". */
const char *onr_tensor_name(const onr_tensor *tensor);

/* Creates text such as "float32 [2,3]" or "sequence of 2 items", for onr_text_release(). */
onr_status onr_tensor_describe(const onr_tensor *tensor, char **string);

/* The same for one element, by its row-major index. Floats get `digits` significant digits. A
 * string is put in double quotes, with each NUL spelled \x00. */
onr_status onr_tensor_describe_element(const onr_tensor *tensor, int64_t index, int digits,
                                       char **string);

/* Reads a NumPy .npy file, an IDX file, an ONNX TensorProto, or a bundle that holds one tensor.
 * They are told apart by content. Here and below, any file that is read may be gzipped, and a
 * function that reads from memory copies the bytes. */
onr_status onr_tensor_load(const char *path, onr_tensor **tensor);
onr_status onr_tensor_load_memory(const void *bytes, size_t size, onr_tensor **tensor);

/* Loads a bundle, and reads one of its tensors. */
onr_status onr_tensor_load_named(const char *path, const char *name, onr_tensor **tensor);

/* Writes a TensorProto called `name` (which may be NULL) if the path ends in ".pb", and otherwise
 * .npy. A failure leaves an existing file as it was. */
onr_status onr_tensor_save(const onr_tensor *tensor, const char *name, const char *path);

/* ---- Bundles --------------------------------------------------------------------------------- */

/* A file of named tensors: a NumPy .npz archive, or a .safetensors file. */
typedef struct onr_bundle onr_bundle;

/* Reads only the list of contents. */
onr_status onr_bundle_load(const char *path, onr_bundle **bundle);
onr_status onr_bundle_load_memory(const void *bytes, size_t size, onr_bundle **bundle);
void onr_bundle_release(onr_bundle *bundle);

/* Its tensors, in the order of the file. */
size_t onr_bundle_count(const onr_bundle *bundle);
const char *onr_bundle_name(const onr_bundle *bundle, size_t index);

/* If there is no tensor of that name, the status is ONR_ERROR_ARGUMENT and the error lists the
 * others. */
onr_status onr_bundle_read(const onr_bundle *bundle, const char *name, onr_tensor **tensor);

/* Writes .safetensors if the path ends in that, and otherwise .npz. A failure leaves an existing
 * file as it was. */
onr_status onr_bundle_save(const onr_tensor *const *tensors, const char *const *names, size_t count,
                           const char *path);

/* ---- Text and CSV ---------------------------------------------------------------------------- */

/* Reads text as editors save it: lines come to end in "\n", byte order marks are dropped, and
 * UTF-16 or UTF-32 that has one becomes UTF-8. Release the text with onr_text_release(). */
onr_status onr_text_load(const char *path, char **string);
onr_status onr_text_load_memory(const void *bytes, size_t size, char **string);

/* Writes the bytes as they are. A failure leaves an existing file as it was. */
onr_status onr_text_save(const char *string, const char *path);

/* The data of a CSV file, without its titles, header, empty rows and any column of row numbers. */
typedef struct onr_csv onr_csv;

/* The separator, the decimal mark and the header are found from the contents. Where those could
 * mean two things the status is ONR_ERROR_ARGUMENT, here or on reading, and `dialect` must settle
 * it. That is NULL, or any of these words with spaces or commas between them:
 *
 *     header no-header    comma semicolon tab bar space    decimal-point decimal-comma
 *     totals no-totals    keep-empty skip-empty
 *
 * A row that holds the sums of the columns is such an error: "totals" leaves the last row out. */
onr_status onr_csv_load(const char *path, const char *dialect, onr_csv **csv);
onr_status onr_csv_load_memory(const void *bytes, size_t size, const char *dialect, onr_csv **csv);
void onr_csv_release(onr_csv *csv);

/* Of the data alone. */
int64_t onr_csv_row_count(const onr_csv *csv);
size_t onr_csv_column_count(const onr_csv *csv);
/* Where in the file a row starts, from 1. */
size_t onr_csv_row_line(const onr_csv *csv, int64_t row);
/* "" if there is no header. */
const char *onr_csv_column_name(const onr_csv *csv, size_t index);

/* Creates a tensor [rows, count] from the columns of these indices, or from all if `columns` is
 * NULL. An empty cell, or a mark such as NA, is NaN. A cell that the type cannot hold is an error
 * that names its line. */
onr_status onr_csv_read(const onr_csv *csv, const size_t *columns, size_t count, onr_type type,
                        onr_tensor **tensor);

/* ---- Tokenizers ------------------------------------------------------------------------------ */

/* A tokenizer.json of Hugging Face's `tokenizers`, whose ids and decoding it matches. Any number of
 * threads may share one. */
typedef struct onr_tokenizer onr_tokenizer;

/* A component that is not known is ONR_ERROR_UNSUPPORTED, and the error names it. */
onr_status onr_tokenizer_load(const char *path, onr_tokenizer **tokenizer);
onr_status onr_tokenizer_load_memory(const void *bytes, size_t size, onr_tokenizer **tokenizer);
void onr_tokenizer_release(onr_tokenizer *tokenizer);

/* One more than the largest id, with the added tokens. */
int64_t onr_tokenizer_vocabulary_size(const onr_tokenizer *tokenizer);
/* As the file spells it, or NULL if no token has that id. */
const onr_string *onr_tokenizer_token(const onr_tokenizer *tokenizer, int64_t id);
/* -1 if there is no such token. */
int64_t onr_tokenizer_id(const onr_tokenizer *tokenizer, const char *bytes, size_t size);
bool onr_tokenizer_is_special(const onr_tokenizer *tokenizer, int64_t id);

/* Turns text into ids. It keeps its buffers and a cache of words, so reuse it. */
typedef struct onr_encoder onr_encoder;

/* Its truncation and padding start as the file's. */
onr_status onr_encoder_create(const onr_tokenizer *tokenizer, onr_encoder **encoder);
void onr_encoder_release(onr_encoder *encoder);

/* Whether tokens such as [CLS] and [SEP] are put around the text. The default is true. */
onr_status onr_encoder_set_add_special(onr_encoder *encoder, bool add);

/* Whether a special token that the text spells out becomes its id. The default is true. */
onr_status onr_encoder_set_match_special(onr_encoder *encoder, bool match);

/* The most tokens in an encoding, with the special ones, or 0 for no limit. The side that is cut
 * and the way that a pair is cut stay the file's: by default the right, and the longer text. */
onr_status onr_encoder_set_truncation(onr_encoder *encoder, size_t max_length);

typedef enum onr_padding {
    ONR_PADDING_NONE = 0,
    ONR_PADDING_RIGHT = 1,
    ONR_PADDING_LEFT = 2
} onr_padding;

/* Pads to `length`, which does not cut a longer text, or if that is 0 to the longest of the batch.
 * An `id` of -1 takes the file's, or failing that the id of a token such as [PAD] or <pad>, or
 * failing that 0. */
onr_status onr_encoder_set_padding(onr_encoder *encoder, onr_padding side, size_t length,
                                   int64_t id);

typedef struct onr_encoding {
    size_t length; /* Of each array, with any padding. */
    const int64_t *ids;
    const int64_t *type_ids;
    const int64_t *attention_mask; /* 0 for padding, and otherwise 1. */
    size_t truncated;              /* Tokens that were cut off. */
} onr_encoding;

/* Encodes `count` texts. `pairs` is NULL, or a second text for each. Text that is not UTF-8 is
 * ONR_ERROR_INPUT, and the error gives the offset. */
onr_status onr_encoder_encode(onr_encoder *encoder, const onr_string *texts,
                              const onr_string *pairs, size_t count);

/* Valid until the next encoding. Each array follows that of the text before, so where the lengths
 * are equal, as padding makes them, the first text's are matrices [count, length]. */
const onr_encoding *onr_encoder_result(const onr_encoder *encoder, size_t index);

/* Creates UTF-8 for onr_text_release(). It may hold NULs, so `size`, unless NULL, gets its size.
 * An id that no token has is skipped, and bytes that make no character become U+FFFD. */
onr_status onr_tokenizer_decode(const onr_tokenizer *tokenizer, const int64_t *ids, size_t count,
                                bool keep_special, char **string, size_t *size);

/* Decodes ids as they arrive. Its pieces are whole characters, and joined they are what
 * onr_tokenizer_decode() gives for all the ids. */
typedef struct onr_decoder onr_decoder;

onr_status onr_decoder_create(const onr_tokenizer *tokenizer, bool keep_special,
                              onr_decoder **decoder);
void onr_decoder_release(onr_decoder *decoder);

/* Gives the text that no later id can change, which may be empty. It is followed by a NUL, and is
 * valid until the decoder's next call. After a failure the decoder starts a new text. */
onr_status onr_decoder_push(onr_decoder *decoder, const int64_t *ids, size_t count,
                            onr_string *piece);

/* Gives what was held back, and starts a new text. */
onr_status onr_decoder_finish(onr_decoder *decoder, onr_string *piece);

/* ---- Images and audio ------------------------------------------------------------------------ */

/* Reads a PNG, JPEG, BMP, PNM, TIFF, WebP or JPEG 2000 file as uint8 [height, width, channels].
 * `channels` is 1 for grey, 3 for RGB or 4 for RGBA, whatever the file holds. A BMP is always
 * opaque. */
onr_status onr_image_load(const char *path, int channels, onr_tensor **image);
onr_status onr_image_load_memory(const void *bytes, size_t size, int channels, onr_tensor **image);

/* Reads a PNG whose pixels are class numbers, as uint8 [height, width]: a palette's indices, or the
 * grey levels as they are stored. Colours, and numbers above 255, are an error. */
onr_status onr_mask_load(const char *path, onr_tensor **mask);

typedef enum onr_filter {
    ONR_FILTER_BILINEAR = 0,
    ONR_FILTER_BICUBIC = 1
} onr_filter;

/* Resamples a uint8 [height, width, channels] image, with antialiasing when it shrinks. */
onr_status onr_image_resize(const onr_tensor *original, int64_t height, int64_t width,
                            onr_filter filter, onr_tensor **image);

/* How an image becomes an input: it is resized, cropped to the height and width, scaled to 0..1,
 * and normalised. Callers allocate this structure, so it will never have more fields. */
typedef struct onr_picture_recipe {
    int channels; /* As for onr_image_load(). */
    bool is_channels_last;
    int64_t height; /* Of the crop. Outside training, 0 leaves that axis whole. */
    int64_t width;
    int64_t short_side;     /* Resizes in proportion. 0 for the next two. */
    int64_t resized_height; /* 0 keeps the image's own. */
    int64_t resized_width;
    onr_filter filter;
    bool crops_at_random; /* In training. Otherwise it keeps the centre. */
    bool flips_at_random; /* In training, left to right. */
    double mean[4];
    double deviation[4];
} onr_picture_recipe;

/* Applies a recipe, without its random parts, to an image of as many channels. It creates
 * [1, channels, height, width], or that with the channels last. Before it is normalised, the crop
 * is stretched to `height` and `width` where those are not 0. Integer types are rounded, so a
 * deviation of 1.0 / 255 gives the pixels themselves. */
onr_status onr_image_prepare(const onr_tensor *image, const onr_picture_recipe *recipe,
                             int64_t height, int64_t width, onr_type type, onr_tensor **batch);

/* Audio is float32 [channels, frames] in -1..1, and a rate is the sample rate in Hz. This reads
 * WAV, RF64, FLAC, Ogg Vorbis, Opus, MP3 and libsndfile's other formats, told apart by content. A
 * file that is truncated, or has no samples, is an error. */
onr_status onr_audio_load(const char *path, onr_tensor **audio, int64_t *rate);
onr_status onr_audio_load_memory(const void *bytes, size_t size, onr_tensor **audio, int64_t *rate);

/* Creates the audio at another rate, with a band-limited filter. */
onr_status onr_audio_resample(const onr_tensor *original, int64_t rate, int64_t new_rate,
                              onr_tensor **audio);

/* Writes FLAC, Vorbis, Opus or MP3 if the path ends in ".flac", ".ogg", ".opus" or ".mp3", and
 * otherwise WAV. WAV and FLAC have 16 bits. What lies outside -1..1 is clipped. */
onr_status onr_audio_save(const onr_tensor *audio, int64_t rate, const char *path);

/* ---- Containers ------------------------------------------------------------------------------ */

/* A sequence, map or optional is an onr_tensor of that type, so it is retained, released, saved as
 * .pb, set as an input and read as an output like any other. It has *items* in place of elements:
 *
 *     a sequence    any number, all of one type
 *     a map         two vectors of one length: the keys, integers or strings, and their values
 *     an optional   none or one
 */
bool onr_type_is_container(onr_type type);

/* `kind` is one of those three types. The container keeps a reference to each item. */
onr_status onr_container_create(onr_type kind, const onr_tensor *const *items, size_t count,
                                onr_tensor **container);

/* Any other tensor has no items. */
size_t onr_container_count(const onr_tensor *container);
const onr_tensor *onr_container_item(const onr_tensor *container, size_t index);

/* Reads a SequenceProto, MapProto or OptionalProto, which cannot be told apart by content. */
onr_status onr_container_load(const char *path, onr_type kind, onr_tensor **container);
onr_status onr_container_load_memory(const void *bytes, size_t size, onr_type kind,
                                     onr_tensor **container);

/* ---- Options --------------------------------------------------------------------------------- */

/* How a model is loaded and run. Loading copies them, and NULL stands for the defaults. */
typedef struct onr_options onr_options;

/* Each setting starts at its default. */
onr_status onr_options_create(onr_options **options);
void onr_options_release(onr_options *options);

/* Threads for each context, the caller's included. The default, 0, takes
 * onr_available_cores(). Results are the same bits for any number. */
onr_status onr_options_set_threads(onr_options *options, int threads);

/* Threads that many contexts, trainers and graphs share, of any models. Runs from several threads
 * go on at once, each on its caller's thread and those of the pool that are free. One of those
 * stands down for each caller past the first, so that no more than `threads` compute. */
typedef struct onr_thread_pool onr_thread_pool;

/* `threads` is as above, so the pool starts one fewer. */
onr_status onr_thread_pool_create(int threads, onr_thread_pool **shared);
void onr_thread_pool_release(onr_thread_pool *shared);

/* Keeps a reference to the pool, which takes the place of the number of threads. NULL undoes it. */
onr_status onr_options_set_thread_pool(onr_options *options, onr_thread_pool *shared);

/* Returns true to end the work in progress with ONR_ERROR_CANCELLED. It must not call the library.
 */
typedef bool onr_interrupt_check(void *argument);

/* Has a long run, step or evaluation call `check` about 20 times a second, on its caller's thread,
 * so that an interpreter or an event loop can look for Ctrl-C. NULL undoes it. */
onr_status onr_options_set_interrupt_check(onr_options *options, onr_interrupt_check *check,
                                           void *argument);

/* "cpu", the default; "cuda" for the first NVIDIA GPU; or "cuda:N". The device is opened here, and
 * if it cannot be, the error says what is missing. */
onr_status onr_options_set_device(onr_options *options, const char *name);

/* How float32 matmuls and convolutions are done: "f32", the default, or "bf16"; on the cpu also
 * "i16", and on cuda "tf32" or "f16". Loading fails if the device lacks it. */
onr_status onr_options_set_precision(onr_options *options, const char *precision);

/* The CPU kernels: "avx512", "avx2", "neon", "plain", or "reference" for the slow and simple ones.
 * The default, "auto", takes $ONNXRUN_ISA if it is set, and otherwise the best for this CPU. */
onr_status onr_options_set_isa(onr_options *options, const char *isa);

/* Seeds dropout, shuffling and the projections of gradient checks. The default is 0. */
onr_status onr_options_set_seed(onr_options *options, uint64_t seed);

/* False runs the graph as it was traced: no rewriting, no fusion. The default is true. */
onr_status onr_options_set_optimize(onr_options *options, bool optimize);

/* When a model's plans and traces pass this size they are dropped, and made again as needed.
 * Packed weights do not count. The default is 256 MiB. */
onr_status onr_options_set_plan_cache_bytes(onr_options *options, size_t bytes);

/* The folder that holds external data. By default it is the model file's own, and a model in memory
 * has none. Nothing outside the folder is read, except through the links of a Hugging Face cache
 * into its own blobs. */
onr_status onr_options_set_data_folder(onr_options *options, const char *folder);

/* Gives the contents of the external data file that a model calls `location`, or NULL if there is
 * none. They are copied at once. A location that is absolute or has a ".." is never asked for. */
typedef const void *onr_data_reader(void *argument, const char *location, size_t *size);

/* Takes external data from the reader while a model loads, and not from any folder. NULL undoes it.
 */
onr_status onr_options_set_data_reader(onr_options *options, onr_data_reader *reader,
                                       void *argument);

/* ---- Custom operators ------------------------------------------------------------------------ */

/* One call of a custom operator's function. All in it is borrowed for the call, and is on the host.
 * An input that the node leaves out is NULL. No output is, even one that nothing reads. */
typedef struct onr_custom_call {
    const char *node; /* Its name, or failing that its first output's. */
    size_t input_count;
    const onr_tensor *const *inputs;
    size_t output_count;
    onr_tensor *const *outputs; /* NULL in the shape function. */

    /* In `vjp` and `jvp`, which also get the computed outputs: a tensor like each input and each
     * output, or NULL for one that is not floating-point. Those to be written start as zeros. */
    onr_tensor *const *input_derivatives;
    onr_tensor *const *output_derivatives;
} onr_custom_call;

/* Returns ONR_OK, or what onr_set_error() does. It is called on the thread that called the library,
 * so on several at once if they share a model. */
typedef onr_status onr_custom_function(void *argument, const onr_custom_call *call);

/* An operator that the program computes. Its results must depend on its inputs and attributes
 * alone. Callers allocate this structure, so it will never have more fields. */
typedef struct onr_custom_operator {
    const char *domain;
    const char *name;
    /* Refuses inputs that `compute` cannot take, and calls onr_custom_set_output() for each output.
     * The inputs have a type and a shape, but no data unless `shape_reads_data` is set. */
    onr_custom_function *shape;
    bool shape_reads_data;
    onr_custom_function *compute; /* Writes every element of the outputs. */
    /* Either may be NULL. `vjp`, which training needs, writes the inputs' derivatives from those of
     * the outputs; `jvp` writes the outputs' from those of the inputs. */
    onr_custom_function *vjp;
    onr_custom_function *jvp;
    void *argument; /* It must outlive all that is made with the options. */
} onr_custom_operator;

/* Lets models and lazy expressions use the operator, in any opset, and in place of any other of its
 * domain and name. The structure and its strings are copied. */
onr_status onr_options_add_operator(onr_options *options, const onr_custom_operator *definition);

/* For the shape function. It may set more outputs than `output_count`, which later calls then have.
 */
onr_status onr_custom_set_output(const onr_custom_call *call, size_t index, onr_type type, int rank,
                                 const int64_t *sizes);

/* The node's attributes, which end at the first index that gives NULL, and one of them by name, or
 * NULL. A number or a string is a scalar of float32, int64 or string, and a list is a vector. */
const char *onr_custom_attribute_name(const onr_custom_call *call, size_t index);
const onr_tensor *onr_custom_attribute(const onr_custom_call *call, const char *name);

/* ---- Models ---------------------------------------------------------------------------------- */

typedef struct onr_model onr_model;

/* Loads and checks an ONNX file, gzipped or not. Large weights are read when they are first needed.
 * If their file has been overwritten by then, that call fails with ONR_ERROR_FILE. A model with
 * unsupported operators loads, so that it can be inspected. */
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

/* A port lives as long as its model. */
const char *onr_port_name(const onr_port *port);
/* ONR_TYPE_UNDEFINED if none is declared. */
onr_type onr_port_type(const onr_port *port);
/* What a container's items are declared as. There is one such port, or for a map two. */
const onr_port *onr_port_item(const onr_port *port, size_t index);
/* -1 if no shape is declared. */
int onr_port_rank(const onr_port *port);
/* -1 for a dynamic axis, whose name is onr_port_size_name(), or "". */
int64_t onr_port_size(const onr_port *port, int axis);
const char *onr_port_size_name(const onr_port *port, int axis);
/* Whether an initializer stands in for this input while it is not set. */
bool onr_port_has_default(const onr_port *port);

/* What a model declares about itself. A string that it leaves out is "". */
typedef struct onr_model_facts {
    int64_t ir_version;
    const char *producer;
    const char *producer_version;
    const char *graph_name;
    const char *isa; /* The kernels that were chosen: an instruction set, or "cuda". */
    int64_t node_count;
    int64_t parameter_count; /* Elements in all initializers. */
    int64_t parameter_bytes;
    const char *domain;
    int64_t model_version;
    const char *description; /* The model's doc_string. */
    const char *graph_description;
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
/* The absolute paths of the files of external data that loading this model opened. */
const char *onr_model_data_file(const onr_model *model, size_t index);

/* How the data of one input was prepared when onnxrun trained the model. Contexts and trainers take
 * tensors as they are given, so a program applies this itself, as the command does. */
typedef struct onr_preprocessing {
    const onr_picture_recipe *image; /* NULL unless the samples were image files. */
    double scale;                    /* 1 for none. */

    /* The samples before they were scaled, which tell raw data from prepared. The type is
     * ONR_TYPE_UNDEFINED unless they were scaled or were whole numbers of 0..255. */
    onr_type sample_type;
    double largest_value;
    bool had_whole_numbers;

    size_t column_count; /* 0 if they had no names. */
    const char *const *columns;
} onr_preprocessing;

/* For a model that records nothing, it creates one that changes nothing. */
onr_status onr_model_read_preprocessing(const onr_model *model, const char *input,
                                        onr_preprocessing **preprocessing);
void onr_preprocessing_release(onr_preprocessing *preprocessing);

typedef struct onr_node {
    const char *name; /* Its own, or failing that its first output's. */
    const char *operator_name;
    /* Tensors' names, with "" for one that is left out. The inputs are followed by what the node's
     * subgraphs read from the main graph. */
    size_t input_count;
    const char *const *inputs;
    size_t output_count;
    const char *const *outputs;
} onr_node;

/* Sets a node of the main graph, which is borrowed from the model, or NULL past the last. Each
 * comes after the nodes that it reads. Only the first call allocates. */
onr_status onr_model_node(const onr_model *model, size_t index, const onr_node **described);

/* Whether the main graph has an input, an initializer or a node's output of this name. */
bool onr_model_has_tensor(const onr_model *model, const char *name);

/* What a model's contexts have done, all together. */
typedef enum onr_counter {
    ONR_COUNTER_TRACES = 0,     /* Walks over the ONNX graph. */
    ONR_COUNTER_COMPILES = 1,   /* Plans built. */
    ONR_COUNTER_BINDS = 2,      /* Times that a plan was bound to new sizes. */
    ONR_COUNTER_CACHE_HITS = 3, /* Plans that were found instead of built. */
    ONR_COUNTER_FALLBACKS = 4,  /* Steps with no tuned kernel, which use a reference one. */
    ONR_COUNTER_RUNS = 5,
    ONR_COUNTER_COPIES = 6,         /* Of weights, inputs and results, to and from a device. */
    ONR_COUNTER_KERNEL_COMPILES = 7 /* Times that device code was not found on disk. */
} onr_counter;

uint64_t onr_model_counter(const onr_model *model, onr_counter counter);

/* ---- Running --------------------------------------------------------------------------------- */

/* One caller's inputs, outputs, working memory and threads. It keeps its model alive. */
typedef struct onr_context onr_context;

/* Fails, naming them all, if the model has unsupported operators. */
onr_status onr_context_create(const onr_model *model, onr_context **context);
void onr_context_release(onr_context *context);

/* Checks the tensor against the model's declaration and keeps a reference to it, for every later
 * run. Its elements are read when the model runs. NULL unsets the input. An input that is declared
 * optional may be left unset, or be given its item alone. */
onr_status onr_context_set_input(onr_context *context, const char *name, const onr_tensor *tensor);

/* Chooses what runs compute: any tensors of the main graph, intermediate ones too. A count of zero
 * restores the model's own outputs. */
onr_status onr_context_select_outputs(onr_context *context, const char *const *names, size_t count);

/* Has later runs write the tensor called `name` into a writable tensor of numbers, which is then
 * that output, and keeps a reference to it. It is written even if it is carried or not selected. A
 * run whose result has another type or shape fails with ONR_ERROR_INPUT. The tensor may share
 * memory with an input, but not with another output. After a failed run its elements are undefined.
 * NULL undoes it. As selecting does, a change discards the latest run's outputs. */
onr_status onr_context_set_output(onr_context *context, const char *name, onr_tensor *tensor);

/* Makes each run's `output`, which may be any tensor of the main graph, the next run's `input`, as
 * a KV cache or a recurrent state needs. The first run takes the tensor that is set as that input,
 * and setting it again starts over. A NULL output ends the carrying.
 *
 * A carried output is no longer among the context's outputs, unless it is selected by name. One
 * that appends to its input, or scatters into it, is updated in place. A run that fails carries
 * nothing, but may have written the positions that it scatters to. */
onr_status onr_context_carry(onr_context *context, const char *output, const char *input);

/* Gives every carried input the tensor that was set for it again. */
void onr_context_reset(onr_context *context);

/* Whether runs leave their outputs on the model's device, instead of copying them to the host, as
 * they do by default. Either way a run has finished when it returns. */
onr_status onr_context_keep_outputs_on_device(onr_context *context, bool keeps);

/* Runs the model. A run whose input shapes are those of the one before allocates nothing, unless
 * sizes depend on the data, an output is a container, or the caller keeps outputs of earlier runs.
 */
onr_status onr_context_run(onr_context *context);

/* Does all that a run would do first (tracing, compiling, packing weights) and computes no more
 * than that needs. It leaves no outputs. */
onr_status onr_context_prepare(onr_context *context);

/* Each later run or preparation fails with ONR_ERROR_CANCELLED once it has taken this long. The
 * default, 0, is no limit. */
onr_status onr_context_set_time_limit(onr_context *context, double seconds);

/* While this is set, the run in progress and any later one fail with ONR_ERROR_CANCELLED. It may be
 * called during a run, from another thread or from a signal handler. */
void onr_context_set_cancelled(onr_context *context, bool is_cancelled);

/* Of what the next run will give: the selected tensors, or the model's outputs. */
size_t onr_context_output_count(const onr_context *context);
const char *onr_context_output_name(const onr_context *context, size_t index);

/* An output of the latest run, or NULL if that failed. The next run writes over it, unless it has
 * been retained or set as an input. */
const onr_tensor *onr_context_output(const onr_context *context, size_t index);

/* ---- Inspecting and profiling ---------------------------------------------------------------- */

typedef enum onr_description {
    ONR_DESCRIBE_IR = 0,   /* The graph after the passes, a node to a line. */
    ONR_DESCRIBE_PLAN = 1, /* The steps, their kernels and the memory plan. */
    ONR_DESCRIBE_DOT = 2   /* The same graph for Graphviz. */
} onr_description;

/* Describes the latest run or preparation. Release the text with onr_text_release(). */
onr_status onr_context_describe(const onr_context *context, onr_description what, char **string);

/* One call of a kernel. Several fused nodes go by the name of one of them. */
typedef struct onr_plan_step {
    const char *node; /* The ONNX node's name, or failing that its first output's. */
    const char *operator_name;
    const char *kernel;
    double flops;   /* In matmuls, convolutions and attention; a multiply-add is two. */
    double bytes;   /* Read and written, each operand once. */
    double seconds; /* In all the runs that were profiled. */
    int64_t calls;
    double divided_seconds; /* See onr_context_simulate_threads(). */
} onr_plan_step;

/* Starts or stops timing each step. Starting clears the times. */
void onr_context_set_profiling(onr_context *context, bool is_on);

/* Has later runs split their work as for so many threads, but do it on the caller's alone. A
 * profiled step's `divided_seconds` are then those in which each thread would have had a task,
 * which shows on any machine how a model would scale. 0 goes back to real threads. */
onr_status onr_context_simulate_threads(onr_context *context, int threads);

/* A step of the latest run or preparation, or NULL past the last. Valid until the next call. */
const onr_plan_step *onr_context_plan_step(onr_context *context, size_t index);

typedef struct onr_operator {
    const char *domain;
    const char *name;
    int64_t first_opset;
    int64_t last_opset;
    const char *types;   /* Of its main operand: "any", "numeric", "floating", "integer", "bool". */
    const char *devices; /* Separated by commas. */
    bool is_differentiable; /* In both modes. */
} onr_operator;

/* An operator that this build supports, in order of domain and name, or NULL past the last. */
const onr_operator *onr_supported_operator(size_t index);

/* ---- Made-up inputs -------------------------------------------------------------------------- */

/* Makes up inputs that suit each other and exercise the model, for timing it or comparing engines.
 * `inputs` has a place for each of the model's. Those that hold a tensor stay, and decide the sizes
 * that they have. Each other that the model needs gets a new tensor, which is the caller's.
 *
 * `names` and `sizes` fix dynamic axes, where one without a name is INPUT:AXIS, as in "x:0". The
 * name "*:0" proposes a size for the batch, whatever its axis is called. The rest are what the
 * graph requires, or else small and above 1. If no sizes suit the model it still succeeds, and a
 * run says what is wrong. The seed decides the elements. A failure leaves `inputs` as it was. */
onr_status onr_model_make_inputs(const onr_model *model, const char *const *names,
                                 const int64_t *sizes, size_t count, uint64_t seed,
                                 onr_tensor **inputs);

/* ---- Comparing results ----------------------------------------------------------------------- */

/* Floats and complex numbers agree if |actual - expected| <= absolute + relative * |expected|, or
 * if both are NaN or the same infinity. Other types must be equal. ONNX's test runner uses 1e-3 and
 * 1e-7. Callers allocate this structure, so it will never have more fields. */
typedef struct onr_tolerance {
    double relative;
    double absolute;
    bool is_strict; /* Otherwise `relative` is at least 2^-6 for bfloat16, as in that runner. */
    /* For floats, adds `relative` times the expected tensor's root mean square to `absolute`. This
     * suits intermediate tensors, where an element near zero has the rounding error of the larger
     * terms that it is the sum of. */
    bool is_scaled;
} onr_tolerance;

/* How much an agreement proves, from least to most. Two runs that give only NaN agree, whatever
 * they computed before it. */
typedef enum onr_evidence {
    ONR_EVIDENCE_EMPTY = 0,      /* There are no elements. */
    ONR_EVIDENCE_ALL_NAN = 1,    /* Each is NaN. */
    ONR_EVIDENCE_NOT_FINITE = 2, /* Each is infinite or NaN. */
    ONR_EVIDENCE_VALUES = 3      /* At least one is neither. */
} onr_evidence;

typedef struct onr_comparison {
    bool agrees;          /* In type, shape and every element. */
    const char *mismatch; /* How they differ, with the worst element; or "". */
    /* The largest difference over the largest finite expected magnitude, whatever the tolerance.
     * NaN unless both are floats of one shape. For containers, the largest of any item. */
    double error;
    /* Of `actual`. For a container, the most of any item but a map's keys. */
    onr_evidence evidence;
} onr_comparison;

/* Compares two tensors or containers on the host. An optional that has an item stands for that
 * item. A disagreement is ONR_OK with `agrees` false. */
onr_status onr_tensor_compare(const onr_tensor *actual, const onr_tensor *expected,
                              const onr_tolerance *tolerance, onr_comparison **comparison);
void onr_comparison_release(onr_comparison *comparison);

/* The first node of the main graph whose output is wrong. */
typedef struct onr_divergence {
    const onr_node *node; /* Borrowed from the context's model, as is the next. */
    const char *tensor;   /* That output. */
    /* As in onr_comparison, or "" for a `wrong_output` that only the caller has seen differ. */
    const char *mismatch;
    bool is_fused; /* It is wrong only when optimised together with the nodes before it. */
    /* Nodes that lead to it, after the last tensors that agreed, and that had no expected value.
     * The fault may be in one of them. */
    size_t unchecked_count;
} onr_divergence;

/* Finds where `context` first differs from `reference`, which has other options or another model.
 * Tensors are matched by name, and those that the reference lacks are skipped. `wrong_output` is a
 * tensor that is known to differ, or NULL to compare the model's outputs first. Only what leads to
 * that tensor is searched. If no node differs, it sets NULL and returns ONR_OK.
 *
 * Both contexts must have their inputs, carry nothing, and give their outputs on the host. Each
 * runs many times, and is left with its model's own outputs selected. */
onr_status onr_context_find_divergence(onr_context *context, onr_context *reference,
                                       const char *wrong_output, const onr_tolerance *tolerance,
                                       onr_divergence **divergence);

/* Creates or retains the expected value of a tensor, which the library then releases. Any status
 * but ONR_OK ends the search, which returns it. */
typedef onr_status onr_tensor_reader(void *argument, const char *name, onr_tensor **tensor);

/* The same search against stored values of the tensors in `names`, which are read one at a time, as
 * they are needed. All of them are searched, and `wrong_output` need not be among them. Without it,
 * a fault that appears only under fusion may be missed. */
onr_status onr_context_find_divergence_from_stored(onr_context *context, const char *const *names,
                                                   size_t count, onr_tensor_reader *reader,
                                                   void *argument, const char *wrong_output,
                                                   const onr_tolerance *tolerance,
                                                   onr_divergence **divergence);
void onr_divergence_release(onr_divergence *divergence);

/* ---- Lazy tensors ---------------------------------------------------------------------------- */

/* A place to build expressions, with its own plan cache, working memory and threads. */
typedef struct onr_graph onr_graph;

/* An expression, which belongs to its graph and lives as long. Building one computes nothing.
 *
 * Builders return no status and never NULL. A failed one returns a *failed* expression, which keeps
 * the error and passes it to whatever is built on it, so one check at the end is enough. Names and
 * attributes are checked at once; types and shapes when the variables have values.
 *
 * Building the same thing twice gives the same handle, but each variable and each random operator
 * is a new one. */
typedef struct onr_lazy onr_lazy;

/* Operators mean what they do in this opset of ai.onnx. */
onr_status onr_graph_create(const onr_options *options, int64_t opset, onr_graph **owner);
void onr_graph_release(onr_graph *owner);
/* As onr_model_counter(), for this graph's evaluations. */
uint64_t onr_graph_counter(const onr_graph *owner, onr_counter counter);

/* Why the expression failed, or ONR_OK. */
onr_status onr_lazy_status(const onr_lazy *x);

/* A tensor that can be replaced between evaluations. Its sizes are symbolic, so new sizes need no
 * new plan. `tensor` may be NULL until onr_lazy_assign() gives one. Both keep a reference. */
const onr_lazy *onr_lazy_variable(onr_graph *owner, const char *name, const onr_tensor *tensor);
onr_status onr_lazy_assign(const onr_lazy *variable, const onr_tensor *tensor);

/* The tensor's elements must not change afterwards. */
const onr_lazy *onr_lazy_constant(onr_graph *owner, const onr_tensor *tensor);
const onr_lazy *onr_lazy_scalar(onr_graph *owner, onr_type type, double number);
/* An int64 vector, such as a shape or a list of axes. */
const onr_lazy *onr_lazy_integers(onr_graph *owner, const int64_t *integers, size_t count);

/* The first output of an ONNX operator; `name` may begin with a domain and "::". An optional input
 * that is left out is NULL. `attributes` is NULL or text such as "alpha=0.2 axes=[0,1] mode=edge".
 */
const onr_lazy *onr_lazy_apply(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                               size_t input_count, const char *attributes);

/* The same, setting several outputs. */
void onr_lazy_apply_many(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                         size_t input_count, const char *attributes, const onr_lazy **outputs,
                         size_t output_count);

/* A tensor of a model's main graph, with expressions for the inputs and any weights that `names`
 * lists. In a trainer's loss, the other weights of its own model are the present ones. The graph
 * keeps the model alive. */
const onr_lazy *onr_lazy_call(onr_graph *owner, const onr_model *model, const char *const *names,
                              const onr_lazy *const *arguments, size_t count, const char *output);

/* Element (i, j, ...) is element offset + i * strides[0] + j * strides[1] + ... of x in row-major
 * order. `sizes` and `strides` are int64 vectors and `offset` an int64 scalar, and they may change
 * without a new plan. Reaching outside x is an error. */
const onr_lazy *onr_lazy_as_strided(const onr_lazy *x, const onr_lazy *sizes,
                                    const onr_lazy *strides, const onr_lazy *offset);

/* x with those elements replaced by the elements of `source`. Where several fall on one place, the
 * last in row-major order wins, and alone has a derivative. */
const onr_lazy *onr_lazy_as_strided_scatter(const onr_lazy *x, const onr_lazy *source,
                                            const onr_lazy *sizes, const onr_lazy *strides,
                                            const onr_lazy *offset);

/* Reverse mode (VJP): sets the gradient of sum(y * cotangent) with respect to each of `xs`. A NULL
 * cotangent is all ones. A gradient is zero if y does not depend on that x. */
void onr_lazy_gradients(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *const *xs,
                        size_t count, const onr_lazy **gradients);

/* Forward mode (JVP): the derivative of y as each of `xs` moves along its tangent. The two modes
 * compose, so the JVP of a gradient is a Hessian-vector product. */
const onr_lazy *onr_lazy_jvp(const onr_lazy *y, const onr_lazy *const *xs,
                             const onr_lazy *const *tangents, size_t count);

/* x itself, but derivatives that pass through it are multiplied by a factor for each mode. Zeros
 * stop them, and -1 reverses them. */
const onr_lazy *onr_lazy_scale_derivatives(const onr_lazy *x, double forward, double reverse);

/* Computes expressions of one graph together, sharing what they have in common. The results are the
 * caller's to release. */
onr_status onr_lazy_evaluate(const onr_lazy *const *xs, size_t count, onr_tensor **results);

/* As onr_context_describe(), for the variables' present values. */
onr_status onr_lazy_describe(const onr_lazy *x, onr_description what, char **string);

/* ---- Checking derivatives -------------------------------------------------------------------- */

typedef enum onr_check_mode {
    ONR_CHECK_FAST = 0, /* Random projections of the Jacobian. */
    ONR_CHECK_FULL = 1  /* Every entry. */
} onr_check_mode;

typedef struct onr_gradient_report {
    bool passed;
    uint64_t compiles;
    int64_t comparisons;
    int64_t resolved;   /* Those fine enough to show an error of 0.1%, which a zero never is. */
    double worst_error; /* As a fraction of the tolerance. */

    /* The first failure, at which the check stops. */
    bool is_reverse_mode;
    const char *variable;
    int64_t element;        /* Of the variable, in row-major order. */
    int64_t output_element; /* Or -1 for a projection of the output. */
    double computed;
    double measured;           /* By finite differences. */
    const char *node;          /* The first whose own rule disagrees, or "". */
    const char *operator_name; /* Of that node. */

    /* What finite differences could not check. */
    int64_t kinks;     /* Elements whose step crossed a kink, which used the JVP rule instead. */
    size_t idle_count; /* Variables from which no floating-point path leads to y. */
    const char *const *idle; /* Their names. */

    /* A mode is left out if a custom operator on the way has only the other. */
    bool checked_forward;
    bool checked_reverse;
} onr_gradient_report;

/* Compares both modes with finite differences, in double precision whatever the types, at the
 * present values of `variables`. A disagreement is ONR_OK with `passed` false. It is an error if
 * nothing can be compared: y is NaN, say, or depends on none of them, or a custom operator on the
 * way refuses float64. The report is borrowed from the graph until its next check. */
onr_status onr_lazy_check_gradients(const onr_lazy *y, const onr_lazy *const *variables,
                                    size_t count, onr_check_mode mode,
                                    const onr_gradient_report **report);

/* ---- New heads and adapters ------------------------------------------------------------------ */

/* Changes to make to a model before fine-tuning it. It copies the strings that it is given. */
typedef struct onr_adaptation onr_adaptation;

onr_status onr_adaptation_create(onr_adaptation **adaptation);
void onr_adaptation_release(onr_adaptation *adaptation);

/* How a tensor with more axes than [batch, width] becomes features. */
typedef enum onr_pooling {
    ONR_POOLING_MEAN = 0,  /* Over the tokens that a mask input keeps, or over an image. */
    ONR_POOLING_FIRST = 1, /* The first token. */
    ONR_POOLING_NONE = 2   /* Each position gets its own logits. */
} onr_pooling;

/* A dense layer, "head.weight" and "head.bias", whose logits become the only output. It goes on the
 * tensor called `features`, or with NULL takes the place of the model's last layer. If that is a
 * convolution, and a Resize follows it or `pooling` is none, each pixel gets its own logits. */
onr_status onr_adaptation_set_head(onr_adaptation *adaptation, int64_t classes,
                                   const char *features, onr_pooling pooling);

/* Gives a low-rank adapter to each dense layer whose weight, node, bias or source module has a name
 * that matches. Patterns are the shell's, and the end of a module's name, such as "q_proj", is
 * enough. By default the rank and alpha are 8. */
onr_status onr_adaptation_add_lora(onr_adaptation *adaptation, const char *pattern);
onr_status onr_adaptation_set_lora_rank(onr_adaptation *adaptation, int64_t rank, double alpha);

/* Has the model give each column of an input [batch, columns] the mean 0 and the variance 1 that it
 * would have over these samples. So the model goes on taking the raw values. */
typedef struct onr_dataset onr_dataset;
onr_status onr_adaptation_standardize(onr_adaptation *adaptation, const onr_dataset *samples,
                                      const char *input);

/* Has a trainer tune the 8-bit weights of a QDQ model, through float copies, and save them on their
 * own grids. It does so unasked if the model has no other parameter. */
onr_status onr_adaptation_train_quantized(onr_adaptation *adaptation);

/* The command takes class names, one a line, from the key "labels". */
onr_status onr_adaptation_set_metadata(onr_adaptation *adaptation, const char *key,
                                       const char *string);

/* Creates a model with those changes, which shares the base's weights and has its options. The seed
 * decides the new weights. Either model may be released first. */
onr_status onr_model_adapt(const onr_model *base, const onr_adaptation *adaptation,
                           onr_model **model);

/* The same, with the changes and weights that onr_trainer_save_adapters() wrote for this base, or
 * with those of a folder that PEFT wrote for its source. */
onr_status onr_model_load_adapters(const onr_model *base, const char *path, onr_model **model);

/* Writes standard ONNX, with adapters merged into their weights. One stays beside a weight that is
 * quantized, or that something else reads. A failure leaves existing files as they were. */
onr_status onr_model_save(const onr_model *model, const char *path);

/* ---- Training data --------------------------------------------------------------------------- */

/* A dataset has tensors that hold one sample for each index of their first axis, or texts. It keeps
 * references to the tensors. A decoder's KV cache, positions and mask may be left out. */
onr_status onr_dataset_create(onr_dataset **dataset);
void onr_dataset_release(onr_dataset *dataset);

/* The samples for one input of the model. Each batch is converted to the input's type, and axes of
 * size 1 are added if its declared shape calls for them. */
onr_status onr_dataset_set_input(onr_dataset *dataset, const char *name, const onr_tensor *samples);

/* Multiplies each batch of a floating-point input, as 1.0 / 255 does for pixels stored as uint8. */
onr_status onr_dataset_set_scale(onr_dataset *dataset, const char *name, double scale);

/* Names the values of each sample of an input, in order, with a vector of UTF-8 strings. */
onr_status onr_dataset_set_columns(onr_dataset *dataset, const char *name, const onr_tensor *names);

/* The label or target of each sample, in the form that the loss takes. */
onr_status onr_dataset_set_target(onr_dataset *dataset, const onr_tensor *samples);

/* A further target, for the loss that onr_trainer_add_loss() gives this name. */
onr_status onr_dataset_set_named_target(onr_dataset *dataset, const char *name,
                                        const onr_tensor *samples);

/* The samples for one input are the files in `paths`, a tensor of strings. Each batch is decoded on
 * another thread during the step before it, and made as by onr_image_prepare() for the input's
 * size. A target or another input with the images' proportions is a map of the whole image, and is
 * resized, cropped and flipped with it, by nearest neighbour. Random crops and flips are an error
 * beside any other target that may hold coordinates, such as boxes. Several inputs of images get
 * the same crops and flips if their sizes and recipes are alike. */
onr_status onr_dataset_set_pictures(onr_dataset *dataset, const char *name, const onr_tensor *paths,
                                    const onr_picture_recipe *recipe);

/* Moves a random part of the samples, by `fraction` and `seed`, to a new dataset. Nothing is
 * copied. */
onr_status onr_dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                             onr_dataset **validation);

/* ---- Training -------------------------------------------------------------------------------- */

/* A model's changing weights, with an optimizer's state. The model itself never changes. */
typedef struct onr_trainer onr_trainer;

/* It keeps its model alive, and has the model's device, threads and seed. */
onr_status onr_trainer_create(const onr_model *model, onr_trainer **trainer);
void onr_trainer_release(onr_trainer *trainer);
/* As onr_model_counter(), for this trainer's steps and evaluations. */
uint64_t onr_trainer_counter(const onr_trainer *trainer, onr_counter counter);

/* By default the source model's parameters are trained, and its buffers and constants are not; with
 * LoRA, only the adapters and a new head are. The first selection replaces that default,
 * later ones add to it, and freezing takes away. Patterns are the shell's, and one that matches
 * nothing is an error. */
onr_status onr_trainer_select(onr_trainer *trainer, const char *pattern);
onr_status onr_trainer_freeze(onr_trainer *trainer, const char *pattern);

typedef struct onr_parameter {
    const char *name;
    onr_type type;
    int rank;
    const int64_t *shape;
    int64_t count; /* Of its elements. */
    bool is_trained;
    bool is_doubtful; /* The file cannot tell whether the source model trained it. */
    /* NULL, or the earlier weight that this one is a copy or the transpose of. They train as one.
     */
    const char *tied_to;
} onr_parameter;

/* One of the model's floating-point weights, or NULL past the last. Valid until the next call. */
const onr_parameter *onr_trainer_parameter(onr_trainer *trainer, size_t index);

/* Creates a copy, on the host, of that weight's present value. */
onr_status onr_trainer_read_parameter(const onr_trainer *trainer, size_t index,
                                      onr_tensor **tensor);

/* Each is a mean over the batch, as in PyTorch. */
typedef enum onr_loss {
    ONR_LOSS_CROSS_ENTROPY = 0, /* Of logits, with class numbers or probabilities. Default. */
    ONR_LOSS_BINARY_CROSS_ENTROPY = 1, /* Of logits. */
    ONR_LOSS_MSE = 2,
    ONR_LOSS_L1 = 3,
    ONR_LOSS_OUTPUT = 4, /* The mean of the output itself. It needs no target. */
    /* Cross-entropy of [batch, length, classes] with the target's next token, unless the input
     * "attention_mask" is 0 there. */
    ONR_LOSS_CAUSAL_LM = 5,
    /* For ONR_TEXT_TASK_MATCHING: cross-entropy of each first text's cosines with all the second
     * texts of its batch, over the temperature. */
    ONR_LOSS_CONTRASTIVE = 6
} onr_loss;

/* `output` is any tensor of the main graph, or NULL for the first output, or for a language model
 * the one called "logits". */
onr_status onr_trainer_set_loss(onr_trainer *trainer, onr_loss loss, const char *output);

/* Adds `weight` times a further loss, of one of the first five kinds, to that one. There may be 8
 * in all, and setting the loss removes them. `target` names one of the dataset's, or is NULL for
 * the first loss's. The accuracy and the weight of a batch stay those of the first loss. */
onr_status onr_trainer_add_loss(onr_trainer *trainer, onr_loss loss, const char *output,
                                const char *target, double weight);

/* How much each class counts in the first loss: PyTorch's `weight` for cross-entropy, or for the
 * binary one a factor for false and one for true. A count of 0 removes them. */
onr_status onr_trainer_set_class_weights(onr_trainer *trainer, const double *weights, size_t count);

/* The mean of an expression. Its variables that have no value stand for the model's tensors of the
 * same names, and one named "" for the target. The trainer keeps the expression's graph alive. */
onr_status onr_trainer_set_lazy_loss(onr_trainer *trainer, const onr_lazy *loss);

typedef enum onr_optimizer {
    ONR_OPTIMIZER_SGD = 0,
    ONR_OPTIMIZER_ADAM = 1,
    ONR_OPTIMIZER_ADAMW = 2 /* The default. */
} onr_optimizer;

/* A change forgets the old optimizer's state. */
onr_status onr_trainer_set_optimizer(onr_trainer *trainer, onr_optimizer optimizer);

/* The default is constant. After any warm-up, the last two take the learning rate to zero over the
 * total steps. */
typedef enum onr_schedule {
    ONR_SCHEDULE_CONSTANT = 0,
    ONR_SCHEDULE_LINEAR = 1,
    ONR_SCHEDULE_COSINE = 2
} onr_schedule;

onr_status onr_trainer_set_schedule(onr_trainer *trainer, onr_schedule schedule);

/* Each with its default, which is PyTorch's where it has one. A switch is 0 or 1. */
typedef enum onr_setting {
    ONR_SETTING_LEARNING_RATE = 0,     /* 0.001 */
    ONR_SETTING_WEIGHT_DECAY = 1,      /* 0.01 for AdamW, and otherwise 0 */
    ONR_SETTING_MOMENTUM = 2,          /* 0 */
    ONR_SETTING_NESTEROV = 3,          /* Off */
    ONR_SETTING_BETA1 = 4,             /* 0.9 */
    ONR_SETTING_BETA2 = 5,             /* 0.999 */
    ONR_SETTING_EPSILON = 6,           /* 1e-8 */
    ONR_SETTING_CLIP_NORM = 7,         /* Of all gradients together; 0, for none */
    ONR_SETTING_ACCUMULATION = 8,      /* Batches to a step, weighted by their labels; 1 */
    ONR_SETTING_WARMUP_STEPS = 9,      /* 0 */
    ONR_SETTING_TOTAL_STEPS = 10,      /* 0, for as many as onr_trainer_fit() is asked for */
    ONR_SETTING_LABEL_SMOOTHING = 11,  /* 0 */
    ONR_SETTING_IGNORE_INDEX = 12,     /* -100 */
    ONR_SETTING_BATCH_SIZE = 13,       /* The model's, if that is fixed, and otherwise 32 */
    ONR_SETTING_SHUFFLE = 14,          /* On */
    ONR_SETTING_TRAIN_BATCH_NORM = 15, /* Use and track each batch's statistics; off */
    ONR_SETTING_DROPOUT = 16,          /* Let the model's Dropout nodes drop; on */
    ONR_SETTING_RECOMPUTE = 17,        /* Keep few activations; off, unless memory is too limited */
    ONR_SETTING_TEMPERATURE = 18       /* Of the contrastive loss; 0.05 */
} onr_setting;

/* Allowed between any two steps. */
onr_status onr_trainer_set(onr_trainer *trainer, onr_setting setting, double number);

/* Gives the weights that match a learning rate or a weight decay of their own. The schedule scales
 * such a rate too. */
onr_status onr_trainer_set_for(onr_trainer *trainer, const char *pattern, onr_setting setting,
                               double number);

/* Replaces `numbers`, which are float32 or float64, by their sums over all the ranks, as
 * MPI_Allreduce() does. Every rank must get the same bits. It returns false if it fails. */
typedef bool onr_reducer(void *argument, void *numbers, int64_t count, onr_type type,
                         bool is_on_device);

/* Makes this trainer one of `count`, numbered from 0, that each take a share of every batch. All of
 * them must make the same calls with the same model, seed and data, except for saving. Allowed
 * between two steps. A count of 1 needs no reducer. */
onr_status onr_trainer_set_ranks(onr_trainer *trainer, int rank, int count, onr_reducer *reducer,
                                 void *argument);

/* Lets the reducer be called on another thread too, though never twice at once. On a CPU, in
 * float32, gradients are then summed while the backward pass goes on. All ranks must choose alike.
 */
void onr_trainer_set_overlap(onr_trainer *trainer, bool is_on);

typedef struct onr_progress {
    int64_t step;        /* Updates made so far. */
    int64_t total_steps; /* At which the present onr_trainer_fit() ends, or 0. */
    int64_t epoch;       /* From 0. */
    int64_t samples;     /* That the metrics below are over. */
    double loss;         /* Before the update. */
    double accuracy;     /* From 0 to 1, or NaN if the loss has no classes. */
    double learning_rate;
    double seconds;  /* That this step or evaluation took. */
    bool ends_epoch; /* The step was the last of a pass of onr_trainer_fit() over the data. */
    /* Of an evaluation with classes, and otherwise NaN. It is the mean over the classes that are
     * labelled or predicted, or for binary cross-entropy that of the true class. */
    double f1;
} onr_progress;

/* The metrics of the latest step or evaluation. */
const onr_progress *onr_trainer_progress(const onr_trainer *trainer);

/* Trains on all of `batch` at once. With accumulation, only every nth call updates the weights.
 * After any error, a NaN or infinite loss included, the weights are as they were before the call.
 */
onr_status onr_trainer_step(onr_trainer *trainer, const onr_dataset *batch);

/* Called after each step, on the thread that called onr_trainer_fit(). It may evaluate, save and
 * change settings, but not release the trainer or change the dataset. Returning false ends the
 * training early, without an error. */
typedef bool onr_step_callback(void *argument, const onr_progress *progress);

/* Goes through the data in batches, `epochs` times, or until the total steps if those are set and
 * come first. A pass that was left unfinished is the first. `callback` may be NULL. */
onr_status onr_trainer_fit(onr_trainer *trainer, const onr_dataset *data, int64_t epochs,
                           onr_step_callback *callback, void *argument);

/* Measures the loss, accuracy and F1 in inference mode, for onr_trainer_progress(). */
onr_status onr_trainer_evaluate(onr_trainer *trainer, const onr_dataset *data);

/* Creates the latest evaluation's confusion matrix: int64 [labelled class, predicted class]. It is
 * [0, 0] if there is no F1, or if there are more than 1,024 classes. */
onr_status onr_trainer_read_confusion(const onr_trainer *trainer, onr_tensor **matrix);

/* As for a context, with a time limit for each batch. A step that has begun to change the weights
 * is finished first. */
onr_status onr_trainer_set_time_limit(onr_trainer *trainer, double seconds);
void onr_trainer_set_cancelled(onr_trainer *trainer, bool is_cancelled);

/* As onr_context_describe(), onr_context_set_profiling() and onr_context_plan_step(), for the plan
 * of the latest step or evaluation. */
onr_status onr_trainer_describe(const onr_trainer *trainer, onr_description what, char **string);
void onr_trainer_set_profiling(onr_trainer *trainer, bool is_on);
const onr_plan_step *onr_trainer_plan_step(onr_trainer *trainer, size_t index);

/* As onr_model_save(), with the present weights, and with the recipes, scales and columns of the
 * data that they were trained on, for onr_model_read_preprocessing(). The path may be the model's
 * own. */
onr_status onr_trainer_save(onr_trainer *trainer, const char *path);

/* For an adapted model: writes only the changes and the weights that are new or trained, as
 * safetensors, for onr_model_load_adapters(). If `path` is a folder, ends in a slash or names an
 * adapter_model.safetensors, it writes LoRA adapters as PEFT does. */
onr_status onr_trainer_save_adapters(onr_trainer *trainer, const char *path);

/* Writes all that training changes or depends on, but for the loss and the data. The file is
 * replaced at once or not at all, and is on the disk at the return. `note` is the caller's UTF-8,
 * or NULL. */
onr_status onr_trainer_save_checkpoint(onr_trainer *trainer, const char *path, const char *note);

/* Restores that to a trainer of the same model, or of one that this training saved, and sets the
 * step and epoch of its progress. A failure changes nothing. `note` may be NULL; otherwise release
 * it with onr_text_release(). */
onr_status onr_trainer_load_checkpoint(onr_trainer *trainer, const char *path, char **note);

/* ---- Early stopping -------------------------------------------------------------------------- */

typedef enum onr_metric {
    ONR_METRIC_LOSS = 0,    /* Lower is better, and any number is better than NaN. */
    ONR_METRIC_ACCURACY = 1 /* Higher is better. */
} onr_metric;

/* The best validation score so far. Zero it, and set the first two fields. It holds only numbers,
 * so a program can print it into a checkpoint's note and read it back. Callers allocate this
 * structure, so it will never have more fields. */
typedef struct onr_early_stopping {
    onr_metric metric;
    int64_t patience; /* How many evaluations in a row may fail to improve. 0 never stops. */

    bool has_best; /* False until the first update. */
    int64_t best_step;
    double best_loss; /* Both are from that step, whichever is the metric. */
    double best_accuracy;
    int64_t evaluations_since_best; /* 0 if the latest was the best: the time to save the model. */
} onr_early_stopping;

/* Records the progress that onr_trainer_evaluate() left. A tie is no improvement. */
onr_status onr_early_stopping_update(onr_early_stopping *stopping, const onr_progress *validation);

/* Whether the patience has run out. */
bool onr_early_stopping_should_stop(const onr_early_stopping *stopping);

/* ---- Generating text ------------------------------------------------------------------------- */

/* Here and below, a *model's files* are those that Hugging Face's libraries save, such as
 * config.json. Each is looked for beside the model, and then in the folder above. A model that was
 * loaded from memory has only those of its data folder.
 *
 * This loads its tokenizer.json. If there is none, the status is ONR_ERROR_FILE. */
onr_status onr_model_load_tokenizer(const onr_model *model, onr_tokenizer **tokenizer);

/* Continues prompts with a decoder-only language model, whose inputs and KV cache it finds by
 * itself. Add one or more sequences, and step until it has finished. */
typedef struct onr_generator onr_generator;

/* It keeps the model and the tokenizer alive. With a NULL tokenizer it works on ids alone. */
onr_status onr_generator_create(const onr_model *model, const onr_tokenizer *tokenizer,
                                onr_generator **generator);
void onr_generator_release(onr_generator *generator);

/* Each with the default that holds if the model's files give none. A switch is 0 or 1, and a limit
 * may be infinite. */
typedef enum onr_generation_setting {
    ONR_GENERATION_MAX_TOKENS = 0,  /* New ones; no limit, or 256 if the context has none either */
    ONR_GENERATION_TEMPERATURE = 1, /* 0, for greedy; 1 if one of the next two is set */
    ONR_GENERATION_TOP_K = 2,       /* 0, for all */
    ONR_GENERATION_TOP_P = 3,       /* 1 */
    ONR_GENERATION_REPETITION_PENALTY = 4, /* 1 */
    ONR_GENERATION_IGNORE_EOS = 5,         /* Go on past an end token; off */
    ONR_GENERATION_CONTEXT_LENGTH = 6,     /* Of a prompt with its new tokens; no limit */
    ONR_GENERATION_BATCH_SIZE = 7,         /* Sequences that run together while the rest wait; 32 */
    ONR_GENERATION_CHUNK_SIZE = 8          /* Tokens of a prompt to each run; 256 */
} onr_generation_setting;

/* Allowed between any two steps. NaN restores the default. */
onr_status onr_generator_set(onr_generator *generator, onr_generation_setting setting,
                             double number);
double onr_generator_get(const onr_generator *generator, onr_generation_setting setting);

/* Each sequence that is added takes the next random stream of the seed, which is at first the
 * model's. */
void onr_generator_set_seed(onr_generator *generator, uint64_t seed);

/* Replaces the ids that end a sequence. */
onr_status onr_generator_set_end_tokens(onr_generator *generator, const int64_t *ids, size_t count);

/* "chatml", "llama3" or "gemma". NULL restores the one that the model's files imply. */
onr_status onr_generator_set_chat_format(onr_generator *generator, const char *name);

/* As onr_context_set_cancelled(), for steps. */
void onr_generator_set_cancelled(onr_generator *generator, bool is_cancelled);

/* Each of these four adds a sequence, and copies its prompt. One that leaves no room in the context
 * is ONR_ERROR_INPUT. A text gets the tokenizer's special tokens, and may spell out others. */
onr_status onr_generator_add_tokens(onr_generator *generator, const int64_t *ids, size_t count);
onr_status onr_generator_add_text(onr_generator *generator, const char *bytes, size_t size);

/* Callers allocate this structure, so it will never have more fields. */
typedef struct onr_message {
    const char *role;    /* "system", "user" or "assistant". */
    const char *content; /* It stays text, even where it spells out a special token. */
} onr_message;

/* A whole conversation in the chat format, for the assistant to reply to. If the format is not
 * known, the status is ONR_ERROR_UNSUPPORTED. */
onr_status onr_generator_add_chat(onr_generator *generator, const onr_message *messages,
                                  size_t count);

/* A conversation that the caller has formatted. It is the parts joined, in which only those of even
 * index can spell out special tokens. None is added. */
onr_status onr_generator_add_formatted_chat(onr_generator *generator, const onr_string *parts,
                                            size_t count);

/* Removes the sequences. The KV cache of a lone sequence stays, and the next lone one reuses as
 * much of it as their starts have in common, so a conversation pays only for its latest turn. */
void onr_generator_clear(onr_generator *generator);

/* Gives a new token to at least one sequence, and usually to all that are unfinished. A sequence's
 * greedy tokens do not depend on the others, but for rounding. A failed step can be tried again. */
onr_status onr_generator_step(onr_generator *generator);

/* Whether every sequence is. A step then does nothing. */
bool onr_generator_is_finished(const onr_generator *generator);

typedef enum onr_finish_reason {
    ONR_FINISH_NONE = 0, /* It goes on. */
    ONR_FINISH_END_TOKEN = 1,
    ONR_FINISH_MAX_TOKENS = 2,
    ONR_FINISH_CONTEXT_LENGTH = 3
} onr_finish_reason;

typedef struct onr_sequence {
    size_t prompt_count;
    const int64_t *prompt;
    size_t token_count;
    const int64_t *tokens; /* The new ones, with any end token. */
    /* Those in whole characters and followed by a NUL, without special tokens or the end token. It
     * is empty if there is no tokenizer. */
    onr_string text;
    onr_string piece; /* The end of that text, which the latest step added. */
    onr_finish_reason finish_reason;
} onr_sequence;

/* In the order of adding, or NULL past the last. Valid until the generator next changes. */
const onr_sequence *onr_generator_sequence(const onr_generator *generator, size_t index);

/* Each string is NULL if there is none. */
typedef struct onr_generator_facts {
    bool has_cache; /* Otherwise each step computes the whole sequence again. */
    const char *chat_format;
    const char *chat_template; /* The model's own Jinja source, which may use the next two. */
    const char *bos_token;
    const char *eos_token;

    /* Since the latest clearing, and without the time for compiling. A prefill gives a sequence its
     * first token, and does not count the tokens that it found in the cache. */
    int64_t prefill_tokens;
    double prefill_seconds;
    int64_t decode_tokens;
    double decode_seconds;
} onr_generator_facts;

const onr_generator_facts *onr_generator_get_facts(const onr_generator *generator);

/* ---- Text inputs and embeddings -------------------------------------------------------------- */

/* A model that takes tokens, with its tokenizer and the settings of its files. */
typedef struct onr_text_model onr_text_model;

/* It keeps the model and the tokenizer alive. */
onr_status onr_text_model_create(const onr_model *model, const onr_tokenizer *tokenizer,
                                 onr_text_model **created);
void onr_text_model_release(onr_text_model *model);

/* How the vectors of a text's tokens become one. */
typedef enum onr_text_pooling {
    ONR_TEXT_POOLING_MEAN = 0,
    ONR_TEXT_POOLING_CLS = 1, /* The first token. */
    ONR_TEXT_POOLING_LAST = 2,
    ONR_TEXT_POOLING_MAX = 3,
    ONR_TEXT_POOLING_MEAN_SQRT_LENGTH = 4, /* The sum, over the root of the length. */
    ONR_TEXT_POOLING_WEIGHTED_MEAN = 5,    /* By position, from 1. */
    ONR_TEXT_POOLING_OUTPUT = 6            /* The model has an output that is pooled already. */
} onr_text_pooling;

typedef struct onr_text_model_facts {
    const onr_port *tokens; /* The input that takes them. */
    bool can_pad;           /* Otherwise the texts of a batch must be equally long. */
    int64_t max_length;     /* In tokens, to which a longer text is cut; or 0. */
    bool has_recipe;        /* Whether the next two are from files of sentence-transformers. */
    onr_text_pooling pooling;
    bool normalizes;
    int64_t truncated_count; /* Texts that the latest call has cut. */
} onr_text_model_facts;

const onr_text_model_facts *onr_text_model_get_facts(const onr_text_model *model);

/* Each replaces the fact of its name. */
onr_status onr_text_model_set_max_length(onr_text_model *model, int64_t max_length);
onr_status onr_text_model_set_pooling(onr_text_model *model, onr_text_pooling pooling);
onr_status onr_text_model_set_normalizes(onr_text_model *model, bool normalizes);

/* Makes the inputs for a batch of texts, padded on the right: tokens, mask, types, positions and an
 * empty KV cache. `pairs` is NULL, or a second text for each. `inputs` has a place for each of the
 * model's. Those of these kinds that hold NULL get a new tensor, which is the caller's. `lengths`
 * is NULL, or gets each text's number of tokens. A failure leaves `inputs` as it was. */
onr_status onr_text_model_make_inputs(onr_text_model *model, const onr_string *texts,
                                      const onr_string *pairs, size_t count, onr_tensor **inputs,
                                      int64_t *lengths);

/* Creates float32 [count, width], in the order of the texts. They run in batches of like lengths,
 * whose size it chooses if `batch_size` is 0. `callback` is NULL, or is told after each batch how
 * many texts are done, as the step; returning false gives ONR_ERROR_CANCELLED. */
onr_status onr_text_model_embed(onr_text_model *model, const onr_string *texts, size_t count,
                                size_t batch_size, onr_step_callback *callback, void *argument,
                                onr_tensor **vectors);

/* What a dataset's first and second texts are. */
typedef enum onr_text_task {
    /* For the dataset's target. Any second text is encoded with the first, as a pair. */
    ONR_TEXT_TASK_LABELLED = 0,
    /* For ONR_LOSS_CAUSAL_LM: prompts, and the completions that alone are learnt. Without second
     * texts, all of each first one is. An end token is appended. */
    ONR_TEXT_TASK_COMPLETION = 1,
    /* For ONR_LOSS_CONTRASTIVE: texts whose embeddings belong together. */
    ONR_TEXT_TASK_MATCHING = 2
} onr_text_task;

/* Tokenizes the samples of a dataset. Each batch is padded to its longest, and fills the inputs
 * that onr_text_model_make_inputs() would. It sets the text model's count of truncated texts. */
onr_status onr_dataset_set_texts(onr_dataset *dataset, onr_text_model *model, onr_text_task task,
                                 const onr_string *texts, const onr_string *seconds, size_t count);

/* The same for conversations in the model's chat format, of which the assistant's turns are the
 * completions. They lie end to end in `messages`, and `lengths` has the number in each. */
onr_status onr_dataset_set_chats(onr_dataset *dataset, onr_text_model *model,
                                 const onr_message *messages, const size_t *lengths, size_t count);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
