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
    for (int64_t i = 0; i < count; i++) {
        double number = 0;
        load_doubles(type, elements + (size_t)i * onr_type_size(type), 1, 1, &number);
        keys[i] = key_of_double(number);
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

/* ---- Sorting them ---- */

/* Joins the two sorted runs of this length that begin at `start`. */
static void merge_runs(const row_set *rows, const int64_t *from, int64_t *to, int64_t start,
                       int64_t length)
{
    const int64_t middle = smaller(start + length, rows->count);
    const int64_t end = smaller(middle + length, rows->count);
    int64_t left = start;
    int64_t right = middle;
    for (int64_t i = start; i < end; i++) {
        const bool takes_left =
            right == end || (left < middle && compare_rows(rows, from[left], from[right]) <= 0);
        to[i] = takes_left ? from[left++] : from[right++];
    }
}

/* Returns the one of the two lists that ends with the order. Equal rows keep theirs. */
static int64_t *sort_rows(const row_set *rows, int64_t *order, int64_t *spare)
{
    for (int64_t i = 0; i < rows->count; i++) {
        order[i] = i;
    }
    for (int64_t length = 1; length < rows->count; length *= 2) {
        for (int64_t start = 0; start < rows->count; start += 2 * length) {
            merge_runs(rows, order, spare, start, length);
        }
        int64_t *merged = spare;
        spare = order;
        order = merged;
    }
    return order;
}

/* ---- Grouping them ---- */

/* Sets, for each row, the first row that equals it. */
static void find_leaders(const row_set *rows, const int64_t *order, int64_t *leaders)
{
    for (int64_t i = 0; i < rows->count; i++) {
        const bool repeats = i > 0 && compare_rows(rows, order[i - 1], order[i]) == 0;
        leaders[order[i]] = repeats ? leaders[order[i - 1]] : order[i];
    }
}

static onr_status find_groups(const host_call *call)
{
    row_set rows;
    const bool has_rows = read_rows(call, &rows);
    int64_t *lists = host_allocate(call, (size_t)rows.count, 3 * sizeof *lists);
    if (!has_rows || !lists) {
        return fail_memory();
    }
    const int64_t *order = sort_rows(&rows, lists, lists + rows.count);
    int64_t *leaders = lists + 2 * rows.count;
    find_leaders(&rows, order, leaders);

    int64_t *result = memset(call->result->data, 0, tensor_bytes(call->result));
    int64_t *firsts = result + 1 + GROUP_FIRST_ROWS * rows.count;
    int64_t *groups = result + 1 + GROUP_OF_EACH_ROW * rows.count;
    int64_t *counts = result + 1 + GROUP_SIZES * rows.count;
    /* In either order, a leader comes before the rest of its group. */
    for (int64_t i = 0; i < rows.count; i++) {
        const int64_t row = call->integers[0] ? order[i] : i;
        if (leaders[row] == row) {
            groups[row] = result[0]++;
            firsts[groups[row]] = row;
        }
        groups[row] = groups[leaders[row]];
        counts[groups[row]]++;
    }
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
