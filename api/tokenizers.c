/* Loading tokenizers. formats/tokenizer/ has the rest of their functions. */
#include "api/file_source.h"
#include "formats/tokenizer/tokenizer.h"

static onr_status load_tokenizer(file_source from, onr_tokenizer **tokenizer)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)tokenizer, &file);
    status = status == ONR_OK ? tokenizer_open(file, tokenizer) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_tokenizer_load(const char *path, onr_tokenizer **tokenizer)
{
    return load_tokenizer((file_source){.path = path}, tokenizer);
}

onr_status onr_tokenizer_load_memory(const void *bytes, size_t size, onr_tokenizer **tokenizer)
{
    return load_tokenizer((file_source){NULL, bytes, size}, tokenizer);
}
