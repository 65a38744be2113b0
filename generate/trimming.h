/* Takes the white space off both ends of a text, as Python's strip() does. */
#ifndef GENERATE_TRIMMING_H
#define GENERATE_TRIMMING_H

#include "onnxrun.h"

/* Bytes that are not UTF-8 stay. */
onr_string trimmed(onr_string string);

#endif
