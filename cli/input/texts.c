#include "cli/input/texts.h"

#include <inttypes.h>

#include "cli/output/display.h"
#include "cli/unicode.h"

bool text_check(const char *text, const char *origin)
{
    return is_utf8(text) || refuse("%s is not valid UTF-8", origin);
}

static bool refuse_encoding(char *text, const char *path)
{
    size_t line = 1;
    while (is_utf8(strsep(&text, "\n"))) {
        line++;
    }
    return refuse("%s: line %zu is not valid UTF-8; save the file as UTF-8", path, line);
}

bool text_read_file(const char *path, char **text)
{
    const bool is_standard = strcmp(path, "-") == 0;
    char *loaded = NULL;
    if (!succeeded(onr_text_load(is_standard ? "/dev/stdin" : path, &loaded))) {
        return false;
    }
    const size_t size = strlen(loaded) + 1;
    *text = memcpy(scratch_allocate(size, 1), loaded, size);
    onr_text_release(loaded);
    return is_utf8(*text) || refuse_encoding(*text, is_standard ? "standard input" : path);
}

static void add_text(text_set *read, const char *text)
{
    read->texts = scratch_extend(read->texts, read->count, sizeof *read->texts);
    read->texts[read->count++] = string_of(text);
}

bool texts_read(const settings *asked, text_set *read)
{
    const text_settings *flags = &asked->text;
    char *rest = NULL;
    *read = (text_set){0};
    if (!(gives_text(asked) || refuse("there is no text; add --text TEXT or --text-file FILE")) ||
        (flags->path && !text_read_file(flags->path, &rest)) ||
        (flags->pair && !text_check(flags->pair, "--text-pair"))) {
        return false;
    }
    for (size_t index = 0; index < flags->texts.count; index++) {
        if (!text_check(flags->texts.items[index], "--text")) {
            return false;
        }
        add_text(read, flags->texts.items[index]);
    }
    while (rest && rest[0]) {
        add_text(read, strsep(&rest, "\n"));
    }
    read->pairs = flags->pair ? scratch_allocate(read->count, sizeof *read->pairs) : NULL;
    for (size_t index = 0; flags->pair && index < read->count; index++) {
        read->pairs[index] = string_of(flags->pair);
    }
    return read->count > 0 || refuse("%s is empty", flags->path);
}

bool tokenizer_load(const job *work, const settings *asked, bool is_needed,
                    onr_tokenizer **tokenizer)
{
    if (asked->text.tokenizer_path) {
        return succeeded(onr_tokenizer_load(asked->text.tokenizer_path, tokenizer));
    }
    const onr_status status = onr_model_load_tokenizer(work->model, tokenizer);
    if (status != ONR_ERROR_FILE) {
        return succeeded(status);
    }
    return !is_needed || refuse("%s; name one with --tokenizer FILE", onr_last_error());
}

bool text_model_open(const job *work, const settings *asked, onr_text_model **model)
{
    onr_tokenizer *tokenizer = NULL;
    const int64_t max_length = asked->text.max_length;
    const bool is_open =
        tokenizer_load(work, asked, true, &tokenizer) &&
        job_succeeded(work, onr_text_model_create(work->model, tokenizer, model)) &&
        (!max_length || succeeded(onr_text_model_set_max_length(*model, max_length)) ||
         refuse_within("--max-length"));
    onr_tokenizer_release(tokenizer);
    return is_open;
}

void note_truncation(const onr_text_model *model, int64_t count)
{
    if (count > 0) {
        note("cut %s to %" PRId64 " tokens; --max-length sets the limit", count_text(count, "text"),
             onr_text_model_get_facts(model)->max_length);
    }
}
