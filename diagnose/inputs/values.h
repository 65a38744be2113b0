/* The elements of a made-up input: by its name where that says what it is for, and otherwise by its
 * type and what the graph does with it. */
#ifndef DIAGNOSE_INPUTS_VALUES_H
#define DIAGNOSE_INPUTS_VALUES_H

#include "diagnose/inputs/axes.h"
#include "diagnose/inputs/uses.h"

/* Creates a tensor or container at the present sizes. Its random elements depend on the seed and
 * the input's name. */
onr_status make_value(const input_axes *axes, size_t input, const input_use *use, uint64_t seed,
                      onr_tensor **made);

#endif
