#include "onnx/load/loader.h"

typedef struct visit {
    bool is_open; /* Waiting for the nodes that it reads. */
    bool is_placed;
    int next_read;
    int reader; /* The node that is waiting for this one, or -1. */
} visit;

typedef struct sorter {
    const onnx_graph *body;
    const onnx_node *nodes;
    const int *producers; /* For each of the graph's own slots, its node's index plus one. */
    visit *visits;
    onnx_node *sorted;
    int sorted_count;
} sorter;

/* A depth-first walk whose stack is the chain of readers. */
static onr_status place_with_producers(sorter *s, int current)
{
    s->visits[current] = (visit){.is_open = true, .reader = -1};
    while (current >= 0) {
        const onnx_node *n = &s->nodes[current];
        visit *v = &s->visits[current];
        if (v->next_read == n->read_count) {
            s->sorted[s->sorted_count++] = *n;
            v->is_open = false;
            v->is_placed = true;
            current = v->reader;
            continue;
        }
        int slot = n->reads[v->next_read++];
        int producer = owns_slot(s->body, slot) ? s->producers[slot - s->body->first_slot] - 1 : -1;
        if (producer < 0 || s->visits[producer].is_placed) {
            continue;
        }
        if (s->visits[producer].is_open) {
            error_set("the graph has a cycle: this node depends on its own output");
            return fail_at_origin(ONR_ERROR_FORMAT, &s->nodes[producer].origin);
        }
        s->visits[producer] = (visit){.is_open = true, .reader = current};
        current = producer;
    }
    return ONR_OK;
}

onr_status order_nodes(loader *l, onnx_graph *body, const onnx_node *nodes)
{
    size_t count = (size_t)body->node_count;
    int *producers =
        arena_allocate(&l->scratch, (size_t)(body->end_slot - body->first_slot), sizeof(int));
    sorter s = {.body = body,
                .nodes = nodes,
                .producers = producers,
                .visits = arena_allocate(&l->scratch, count, sizeof(visit)),
                .sorted = arena_allocate(&l->model->memory, count, sizeof(onnx_node))};
    if (!producers || !s.visits || !s.sorted) {
        return fail_memory();
    }
    for (int i = 0; i < body->node_count; i++) {
        for (int k = 0; k < nodes[i].output_count; k++) {
            if (nodes[i].outputs[k] != NO_SLOT) {
                producers[nodes[i].outputs[k] - body->first_slot] = i + 1;
            }
        }
    }
    body->nodes = s.sorted;
    onr_status status = ONR_OK;
    for (int i = 0; status == ONR_OK && i < body->node_count; i++) {
        if (!s.visits[i].is_placed) {
            status = place_with_producers(&s, i);
        }
    }
    return status;
}
