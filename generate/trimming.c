#include "generate/trimming.h"

#include "formats/tokenizer/characters.h"
#include "formats/utf8.h"

onr_string trimmed(onr_string string)
{
    onr_string kept = {string.bytes, 0};
    int32_t code = 0;
    for (onr_string rest = string; rest.size > 0;) {
        const char *start = rest.bytes;
        if (!utf8_take(&rest, &code)) {
            return string;
        }
        if (!is_white_space(code)) {
            kept.bytes = kept.size == 0 ? start : kept.bytes;
            kept.size = (size_t)(rest.bytes - kept.bytes);
        }
    }
    return kept;
}
