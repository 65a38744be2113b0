#include "onnx/load/foreign_file.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"

typedef struct file_kind {
    size_t offset;
    const char *signature;
    const char *name;
    const char *remedy;
} file_kind;

#define EXPORT "; export the model to ONNX first"
#define UNPACK "; unpack it first"

static const file_kind kinds[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "; run `git lfs pull`"},
    {0, "/annex/objects/", "a git-annex pointer", "; run `git annex get`"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint",
     "; unpack it, or export it with torch.onnx.export"},
    {8, "{\"", "a safetensors file, which has weights but no graph", EXPORT},
    {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint", EXPORT},
    {0, "\x80\3", "a Python pickle", EXPORT},
    {0, "\x80\4", "a Python pickle", EXPORT},
    {0, "\x80\5", "a Python pickle", EXPORT},
    {0, "GGUF", "a GGUF file", EXPORT},
    {4, "TFL3", "a TensorFlow Lite model", EXPORT},
    {4, "ORTM", "in ONNX Runtime's own .ort format", "; use the .onnx file that it was made from"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", EXPORT},
    {0, "\x93NUMPY", "a NumPy array", ""},
    {0, "\x89PNG", "a PNG image", ""},
    {0, "\xff\xd8\xff", "a JPEG image", ""},
    {0, "\x1f\x8b", "gzip data", UNPACK},
    {0, "BZh", "bzip2 data", UNPACK},
    {0, "\3757zXZ", "xz data", UNPACK},
    {0, "\x28\xb5\x2f\xfd", "Zstandard data", UNPACK},
    {257, "ustar", "a tar archive", UNPACK},
};

static const file_kind web_page = {0, "", "an HTML or XML page",
                                   "; a download probably saved a web page in its place"};
static const file_kind json = {0, "", "JSON text", ""};
static const file_kind plain_text = {0, "", "plain text", ""};

static const file_kind *kind_of_text(const storage *file)
{
    int64_t count = smaller((int64_t)file->size, FOREIGN_FILE_SAMPLE_BYTES);
    unsigned char first = 0; /* Past any white space and byte-order mark. */
    for (int64_t i = 0; i < count; i++) {
        unsigned char byte = file->bytes[i];
        if (byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t') {
            return NULL;
        }
        if (!first && byte > ' ' && byte < 0x7f) {
            first = byte;
        }
    }
    if (first == '<') {
        return &web_page;
    }
    if (first == '{' || first == '[') {
        return &json;
    }
    return first ? &plain_text : NULL;
}

static const file_kind *kind_of(const storage *file)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].signature);
        if (file->size >= kinds[i].offset + length &&
            memcmp(file->bytes + kinds[i].offset, kinds[i].signature, length) == 0) {
            return &kinds[i];
        }
    }
    return kind_of_text(file);
}

onr_status foreign_file_explain(onr_status status, const storage *file, const char *wanted)
{
    const file_kind *kind = status == ONR_ERROR_FORMAT ? kind_of(file) : NULL;
    if (!kind) {
        return status;
    }
    return fail(status, "the file is %s, not %s%s", kind->name, wanted, kind->remedy);
}
