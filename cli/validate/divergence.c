/* Making a tensor an output stops any fusion across it. So there are two searches. The first asks
 * for many tensors at once, in order, and finds a fault in one node's kernel. If that finds
 * nothing, the second asks for one at a time, which leaves all before it fused, and bisects. */
#include "cli/validate/divergence.h"

#include <stdlib.h>
#include <string.h>

#include "cli/output/display.h"

enum {
    /* Bounds the memory, at the cost of a run for each lot. */
    TENSORS_AT_ONCE = 128
};

typedef enum finding {
    FINDING_NONE, /* Not compared yet. */
    FINDING_AGREES,
    FINDING_DIFFERS,
    FINDING_UNKNOWABLE
} finding;

/* An output of a node. */
typedef struct witness {
    const char *name;
    const onr_node *node;
    finding found;
    const char *mismatch;
    bool is_marked;
} witness;

typedef struct search {
    const inquiry *asked;
    witness *witnesses; /* In the order of the nodes. */
    witness **by_name;
    size_t count;
} search;

/* ---- The graph ---- */

static int compare_names(const void *first, const void *second)
{
    return strcmp((*(witness *const *)first)->name, (*(witness *const *)second)->name);
}

static search list_witnesses(const inquiry *asked)
{
    search s = {.asked = asked};
    const onr_node *node = NULL;
    for (size_t index = 0; (node = model_node(asked->subject->model, index)); index++) {
        for (size_t output = 0; output < node->output_count; output++) {
            if (node->outputs[output][0]) {
                s.witnesses = scratch_extend(s.witnesses, s.count, sizeof(witness));
                s.witnesses[s.count++] = (witness){.name = node->outputs[output], .node = node};
            }
        }
    }
    s.by_name = (witness **)scratch_allocate(s.count, sizeof(witness *));
    for (size_t index = 0; index < s.count; index++) {
        s.by_name[index] = &s.witnesses[index];
    }
    qsort((void *)s.by_name, s.count, sizeof(witness *), compare_names);
    return s;
}

/* NULL for an input or a weight. */
static witness *find_witness(const search *s, const char *name)
{
    const witness *key = &(witness){.name = name};
    witness **found = (witness **)bsearch((const void *)&key, (const void *)s->by_name, s->count,
                                          sizeof(witness *), compare_names);
    return found ? *found : NULL;
}

static void mark_sources(const search *s, const onr_node *node)
{
    for (size_t index = 0; index < node->input_count; index++) {
        witness *source = find_witness(s, node->inputs[index]);
        if (source && source->found != FINDING_AGREES) {
            source->is_marked = true;
        }
    }
}

/* Marks what leads to `last`, without going through a tensor that agrees. */
static void mark_suspects(const search *s, witness *last)
{
    for (size_t index = 0; index < s->count; index++) {
        s->witnesses[index].is_marked = false;
    }
    mark_sources(s, last->node);
    for (size_t index = (size_t)(last - s->witnesses); index-- > 0;) {
        if (s->witnesses[index].is_marked) {
            mark_sources(s, s->witnesses[index].node);
        }
    }
}

/* ---- Comparing ---- */

static bool compute(const job *work, const text_list *names)
{
    return succeeded(onr_context_select_outputs(work->context, names->items, names->count)) &&
           succeeded(onr_context_run(work->context));
}

static bool judge(const inquiry *asked, size_t index, witness *w)
{
    onr_tensor *stored = NULL;
    if (!asked->authority && !stored_tensor_read(data_set_find(asked->stored, w->name), &stored)) {
        return false;
    }
    const onr_tensor *expected =
        stored ? stored : onr_context_output(asked->authority->context, index);
    w->mismatch =
        find_mismatch(onr_context_output(asked->subject->context, index), expected, asked->allowed);
    w->found = w->mismatch ? FINDING_DIFFERS : FINDING_AGREES;
    onr_tensor_release(stored);
    return true;
}

/* Compares those from `first` on that can be and have not been, up to `most` of them. */
static bool examine(const search *s, witness *first, size_t most)
{
    text_list names = {0};
    for (witness *w = first; w < s->witnesses + s->count && names.count < most; w++) {
        if (w->found == FINDING_NONE) {
            text_list_add(&names, w->name);
        }
    }
    bool is_valid = compute(s->asked->subject, &names) &&
                    (!s->asked->authority || compute(s->asked->authority, &names));
    for (size_t index = 0; is_valid && index < names.count; index++) {
        is_valid = judge(s->asked, index, find_witness(s, names.items[index]));
    }
    return is_valid;
}

/* Returns the output that is known to differ, if a node makes it. */
static witness *forget_findings(const search *s)
{
    const inquiry *asked = s->asked;
    witness *wrong = asked->wrong_output ? find_witness(s, asked->wrong_output) : NULL;
    for (witness *w = s->witnesses; w < s->witnesses + s->count; w++) {
        w->found = FINDING_UNKNOWABLE;
    }
    /* A node that no output needs never ran, and may not be able to. */
    if (asked->authority && wrong) {
        mark_suspects(s, wrong);
        wrong->is_marked = true;
    }
    for (witness *w = s->witnesses; w < s->witnesses + s->count; w++) {
        const bool is_known =
            asked->authority ? w->is_marked : data_set_find(asked->stored, w->name) != NULL;
        w->found = is_known ? FINDING_NONE : FINDING_UNKNOWABLE;
    }
    return wrong;
}

/* ---- The two searches ---- */

static bool scan(const search *s, witness **culprit)
{
    for (witness *w = s->witnesses; !*culprit && w < s->witnesses + s->count; w++) {
        if (w->found == FINDING_NONE && !examine(s, w, TENSORS_AT_ONCE)) {
            return false;
        }
        *culprit = w->found == FINDING_DIFFERS ? w : NULL;
    }
    return true;
}

/* The middle one of the suspects that are still to be compared, or NULL. */
static witness *choose_suspect(const search *s, witness *culprit)
{
    mark_suspects(s, culprit);
    size_t count = 0;
    for (const witness *w = s->witnesses; w < culprit; w++) {
        count += w->is_marked && w->found == FINDING_NONE;
    }
    size_t left = count / 2;
    for (witness *w = s->witnesses; w < culprit; w++) {
        if (w->is_marked && w->found == FINDING_NONE && left-- == 0) {
            return w;
        }
    }
    return NULL;
}

static bool bisect(const search *s, witness **culprit)
{
    for (witness *suspect = NULL; (suspect = choose_suspect(s, *culprit));) {
        if (!examine(s, suspect, 1)) {
            return false;
        }
        *culprit = suspect->found == FINDING_DIFFERS ? suspect : *culprit;
    }
    return true;
}

static size_t count_unchecked(const search *s, witness *culprit)
{
    mark_suspects(s, culprit);
    size_t count = 0;
    const onr_node *last = NULL;
    for (const witness *w = s->witnesses; w < culprit; w++) {
        count += w->is_marked && w->node != last;
        last = w->is_marked ? w->node : last;
    }
    return count;
}

bool find_divergence(const inquiry *asked, divergence *found)
{
    const search s = list_witnesses(asked);
    witness *culprit = NULL;
    *found = (divergence){0};
    const witness *wrong = forget_findings(&s);
    if (!scan(&s, &culprit)) {
        return false;
    }
    if (!culprit && wrong) {
        const bool agreed = wrong->found == FINDING_AGREES;
        culprit = forget_findings(&s);
        culprit->mismatch = asked->output_mismatch;
        if (!bisect(&s, &culprit)) {
            return false;
        }
        found->is_fused = agreed || culprit != wrong;
    }
    if (culprit) {
        *found = (divergence){culprit->node, culprit->name, culprit->mismatch, found->is_fused,
                              count_unchecked(&s, culprit)};
    }
    return true;
}

const char *divergence_text(const divergence *found)
{
    const char *doubt = "";
    if (found->unchecked_count > 0) {
        doubt = text_format(", or in the %s before it that no stored tensor covers",
                            count_text((int64_t)found->unchecked_count, "node"));
    }
    return text_format(
        "first divergence at node \"%s\" (%s)%s%s: tensor \"%s\": %s", found->node->name,
        found->node->operator_name, doubt,
        found->is_fused ? ", only when it is optimised together with the nodes before it" : "",
        found->tensor, found->mismatch);
}
