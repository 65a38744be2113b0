/* Text from the command line and its files, and the tokenizer for it. Strings are scratch. */
#ifndef CLI_INPUT_TEXTS_H
#define CLI_INPUT_TEXTS_H

#include <string.h>

#include "cli/job.h"

static inline onr_string string_of(const char *text)
{
    return (onr_string){text, strlen(text)};
}

/* Fails unless it is UTF-8. `origin` names it. */
bool text_check(const char *text, const char *origin);

/* A whole file, or for "-" standard input. It must be UTF-8. */
bool text_read_file(const char *path, char **text);

typedef struct text_set {
    onr_string *texts;
    onr_string *pairs; /* NULL for none. */
    size_t count;
} text_set;

static inline bool gives_text(const settings *asked)
{
    return asked->text.texts.count > 0 || asked->text.path;
}

/* Each --text, and then each line of --text-file, blank ones too. One of the flags is needed. */
bool texts_read(const settings *asked, text_set *read);

/* That of --tokenizer, or else the model's own. If it is not needed, it may be left NULL. */
bool tokenizer_load(const job *work, const settings *asked, bool is_needed,
                    onr_tokenizer **tokenizer);

/* Obeys --tokenizer and --max-length. Release it even after a failure. */
bool text_model_open(const job *work, const settings *asked, onr_text_model **model);

/* Tells the user that `count` texts were cut, if any were. */
void note_truncation(const onr_text_model *model, int64_t count);

#endif
