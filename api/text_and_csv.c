/* Text and CSV files. */
#include <string.h>

#include "api/file_source.h"
#include "base/error.h"
#include "base/os/output_file.h"
#include "formats/csv/csv.h"
#include "formats/text_file.h"

static onr_status load_text(file_source from, char **string)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)string, &file);
    status = status == ONR_OK ? text_file_decode(file, string) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_text_load(const char *path, char **string)
{
    return load_text((file_source){.path = path}, string);
}

onr_status onr_text_load_memory(const void *bytes, size_t size, char **string)
{
    return load_text((file_source){NULL, bytes, size}, string);
}

onr_status onr_text_save(const char *string, const char *path)
{
    return string && path ? file_write(path, &(file_part){string, .size = strlen(string)}, 1)
                          : fail(ONR_ERROR_ARGUMENT, "the text to save, or its path, is NULL");
}

static onr_status load_csv(file_source from, const char *dialect, onr_csv **csv)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)csv, &file);
    status = status == ONR_OK ? csv_open(file, dialect, csv) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_csv_load(const char *path, const char *dialect, onr_csv **csv)
{
    return load_csv((file_source){.path = path}, dialect, csv);
}

onr_status onr_csv_load_memory(const void *bytes, size_t size, const char *dialect, onr_csv **csv)
{
    return load_csv((file_source){NULL, bytes, size}, dialect, csv);
}
