/* Checks a tree ensemble's lists and builds its forest. Each version's lists first become linked
 * nodes, which are checked for cycles and then laid out. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "onnx/ops/ml/forest.h"

enum {
    /* Of any list, so that places in the layout fit in 32 bits. */
    MOST_ENTRIES = 1 << 27
};

typedef struct forest_builder {
    const onr_tensor *lists;
    int64_t target_count;
    linked_forest linked;
    table names; /* Entries of the list of tree ids, by the two ids at their position. */
    table trees; /* The same for roots, by the tree's id alone. */
} forest_builder;

static const int64_t *integers_in(const forest_builder *b, int list)
{
    return b->lists[list].data;
}

static onr_status check_range(const char *what, int64_t number, int64_t count)
{
    if (number < 0 || number >= count) {
        return fail(ONR_ERROR_FORMAT, "%s is %" PRId64 ", but must be from 0 to %" PRId64, what,
                    number, count - 1);
    }
    return ONR_OK;
}

/* ---- What the versions share ---- */

static onr_status read_branch(forest_builder *b, int64_t position, forest_mode mode)
{
    const int64_t feature = integers_in(b, FOREST_FEATURES)[position];
    linked_node *branch = &b->linked.nodes[position];
    branch->is_branch = true;
    branch->mode = mode;
    branch->feature = (uint32_t)feature;
    branch->threshold = tensor_double(&b->lists[FOREST_THRESHOLDS], position);
    branch->is_true_if_missing =
        b->lists[FOREST_MISSING_TRUE].count > 0 && integers_in(b, FOREST_MISSING_TRUE)[position];
    return check_range("a feature id", feature, MOST_ENTRIES);
}

static void link_child(forest_builder *b, int64_t parent, bool side, int64_t child)
{
    b->linked.nodes[parent].children[side] = (uint32_t)child;
    b->linked.nodes[child].parent_count++;
}

static onr_status read_vote(forest_builder *b, int64_t position, int64_t place)
{
    int64_t target = integers_in(b, FOREST_TARGETS)[position];
    b->linked.votes[place] = (forest_vote){tensor_double(&b->lists[FOREST_WEIGHTS], position),
                                           .target = (uint32_t)target};
    return check_range("the id of a target or class", target, b->target_count);
}

/* Kahn's algorithm: removes nodes that have no parent left. The nodes of a cycle never get
 * there. */
static onr_status order_nodes(forest_builder *b)
{
    uint32_t *orphans =
        arena_allocate(&b->linked.memory, (size_t)b->linked.node_count, sizeof *orphans);
    if (!orphans) {
        return fail_memory();
    }
    b->linked.order = orphans;
    int64_t count = 0;
    for (int64_t i = 0; i < b->linked.node_count; i++) {
        if (b->linked.nodes[i].parent_count == 0) {
            orphans[count++] = (uint32_t)i;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const linked_node *parent = &b->linked.nodes[orphans[i]];
        for (int side = 0; parent->is_branch && side < 2; side++) {
            if (--b->linked.nodes[parent->children[side]].parent_count == 0) {
                orphans[count++] = parent->children[side];
            }
        }
    }
    return count == b->linked.node_count
               ? ONR_OK
               : fail(ONR_ERROR_FORMAT, "a tree has a cycle: a node is its own descendant");
}

static onr_status open_builder(forest_builder *b, int64_t most_trees)
{
    b->linked.nodes =
        arena_allocate(&b->linked.memory, (size_t)b->linked.node_count, sizeof *b->linked.nodes);
    b->linked.roots =
        arena_allocate(&b->linked.memory, (size_t)most_trees, sizeof *b->linked.roots);
    b->linked.votes = arena_allocate(&b->linked.memory, (size_t)b->lists[FOREST_TARGETS].count,
                                     sizeof(forest_vote));
    return b->linked.nodes && b->linked.roots && b->linked.votes ? ONR_OK : fail_memory();
}

static onr_status read_forest(const host_call *job, onr_status (*read_lists)(forest_builder *b),
                              void **prepared)
{
    for (int i = FOREST_FEATURES; i < job->operand_count; i++) {
        if (job->operands[i].count > MOST_ENTRIES) {
            return fail(ONR_ERROR_UNSUPPORTED, "a list has more than %d entries", MOST_ENTRIES);
        }
    }
    forest_builder b = {.lists = job->operands, .target_count = job->result->shape[1]};
    *prepared = memory_allocate(1, sizeof(forest));
    onr_status status = *prepared ? read_lists(&b) : fail_memory();
    if (status == ONR_OK) {
        status = order_nodes(&b);
    }
    if (status == ONR_OK) {
        status = forest_lay_out(job, &b.linked, *prepared);
    }
    table_free(&b.names);
    table_free(&b.trees);
    arena_free(&b.linked.memory);
    return status;
}

void forest_free(void *prepared)
{
    arena_free(&((forest *)prepared)->memory);
    memory_free(prepared);
}

/* ---- Nodes that are named by two ids ---- */

typedef struct node_name {
    const forest_builder *within;
    int64_t tree;
    int64_t node;
} node_name;

static uint64_t hash_name(node_name name)
{
    return hash_word(hash_word(0, (uint64_t)name.tree), (uint64_t)name.node);
}

static bool has_name(const void *item, const void *key)
{
    const node_name *name = key;
    ptrdiff_t position = (const int64_t *)item - integers_in(name->within, FOREST_TREE_IDS);
    return *(const int64_t *)item == name->tree &&
           integers_in(name->within, FOREST_NODE_IDS)[position] == name->node;
}

static bool is_of_tree(const void *item, const void *key)
{
    return *(const int64_t *)item == *(const int64_t *)key;
}

static onr_status fail_at_name(node_name name, const char *fault)
{
    return fail(ONR_ERROR_FORMAT, "node %" PRId64 " of tree %" PRId64 " %s", name.node, name.tree,
                fault);
}

static onr_status find_named(const forest_builder *b, int64_t tree, int64_t id, int64_t *position)
{
    const node_name name = {b, tree, id};
    const int64_t *found = table_find(&b->names, hash_name(name), has_name, &name);
    *position = found ? found - integers_in(b, FOREST_TREE_IDS) : 0;
    return found ? ONR_OK : fail_at_name(name, "is referred to, but is not listed");
}

static onr_status index_names(forest_builder *b)
{
    int64_t *trees = b->lists[FOREST_TREE_IDS].data;
    for (int64_t i = 0; i < b->linked.node_count; i++) {
        const node_name name = {b, trees[i], integers_in(b, FOREST_NODE_IDS)[i]};
        if (table_find(&b->names, hash_name(name), has_name, &name)) {
            return fail_at_name(name, "is listed twice");
        }
        if (!table_insert(&b->names, hash_name(name), &trees[i])) {
            return fail_memory();
        }
    }
    return ONR_OK;
}

/* -1 if there is none of this name. */
static int mode_named(onr_string name)
{
    static const char *const names[] = {
        [MODE_LESS_OR_EQUAL] = "BRANCH_LEQ",
        [MODE_LESS] = "BRANCH_LT",
        [MODE_GREATER_OR_EQUAL] = "BRANCH_GTE",
        [MODE_GREATER] = "BRANCH_GT",
        [MODE_EQUAL] = "BRANCH_EQ",
        [MODE_UNEQUAL] = "BRANCH_NEQ",
        [MODE_LEAF] = "LEAF",
    };
    for (int mode = 0; mode <= MODE_LEAF; mode++) {
        if (names[mode] && strings_equal(name, (onr_string){names[mode], strlen(names[mode])})) {
            return mode;
        }
    }
    return -1;
}

static onr_status read_named_node(forest_builder *b, int64_t position)
{
    int mode = mode_named(tensor_strings(&b->lists[FOREST_MODES])[position]);
    int64_t tree = integers_in(b, FOREST_TREE_IDS)[position];
    if (mode == MODE_LEAF) {
        return ONR_OK;
    }
    if (mode < 0) {
        const node_name name = {b, tree, integers_in(b, FOREST_NODE_IDS)[position]};
        return fail_at_name(name, "has an unknown mode");
    }
    onr_status status = read_branch(b, position, (forest_mode)mode);
    for (int side = 0; status == ONR_OK && side < 2; side++) {
        int64_t id = integers_in(b, side ? FOREST_TRUE_CHILDREN : FOREST_FALSE_CHILDREN)[position];
        int64_t child = 0;
        status = find_named(b, tree, id, &child);
        link_child(b, position, side, child);
    }
    return status;
}

/* A tree's root is the first of its nodes that has no parent. */
static onr_status find_roots(forest_builder *b)
{
    int64_t *trees = b->lists[FOREST_TREE_IDS].data;
    for (int64_t i = 0; i < b->linked.node_count; i++) {
        uint64_t hash = hash_word(0, (uint64_t)trees[i]);
        if (b->linked.nodes[i].parent_count > 0 ||
            table_find(&b->trees, hash, is_of_tree, &trees[i])) {
            continue;
        }
        if (!table_insert(&b->trees, hash, &trees[i])) {
            return fail_memory();
        }
        b->linked.roots[b->linked.tree_count++] = (uint32_t)i;
    }
    return ONR_OK;
}

/* Groups the votes by leaf. Old converters wrote some for branches too, which no walk ends at. */
static onr_status read_named_votes(forest_builder *b)
{
    const int64_t count = b->lists[FOREST_TARGETS].count;
    int64_t *owners = arena_allocate(&b->linked.memory, (size_t)count, sizeof *owners);
    onr_status status = owners ? ONR_OK : fail_memory();
    for (int64_t i = 0; status == ONR_OK && i < count; i++) {
        status = find_named(b, integers_in(b, FOREST_VOTE_TREE_IDS)[i],
                            integers_in(b, FOREST_VOTE_NODE_IDS)[i], &owners[i]);
        if (status == ONR_OK && !b->linked.nodes[owners[i]].is_branch) {
            b->linked.nodes[owners[i]].votes.count++;
        }
    }
    uint32_t end = 0;
    for (int64_t i = 0; i < b->linked.node_count; i++) {
        if (!b->linked.nodes[i].is_branch) {
            end += b->linked.nodes[i].votes.count;
            b->linked.nodes[i].votes.first = end;
        }
    }
    for (int64_t i = count - 1; status == ONR_OK && i >= 0; i--) {
        linked_node *owner = &b->linked.nodes[owners[i]];
        status = owner->is_branch ? ONR_OK : read_vote(b, i, --owner->votes.first);
    }
    return status;
}

static onr_status read_named_lists(forest_builder *b)
{
    b->linked.node_count = b->lists[FOREST_FEATURES].count;
    onr_status status = open_builder(b, b->linked.node_count);
    if (status == ONR_OK) {
        status = index_names(b);
    }
    for (int64_t i = 0; status == ONR_OK && i < b->linked.node_count; i++) {
        status = read_named_node(b, i);
    }
    if (status == ONR_OK) {
        status = find_roots(b);
    }
    return status == ONR_OK ? read_named_votes(b) : status;
}

onr_status forest_read_named(const host_call *job, void **prepared)
{
    return read_forest(job, read_named_lists, prepared);
}

/* ---- Nodes that are numbered. The leaves follow the branches. ---- */

static int compare_doubles(const void *first, const void *second)
{
    double a = *(const double *)first;
    double b = *(const double *)second;
    return (a > b) - (a < b);
}

/* The sets follow each other in the order of their nodes, with a NaN after each. */
static onr_status read_members(forest_builder *b, int64_t branch_count)
{
    const onr_tensor *list = &b->lists[FOREST_MEMBERS];
    double *members = arena_allocate(&b->linked.memory, (size_t)list->count, sizeof *members);
    if (!members) {
        return fail_memory();
    }
    load_doubles(list->type, list->data, 1, list->count, members);
    b->linked.members = members;
    uint32_t next = 0;
    for (int64_t i = 0; i < branch_count; i++) {
        if (b->linked.nodes[i].mode != MODE_MEMBER) {
            continue;
        }
        if (next >= list->count) {
            return fail(ONR_ERROR_FORMAT, "membership_values has no set for node %" PRId64, i);
        }
        forest_span set = {next, 0};
        while (next < list->count && !isnan(members[next++])) {
            set.count++;
        }
        qsort(members + set.first, set.count, sizeof *members, compare_doubles);
        b->linked.nodes[i].members = set;
    }
    return ONR_OK;
}

static onr_status read_numbered_branch(forest_builder *b, int64_t position, int64_t branch_count)
{
    int64_t mode = tensor_integer(&b->lists[FOREST_MODES], position);
    onr_status status = check_range("a node's mode", mode, MODE_LEAF);
    for (int side = 0; status == ONR_OK && side < 2; side++) {
        int64_t id = integers_in(b, side ? FOREST_TRUE_CHILDREN : FOREST_FALSE_CHILDREN)[position];
        bool is_leaf = integers_in(b, side ? FOREST_TRUE_IS_LEAF : FOREST_FALSE_IS_LEAF)[position];
        status = is_leaf ? check_range("the id of a leaf", id, b->linked.node_count - branch_count)
                         : check_range("the id of a node", id, branch_count);
        if (status == ONR_OK) {
            link_child(b, position, side, is_leaf ? branch_count + id : id);
        }
    }
    return status == ONR_OK ? read_branch(b, position, (forest_mode)mode) : status;
}

static onr_status read_numbered_lists(forest_builder *b)
{
    const int64_t branch_count = b->lists[FOREST_FEATURES].count;
    b->linked.node_count = branch_count + b->lists[FOREST_TARGETS].count;
    b->linked.tree_count = b->lists[FOREST_ROOTS].count;
    onr_status status = open_builder(b, b->linked.tree_count);
    for (int64_t i = 0; status == ONR_OK && i < branch_count; i++) {
        status = read_numbered_branch(b, i, branch_count);
    }
    for (int64_t i = 0; status == ONR_OK && branch_count + i < b->linked.node_count; i++) {
        b->linked.nodes[branch_count + i].votes = (forest_span){(uint32_t)i, 1};
        status = read_vote(b, i, i);
    }
    for (int64_t i = 0; status == ONR_OK && i < b->linked.tree_count; i++) {
        int64_t root = integers_in(b, FOREST_ROOTS)[i];
        b->linked.roots[i] = (uint32_t)root;
        status = check_range("the id of a root", root, branch_count);
    }
    return status == ONR_OK ? read_members(b, branch_count) : status;
}

onr_status forest_read_numbered(const host_call *job, void **prepared)
{
    return read_forest(job, read_numbered_lists, prepared);
}
