#include "train/data_parallel.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"

enum {
    /* Large enough that a message's latency is small beside its transfer. */
    BUCKET_BYTES = 4 << 20,
    MESSAGE_SIZE = 512
};

void ranks_free(rank_group *ranks)
{
    onr_tensor_release(ranks->numbers);
    onr_tensor_release(ranks->bucket);
    array_free(&ranks->waiting);
    *ranks = (rank_group){0};
}

sample_range ranks_share(const rank_group *ranks, const sample_range *whole)
{
    if (ranks->size <= 1) {
        return *whole;
    }
    const int64_t each = whole->count / ranks->size;
    const int64_t extra = whole->count % ranks->size;
    sample_range share = *whole;
    share.first += ranks->rank * each + smaller(ranks->rank, extra);
    share.count = each + (ranks->rank < extra);
    return share;
}

static onr_status sum_over_ranks(const rank_group *ranks, void *numbers, int64_t count,
                                 onr_type type, const device *place)
{
    return count == 0 || ranks->reduce(ranks->argument, numbers, count, type, place != NULL)
               ? ONR_OK
               : fail(ONR_ERROR_DEVICE, "the sum over the ranks failed");
}

/* ---- Metrics and failures ---- */

onr_status ranks_sum_tensor(const rank_group *ranks, onr_tensor *numbers)
{
    return ranks->size > 1
               ? sum_over_ranks(ranks, numbers->data, numbers->count, numbers->type, NULL)
               : ONR_OK;
}

/* A sum in which only one rank's numbers are not zero is a broadcast. */
static onr_status broadcast_failure(const rank_group *ranks, int failed_rank, onr_status status)
{
    float letters[MESSAGE_SIZE] = {0};
    const char *own = ranks->rank == failed_rank ? onr_last_error() : "";
    for (size_t i = 0; own[i] && i + 1 < MESSAGE_SIZE; i++) {
        letters[i] = (unsigned char)own[i];
    }
    const onr_status sent = sum_over_ranks(ranks, letters, MESSAGE_SIZE, ONR_TYPE_FLOAT32, NULL);
    if (sent != ONR_OK) {
        return sent;
    }
    char message[MESSAGE_SIZE];
    for (size_t i = 0; i < MESSAGE_SIZE; i++) {
        message[i] = (char)(unsigned char)letters[i];
    }
    return fail(status, "rank %d: %s", failed_rank, message);
}

onr_status ranks_agree(rank_group *ranks, onr_status own, uint64_t job_hash, double *metrics,
                       size_t count, parameter_set *set)
{
    const int64_t total = (int64_t)(count + set->count) + 2 * (int64_t)ranks->size;
    onr_status status = tensor_recycle(ONR_TYPE_FLOAT64, 1, &total, &ranks->numbers);
    if (status != ONR_OK) {
        return status;
    }
    double *statuses = memset(ranks->numbers->data, 0, tensor_bytes(ranks->numbers));
    double *hashes = statuses + ranks->size;
    double *have_sums = hashes + ranks->size;
    double *summed = memcpy(have_sums + set->count, metrics, count * sizeof *metrics);
    statuses[ranks->rank] = own;
    hashes[ranks->rank] = (double)job_hash;
    for (size_t i = 0; i < set->count; i++) {
        have_sums[i] = set->items[i].has_sum;
    }
    status = sum_over_ranks(ranks, statuses, total, ONR_TYPE_FLOAT64, NULL);
    for (int rank = 0; status == ONR_OK && rank < ranks->size; rank++) {
        status = statuses[rank] == ONR_OK
                     ? ONR_OK
                     : broadcast_failure(ranks, rank, (onr_status)statuses[rank]);
    }
    for (int rank = 1; status == ONR_OK && rank < ranks->size; rank++) {
        if (hashes[rank] != hashes[0]) {
            status = fail(ONR_ERROR_ARGUMENT,
                          "the ranks differ: rank %d has other data, or another seed, step, "
                          "setting or choice of weights, than rank 0",
                          rank);
        }
    }
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        set->items[i].has_sum = have_sums[i] > 0;
    }
    memcpy(metrics, summed, count * sizeof *metrics);
    return status;
}

/* ---- Buckets ---- */

/* The accumulator of a weight that has a sum, or the value of a running statistic; or else NULL. */
static onr_tensor *shared_state(const parameter *p, state_kind kind)
{
    const bool is_shared = kind == STATE_ACCUMULATOR ? p->has_sum : p->role == WEIGHT_STATISTIC;
    return is_shared ? p->state[kind] : NULL;
}

/* A large tensor is a bucket of its own. So is one on a device, where copies would cost more. */
static bool is_reduced_alone(const onr_tensor *tensor)
{
    return tensor->device || tensor->type != ONR_TYPE_FLOAT32 ||
           tensor_bytes(tensor) > BUCKET_BYTES / 4;
}

onr_status bucket_begin(rank_group *ranks, size_t most_tensors)
{
    ranks->waiting.count = 0;
    ranks->filled = 0;
    return array_reserve(&ranks->waiting, most_tensors)
               ? tensor_recycle(ONR_TYPE_FLOAT32, 1, &(int64_t){BUCKET_BYTES / sizeof(float)},
                                &ranks->bucket)
               : fail_memory();
}

onr_status bucket_flush(rank_group *ranks)
{
    const char *sums = ranks->bucket->data;
    const onr_status status =
        sum_over_ranks(ranks, ranks->bucket->data, ranks->filled, ONR_TYPE_FLOAT32, NULL);
    for (size_t i = 0; i < ranks->waiting.count; i++) {
        onr_tensor *tensor = ranks->waiting.items[i];
        memcpy(tensor->data, sums, tensor_bytes(tensor));
        sums += tensor_bytes(tensor);
    }
    ranks->waiting.count = 0;
    ranks->filled = 0;
    return status;
}

onr_status bucket_add(rank_group *ranks, onr_tensor *tensor)
{
    if (tensor->count == 0 || is_reduced_alone(tensor)) {
        return sum_over_ranks(ranks, tensor->data, tensor->count, tensor->type, tensor->device);
    }
    const onr_status status =
        ranks->filled + tensor->count > ranks->bucket->count ? bucket_flush(ranks) : ONR_OK;
    memcpy(element_address(ranks->bucket, ranks->filled), tensor->data, tensor_bytes(tensor));
    ranks->filled += tensor->count;
    ranks->waiting.items[ranks->waiting.count++] = tensor;
    return status;
}

static onr_status sum_state(rank_group *ranks, parameter_set *set, state_kind kind)
{
    onr_status status = bucket_begin(ranks, set->count);
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        onr_tensor *tensor = shared_state(&set->items[i], kind);
        status = tensor ? bucket_add(ranks, tensor) : ONR_OK;
    }
    return status == ONR_OK ? bucket_flush(ranks) : status;
}

onr_status ranks_sum_gradients(rank_group *ranks, parameter_set *set)
{
    return sum_state(ranks, set, STATE_ACCUMULATOR);
}

static onr_status divide_state(const device *place, onr_tensor **state, double divisor)
{
    onr_tensor *near = NULL;
    onr_status status = tensor_share_on(NULL, *state, &near);
    for (int64_t i = 0; status == ONR_OK && i < near->count; i++) {
        const double quotient = tensor_double(near, i) / divisor;
        store_doubles(near->type, element_address(near, i), 1, 1, &quotient);
    }
    onr_tensor *divided = NULL;
    status = status == ONR_OK ? tensor_share_on(place, near, &divided) : status;
    if (status == ONR_OK) {
        onr_tensor_release(*state);
        *state = divided;
    }
    onr_tensor_release(near);
    return status;
}

onr_status ranks_average_statistics(rank_group *ranks, parameter_set *set)
{
    onr_status status = sum_state(ranks, set, STATE_VALUE);
    for (size_t i = 0; status == ONR_OK && i < set->count; i++) {
        if (shared_state(&set->items[i], STATE_VALUE)) {
            status = divide_state(set->device, &set->items[i].state[STATE_VALUE], ranks->size);
        }
    }
    return status;
}
