#include "base/tensor/string_tensor.h"

#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/ranges.h"

enum {
    MOST_PARTS = 64,
    SHORTEST_PART = 1024,
    STRING_COST = 8
};

/* An empty string takes no room. */
static size_t room_for(onr_string string)
{
    return string.size > 0 ? string.size + 1 : 0;
}

static onr_string append(text_block *block, onr_string string)
{
    if (string.size == 0) {
        return (onr_string){"", 0};
    }
    char *copy = block->bytes + block->used;
    memcpy(copy, string.bytes, string.size);
    copy[string.size] = '\0';
    block->used += room_for(string);
    return (onr_string){copy, string.size};
}

/* Whether `next` starts one byte past a string that is not empty, as the strings of a tensor and
 * the pieces of a split do. */
static bool is_followed_by(onr_string string, onr_string next)
{
    return string.size > 0 && (uintptr_t)next.bytes == (uintptr_t)string.bytes + string.size + 1;
}

/* Appends as many as follow each other so, with one copy. Returns how many there were. */
static int64_t append_run(text_block *block, onr_string *strings, int64_t count)
{
    onr_string whole = strings[0];
    int64_t taken = 1;
    while (taken < count && (strings[taken].size == 0 || is_followed_by(whole, strings[taken]))) {
        whole.size += room_for(strings[taken++]);
    }
    char *copy = block->bytes + block->used;
    (void)append(block, whole);
    for (int64_t i = 0; i < taken; i++) {
        strings[i].bytes = strings[i].size > 0 ? copy : "";
        if (strings[i].size > 0) {
            copy[strings[i].size] = '\0';
            copy += room_for(strings[i]);
        }
    }
    return taken;
}

static bool lies_in(const text_block *block, onr_string string)
{
    return string.size > 0 && (uintptr_t)string.bytes - (uintptr_t)block->bytes < block->capacity;
}

/* The strings of a tensor in parts, which threads measure, and then copy to their places. */
typedef struct gathering {
    const onr_tensor *tensor;
    int64_t part_length;
    char *target;
    struct {
        size_t bytes; /* Above MAX_ELEMENTS if there are too many. */
        size_t start;
        bool reads_own;
    } parts[MOST_PARTS];
} gathering;

static void measure_parts(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    gathering *g = argument;
    const onr_string *strings = g->tensor->data;
    const text_block own = g->tensor->storage->text;
    for (int64_t part = first; part < end; part++) {
        const int64_t stop = smaller((part + 1) * g->part_length, g->tensor->count);
        size_t bytes = 0;
        bool reads_own = false;
        for (int64_t i = part * g->part_length; i < stop; i++) {
            if (strings[i].size > (size_t)MAX_ELEMENTS || bytes > (size_t)MAX_ELEMENTS) {
                bytes = (size_t)MAX_ELEMENTS + 1;
                break;
            }
            bytes += room_for(strings[i]);
            reads_own |= lies_in(&own, strings[i]);
        }
        g->parts[part].bytes = bytes;
        g->parts[part].reads_own = reads_own;
    }
}

static void copy_parts(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const gathering *g = argument;
    onr_string *strings = g->tensor->data;
    const int64_t stop = smaller(end * g->part_length, g->tensor->count);
    text_block block = {.bytes = g->target, .used = g->parts[first].start};
    for (int64_t i = first * g->part_length; i < stop;) {
        if (i + 1 < stop && is_followed_by(strings[i], strings[i + 1])) {
            i += append_run(&block, strings + i, stop - i);
        } else {
            strings[i] = append(&block, strings[i]);
            i++;
        }
    }
}

/* With `leaves_room`, enough is left over to pay for the next sweep over the elements. */
static onr_status gather_text(onr_tensor *tensor, bool leaves_room, pool *workers)
{
    gathering g; /* Clearing its parts would take as long as copying a few strings. */
    g.tensor = tensor;
    g.part_length = larger(divide_up(tensor->count, MOST_PARTS), SHORTEST_PART);
    const int64_t part_count = divide_up(tensor->count, g.part_length);
    run_ranges(workers, part_count, g.part_length * STRING_COST, measure_parts, &g);
    text_block *own = &tensor->storage->text;
    text_block block = {.bytes = own->bytes, .capacity = own->capacity};
    bool reads_own = false;
    for (int64_t part = 0; part < part_count; part++) {
        g.parts[part].start = block.used;
        block.used += g.parts[part].bytes;
        reads_own |= g.parts[part].reads_own;
    }
    if (reads_own || block.used > own->capacity) {
        block.capacity = leaves_room ? 2 * block.used + (size_t)tensor->count : block.used;
        block.bytes =
            block.used <= (size_t)MAX_ELEMENTS ? memory_allocate(block.capacity, 1) : NULL;
        if (!block.bytes) {
            return fail_memory();
        }
    }
    g.target = block.bytes;
    run_ranges(workers, part_count, g.part_length * STRING_COST, copy_parts, &g);
    if (block.bytes != own->bytes) {
        memory_free(own->bytes);
    }
    *own = block;
    return ONR_OK;
}

onr_status tensor_own_strings(onr_tensor *tensor)
{
    return tensor_own_strings_on(tensor, NULL);
}

onr_status tensor_own_strings_on(onr_tensor *tensor, pool *workers)
{
    if (tensor->type != ONR_TYPE_STRING || tensor->device) {
        return ONR_OK;
    }
    if (!tensor->is_writable) {
        return fail(ONR_ERROR_INTERNAL, "a read-only tensor cannot own text");
    }
    return gather_text(tensor, false, workers);
}

onr_status onr_tensor_set_string(onr_tensor *tensor, int64_t index, const char *bytes, size_t size)
{
    if (!tensor || tensor->type != ONR_TYPE_STRING || !tensor->is_writable || tensor->device) {
        return fail(ONR_ERROR_ARGUMENT, "expected a writable tensor of strings");
    }
    if (index < 0 || index >= tensor->count) {
        return fail(ONR_ERROR_ARGUMENT, "there is no element %" PRId64 " among %" PRId64, index,
                    tensor->count);
    }
    if (!bytes && size > 0) {
        return fail(ONR_ERROR_ARGUMENT, "the text is NULL");
    }
    onr_string *element = (onr_string *)tensor->data + index;
    text_block *own = &tensor->storage->text;
    const onr_string given = {bytes, size};
    if (size == 0 || size < own->capacity - own->used) {
        *element = append(own, given);
        return ONR_OK;
    }
    const onr_string before = *element;
    *element = given;
    onr_status status = gather_text(tensor, true, NULL);
    if (status != ONR_OK) {
        *element = before;
    }
    return status;
}
