#include "cli/output/files/text_file.h"

#include <stdlib.h>

#include "cli/messages.h"
#include "cli/output/files/standard_output.h"

FILE *text_file_begin(text_file *file)
{
    file->stream = open_memstream(&file->text, &file->size);
    if (!file->stream) {
        exit_for_memory();
    }
    return file->stream;
}

bool text_file_save(text_file *file, const char *path)
{
    const bool is_whole = !ferror(file->stream);
    if (fclose(file->stream) != 0 || !is_whole) {
        exit_for_memory();
    }
    const bool is_saved = names_standard_output(path)
                              ? standard_output_write(file->text, file->size)
                              : succeeded(onr_text_save(file->text, path));
    free(file->text);
    return is_saved;
}
