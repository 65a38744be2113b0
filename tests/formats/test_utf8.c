#include <string.h>

#include "base/error.h"
#include "formats/utf8.h"
#include "tests/harness.h"

static int64_t length_by_decoding(onr_string rest)
{
    int64_t length = 0;
    for (int32_t code = 0; rest.size > 0; length++) {
        if (!utf8_take(&rest, &code)) {
            return -1;
        }
    }
    return length;
}

TEST(utf8, validity_agrees_with_decoding_at_every_bound_and_place)
{
    static const uint8_t bounds[] = {0x00, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1,
                                     0xc2, 0xdf, 0xe0, 0xe1, 0xed, 0xef, 0xf0, 0xf1, 0xf4, 0xf5};
    const size_t count = COUNT_OF(bounds);
    int disagreements = 0;
    for (size_t i = 0; i < count * count * count * count; i++) {
        for (size_t turn = 0; turn < 3; turn++) {
            char text[64];
            memset(text, 'a', sizeof text);
            const size_t place = (i + turn * 7) % 37;
            if (place >= 2 && turn > 0) {
                text[0] = (char)0xc3;
                text[1] = (char)0xa9;
            }
            for (size_t byte = 0, digits = i; byte < 4; byte++, digits /= count) {
                text[place + byte] = (char)bounds[digits % count];
            }
            const onr_string string = {text, place + (turn == 2 ? 23 : 4 - turn)};
            const int64_t expected = length_by_decoding(string);
            disagreements += utf8_length(string) != expected;
            disagreements += utf8_is_valid(string) != (expected >= 0);
        }
    }
    CHECK_EQUAL(disagreements, 0);
}
