#include "formats/gzip.h"

#include <string.h>

#include "base/text.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

static const char sentence[] = "weights, weights and more weights";

/* `count` members that each hold `repeats` of the block, and then a tail. */
static storage *join_members(const void *block, size_t size, int repeats, int count,
                             const char *tail, size_t tail_size)
{
    storage *member = sample_gzip(block, size, repeats);
    text joined = {0};
    for (int index = 0; index < count; index++) {
        text_append(&joined, member->bytes, member->size);
    }
    text_append(&joined, tail, tail_size);
    storage *bytes = sample_storage(text_string(&joined), joined.bytes.count);
    text_free(&joined);
    storage_release(member);
    return bytes;
}

static void check_inflates(storage *bytes, size_t sentences)
{
    CHECK_OK(gzip_unwrap(&bytes));
    REQUIRE(bytes->size == sentences * sizeof sentence);
    size_t wrong = 0;
    for (size_t offset = 0; offset < bytes->size; offset += sizeof sentence) {
        wrong += memcmp(bytes->bytes + offset, sentence, sizeof sentence) != 0;
    }
    CHECK_EQUAL(wrong, 0);
    storage_release(bytes);
}

static void check_refused(storage *bytes, const char *cause)
{
    const storage *before = bytes;
    CHECK_FAILS(gzip_unwrap(&bytes), cause);
    CHECK(bytes == before);
    storage_release(bytes);
}

TEST(gzip, other_bytes_are_left_alone)
{
    for (size_t size = 0; size < 4; size++) {
        storage *bytes = sample_storage("\x1f\x8c\x08", size);
        const storage *before = bytes;
        CHECK_OK(gzip_unwrap(&bytes));
        CHECK(bytes == before && bytes->size == size);
        storage_release(bytes);
    }
}

TEST(gzip, a_member_of_any_size_inflates)
{
    check_inflates(sample_gzip("", 0, 1), 0);
    check_inflates(sample_gzip(sentence, sizeof sentence, 1), 1);
    check_inflates(sample_gzip(sentence, sizeof sentence, 10000), 10000);
}

TEST(gzip, members_are_joined)
{
    check_inflates(join_members(sentence, sizeof sentence, 2000, 3, "", 0), 6000);
}

TEST(gzip, only_zeros_may_follow)
{
    check_inflates(join_members(sentence, sizeof sentence, 2, 1, "\0\0\0\0\0", 5), 2);
    check_refused(join_members(sentence, sizeof sentence, 2, 1, "junk", 4), "4 stray bytes");
}

TEST(gzip, every_truncation_is_named)
{
    storage *whole = sample_gzip(sentence, sizeof sentence, 5);
    for (size_t size = 2; size < whole->size; size++) {
        check_refused(sample_storage(whole->bytes, size), "truncated");
    }
    storage_release(whole);
}

TEST(gzip, a_wrong_checksum_is_damage)
{
    storage *bytes = sample_gzip(sentence, sizeof sentence, 5);
    bytes->bytes[bytes->size - 8] ^= 1;
    check_refused(bytes, "damaged: incorrect data check");
}

TEST(gzip, a_bomb_is_refused)
{
    static const char zeros[1 << 16];
    check_refused(join_members(zeros, sizeof zeros, 16, 300, "", 0), "limit of 256 MiB");
}
