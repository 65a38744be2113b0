/* Text files as editors and spreadsheets save them. */
#ifndef FORMATS_TEXT_FILE_H
#define FORMATS_TEXT_FILE_H

#include "base/tensor/storage.h"

/* Makes a string, for memory_free(), whose lines end in "\n" and which has no byte order marks. A
 * file that starts with the mark of UTF-16 or UTF-32 becomes UTF-8, and any other keeps its bytes.
 */
onr_status text_file_decode(const storage *file, char **string);

/* Only converts the encoding, so the marks are kept, as is any NUL. One more follows. */
onr_status text_file_to_utf8(const storage *file, char **string, size_t *size);

#endif
