/* Finds the first node whose result is not what it should be, by asking the model for tensors from
 * inside it. */
#ifndef CLI_VALIDATE_DIVERGENCE_H
#define CLI_VALIDATE_DIVERGENCE_H

#include "cli/job.h"
#include "cli/validate/comparison.h"
#include "cli/validate/data_set.h"

/* The contexts have their inputs. They are left with other outputs selected. */
typedef struct inquiry {
    const job *subject;
    const job *authority; /* Says what is right. If NULL, the stored intermediates do. */
    const data_set *stored;
    tolerance allowed;
    const char *wrong_output; /* One that is known to differ, and how, or NULL. */
    const char *output_mismatch;
} inquiry;

typedef struct divergence {
    const onr_node *node; /* NULL if all agrees. */
    const char *tensor;
    const char *mismatch;
    bool is_fused;          /* It agrees when the tensors before it are outputs too. */
    size_t unchecked_count; /* Nodes that lead to it since the last ones that could be compared. */
} divergence;

bool find_divergence(const inquiry *asked, divergence *found);

/* A sentence, as scratch. */
const char *divergence_text(const divergence *found);

#endif
