#include "graph/ops/host/unique.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/ops/host/call.h"

/* ---- Comparing rows ---- */

/* One of `keys` and `strings` is set. Keys are in the order of the numbers that they stand for. */
typedef struct row_set {
    const int64_t *keys;
    const onr_string *strings;
    int64_t count;
    int64_t width;
} row_set;

static int64_t key_of_double(double number)
{
    const double magnitude = fabs(number);
    int64_t bits = INT64_MAX;
    if (!isnan(number)) {
        memcpy(&bits, &magnitude, sizeof bits);
    }
    return number < 0 ? -bits : bits;
}

static void write_keys(onr_type type, const char *elements, int64_t count, int64_t *keys)
{
    if (!type_holds_fractions(type)) {
        load_integers(type, elements, 1, count, keys);
        for (int64_t i = 0; type == ONR_TYPE_UINT64 && i < count; i++) {
            keys[i] ^= INT64_MIN;
        }
        return;
    }
    double numbers[256];
    for (int64_t done = 0; done < count; done += COUNT_OF(numbers)) {
        const int64_t length = smaller(count - done, COUNT_OF(numbers));
        load_doubles(type, elements + (size_t)done * onr_type_size(type), 1, length, numbers);
        for (int64_t i = 0; i < length; i++) {
            keys[done + i] = key_of_double(numbers[i]);
        }
    }
}

/* A complex number is ordered as the pair of its parts. */
static onr_type type_of_parts(onr_type type)
{
    if (type == ONR_TYPE_COMPLEX64) {
        return ONR_TYPE_FLOAT32;
    }
    return type == ONR_TYPE_COMPLEX128 ? ONR_TYPE_FLOAT64 : type;
}

static bool read_rows(const host_call *call, row_set *rows)
{
    const onr_tensor *x = call->operands;
    *rows = (row_set){.count = x->shape[0], .width = x->shape[1]};
    if (x->type == ONR_TYPE_STRING) {
        rows->strings = tensor_strings(x);
        return true;
    }
    const onr_type part = type_of_parts(x->type);
    rows->width *= part == x->type ? 1 : 2;
    int64_t *keys = host_allocate(call, (size_t)(rows->count * rows->width), sizeof *keys);
    if (keys) {
        write_keys(part, x->data, rows->count * rows->width, keys);
    }
    rows->keys = keys;
    return keys != NULL;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* By their bytes, which for UTF-8 is by their code points. */
static int compare_rows(const row_set *rows, int64_t first, int64_t second)
{
    int order = 0;
    for (int64_t i = 0; order == 0 && i < rows->width; i++) {
        const int64_t a = first * rows->width + i;
        const int64_t b = second * rows->width + i;
        order = rows->keys ? compare_numbers(rows->keys[a], rows->keys[b])
                           : strings_compare(rows->strings[a], rows->strings[b]);
    }
    return order;
}

/* ---- Finding the equal ones ---- */

static uint64_t hash_of_row(uint64_t hash, const row_set *rows, int64_t row)
{
    if (rows->keys) {
        return hash_bytes(hash, rows->keys + row * rows->width,
                          (size_t)rows->width * sizeof *rows->keys);
    }
    for (int64_t i = row * rows->width; i < (row + 1) * rows->width; i++) {
        hash = hash_bytes(hash, rows->strings[i].bytes, rows->strings[i].size);
    }
    return hash;
}

/* The result, as it is filled. */
typedef struct grouping {
    int64_t count;
    int64_t *firsts;
    int64_t *sizes;
    int64_t *of_each_row;
} grouping;

/* Numbers the groups in the order of their first rows, through a hash table with linear probing. A
 * slot holds 1 + the number of a group, and at least half are free. Its address seeds the hash,
 * so that no input can be made to collide. */
static bool group_rows(const host_call *call, const row_set *rows, grouping *groups)
{
    const int bits = 65 - __builtin_clzll((uint64_t)rows->count | 1);
    const size_t capacity = (size_t)1 << bits;
    int64_t *slots = host_allocate(call, capacity, sizeof *slots);
    if (!slots) {
        return false;
    }
    memset(slots, 0, capacity * sizeof *slots);
    for (int64_t row = 0; row < rows->count; row++) {
        size_t slot = (size_t)hash_of_row((uintptr_t)slots, rows, row) & (capacity - 1);
        while (slots[slot] && compare_rows(rows, groups->firsts[slots[slot] - 1], row) != 0) {
            slot = (slot + 1) & (capacity - 1);
        }
        if (!slots[slot]) {
            groups->firsts[groups->count] = row;
            slots[slot] = ++groups->count;
        }
        groups->of_each_row[row] = slots[slot] - 1;
        groups->sizes[slots[slot] - 1]++;
    }
    return true;
}

/* ---- Sorting the groups ---- */

/* Joins the two sorted runs of this length that begin at `start`, of `count` rows in all. */
static void merge_runs(const row_set *rows, const int64_t *from, int64_t *to, int64_t count,
                       int64_t start, int64_t length)
{
    const int64_t middle = smaller(start + length, count);
    const int64_t end = smaller(middle + length, count);
    int64_t left = start;
    int64_t right = middle;
    for (int64_t i = start; i < end; i++) {
        const bool takes_left =
            right == end || (left < middle && compare_rows(rows, from[left], from[right]) <= 0);
        to[i] = from[takes_left ? left : right];
        left += takes_left;
        right += !takes_left;
    }
}

static void sort_rows(const row_set *rows, int64_t *list, int64_t *spare, int64_t count)
{
    int64_t *from = list;
    for (int64_t length = 1; length < count; length *= 2) {
        int64_t *to = from == list ? spare : list;
        for (int64_t start = 0; start < count; start += 2 * length) {
            merge_runs(rows, from, to, count, start, length);
        }
        from = to;
    }
    memmove(list, from, (size_t)count * sizeof *list);
}

static bool sort_groups(const host_call *call, const row_set *rows, const grouping *groups)
{
    int64_t *ranks = host_allocate(call, (size_t)groups->count, sizeof *ranks);
    if (!ranks) {
        return false;
    }
    sort_rows(rows, groups->firsts, ranks, groups->count);
    for (int64_t rank = 0; rank < groups->count; rank++) {
        ranks[groups->of_each_row[groups->firsts[rank]]] = rank;
        groups->sizes[rank] = 0;
    }
    for (int64_t row = 0; row < rows->count; row++) {
        groups->of_each_row[row] = ranks[groups->of_each_row[row]];
        groups->sizes[groups->of_each_row[row]]++;
    }
    return true;
}

static onr_status find_groups(const host_call *call)
{
    const int64_t room = call->operands->shape[0];
    int64_t *result = memset(call->result->data, 0, tensor_bytes(call->result));
    grouping groups = {0, result + 1 + GROUP_FIRST_ROWS * room, result + 1 + GROUP_SIZES * room,
                       result + 1 + GROUP_OF_EACH_ROW * room};
    row_set rows;
    if (!read_rows(call, &rows) || !group_rows(call, &rows, &groups) ||
        (call->integers[0] && !sort_groups(call, &rows, &groups))) {
        return fail_memory();
    }
    result[0] = groups.count;
    return ONR_OK;
}

static const host_function group_finder = {"unique", .run = find_groups};

value ir_group_rows(value rows, bool is_sorted)
{
    dim room = dim_times(rows->shape.sizes[0], GROUP_LIST_COUNT);
    const shape padded = shape_from_dims(rows->graph, 1, &(dim){dim_plus(room, 1)});
    return ir_host_call(rows->graph,
                        &(host_request){&group_finder, ONR_TYPE_INT64, &padded, HOST_OPERANDS(rows),
                                        HOST_INTEGERS(is_sorted)});
}

value ir_group_list(value groups, group_list which, dim row_count, dim group_count)
{
    return ir_slice(groups, 0, dim_plus(dim_times(row_count, which), 1),
                    which == GROUP_OF_EACH_ROW ? row_count : group_count, 1);
}
