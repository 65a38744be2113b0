/* The processes that mpirun has started to train together. Without it this process is the only
 * rank, and MPI is never loaded. Every rank must call these functions in the same order. */
#ifndef CLI_TRAIN_MPI_H
#define CLI_TRAIN_MPI_H

#include "onnxrun.h"

bool ranks_start(void);
void ranks_end(void);

int rank_count(void);
int own_rank(void);

/* Whether they span machines. Within one, a sum is all computation, and there is nothing to hide.
 */
bool ranks_gain_by_overlap(void);

/* This rank's share of its machine's cores. */
int rank_threads(void);

/* Whether `is_valid` holds on every rank. If not, rank 0 gets the recorded failure of the first
 * that failed. */
bool all_ranks_succeeded(bool is_valid);

int64_t ranks_highest(int64_t number);

/* An onr_reducer. */
bool ranks_sum(void *argument, void *numbers, int64_t count, onr_type type, bool is_on_device);

#endif
