/* A large weight that only Gather reads, such as an embedding table. Its rows come from the model's
 * file as runs pick them, so one run pays for few of them. But a table that is *tied* to a matmul's
 * weight, as in most language models, is read from that matmul's packed form, and so is held once.
 */
#ifndef RUNTIME_COMPILE_GATHER_TABLE_H
#define RUNTIME_COMPILE_GATHER_TABLE_H

#include "base/os/paged_copy.h"
#include "runtime/compile/plan.h"

/* Whether this placement of the step is the source of a Gather along one axis. */
bool gather_table_suits(const step *reader, int placement_index);

/* Fetches what the call is about to read. Bad indices are left for the kernel to report. */
onr_status gather_table_fetch(paged_copy *rows, const kernel_call *call);

/* A packed form of the plan's from which every Gather can read this table's rows, or NULL. */
const packed_weight *gather_table_find_tied(const plan *p, int buffer_index);

/* Has them do so. */
onr_status gather_table_tie(plan *p, int buffer_index, const packed_weight *tied);

#endif
