/* Sums a step's gradients over the ranks while its backward pass goes on. The plan gives each
 * gradient as an output, and a second thread adds it to its accumulator and reduces that.
 *
 * Every rank must make the same calls of the reducer, whatever branch its data takes and even if
 * its run fails. So the order follows from the model alone, and a gradient that never comes is
 * zero. */
#ifndef TRAIN_GRADIENT_STREAM_H
#define TRAIN_GRADIENT_STREAM_H

#include "base/os/thread.h"
#include "runtime/execute/session.h"
#include "train/data_parallel.h"

/* Zeroed, it is ready. It must not move between its start and its finish. */
typedef struct gradient_stream {
    struct streamed_weight *weights; /* Those that are read last come first. */
    const float **gradients;         /* By weight. NULL until one is complete. */
    rank_group *ranks;
    parameter_set *set;

    /* Of the step. */
    output_listener listener; /* For its request. */
    size_t first_output;
    float share;
    bool has_begun; /* A gradient has come. */
    bool has_ended;
    bool are_finite;
    bool has_failed;
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} gradient_stream;

/* Does all that can fail, before the ranks commit to a step. */
onr_status stream_prepare(gradient_stream *stream, rank_group *ranks, parameter_set *set);

/* The request's outputs from `first_output` on are the weights' gradients, which count `share`, or
 * for one that has none an empty vector of integers. */
void stream_start(gradient_stream *stream, size_t first_output, double share);

/* Waits for the sums. `finished` has the results, or is NULL if the run has failed. */
onr_status stream_finish(gradient_stream *stream, const session *finished);

void stream_free(gradient_stream *stream);

#endif
