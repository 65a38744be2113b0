#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/load/loader.h"

enum {
    /* Leaves room in a message for the other obstacles and the file's name. */
    OPERATOR_LIST_BYTES = ERROR_MESSAGE_SIZE - 1536
};

typedef struct operator_count {
    onr_operator_use use;
    int64_t wrong_opset; /* If it was used at an opset that does not have it, that opset. */
} operator_count;

const char *canonical_domain(const char *domain)
{
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

int64_t latest_opset_of(const char *domain)
{
    if (!domain[0]) {
        return LATEST_OPSET;
    }
    return strcmp(domain, ML_DOMAIN) == 0 ? LATEST_ML_OPSET : 1;
}

onr_status load_opsets(loader *l, Onnx__OperatorSetIdProto *const *protos, size_t count,
                       table *opsets, const onr_opset **list)
{
    onr_opset *items = arena_allocate(&l->model->memory, count, sizeof *items);
    if (!items) {
        return fail_memory();
    }
    *list = items;
    /* Backward, since the last import of a domain is the one that holds. */
    for (size_t i = count; i-- > 0;) {
        const char *domain = keep_string(l, canonical_domain(protos[i]->domain));
        items[i] = (onr_opset){domain, protos[i]->version};
        if (!domain ||
            (!table_find_name(opsets, domain) && !table_insert_named(opsets, &items[i]))) {
            return fail_memory();
        }
    }
    const onr_opset *standard = table_find_name(opsets, "");
    if (standard && standard->version > LATEST_OPSET) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "opset %" PRId64 " is newer than the latest that is supported, %d",
                    standard->version, LATEST_OPSET);
    }
    return ONR_OK;
}

static int compare_uses(const void *first, const void *second)
{
    const onr_operator_use *a = first;
    const onr_operator_use *b = second;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->name, b->name);
}

static bool is_same_use(const void *item, const void *key)
{
    return compare_uses(item, key) == 0;
}

onr_status count_operator(loader *l, const char *domain, const onnx_node *n)
{
    onr_operator_use key = {.domain = domain, .name = n->origin.operator_name};
    uint64_t hash = hash_bytes(hash_bytes(0, domain, strlen(domain)), key.name, strlen(key.name));
    operator_count *entry = table_find(&l->operators, hash, is_same_use, &key);
    if (!entry) {
        key.domain = keep_string(l, domain);
        key.is_supported = true;
        entry = arena_copy(&l->scratch, &(operator_count){.use = key}, 1, sizeof *entry);
        if (!key.domain || !entry || !table_insert(&l->operators, hash, entry)) {
            return fail_memory();
        }
    }
    entry->use.count++;
    if (!n->row && !n->function) {
        entry->use.is_supported = false;
        entry->wrong_opset = operator_find(domain, key.name) ? n->opset : 0;
    }
    return ONR_OK;
}

static void name_unsupported(text *out, const operator_count *entries, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += !entries[i].use.is_supported;
    }
    const char *separator = total == 1 ? "unsupported operator: " : "unsupported operators: ";
    for (size_t i = 0; i < count && out->bytes.count < OPERATOR_LIST_BYTES; i++) {
        const onr_operator_use *use = &entries[i].use;
        if (use->is_supported) {
            continue;
        }
        text_print(out, "%s%.100s%s%.100s", separator, use->domain, use->domain[0] ? "." : "",
                   use->name);
        if (entries[i].wrong_opset) {
            text_print(out, " (which opset %" PRId64 " does not have)", entries[i].wrong_opset);
        }
        separator = ", ";
        total--;
    }
    if (total > 0) {
        text_print(out, " and %zu more", total);
    }
}

/* ONNX Runtime lays their weights out in blocks as wide as its processor's vectors, and the file
 * does not say how wide that was. */
static void explain_blocked_layout(text *out, const operator_count *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(entries[i].use.domain, "com.microsoft.nchwc") == 0 &&
            !entries[i].use.is_supported) {
            text_print(out, "; the nchwc operators suit only the processor that ONNX Runtime "
                            "optimized the model on, so save it at the level ORT_ENABLE_EXTENDED");
            return;
        }
    }
}

static onr_status state_obstacles(loader *l, const operator_count *entries, size_t count)
{
    text message = {0};
    name_unsupported(&message, entries, count);
    explain_blocked_layout(&message, entries, count);
    if (l->obstacle_count > 0) {
        text_print(&message, "%s%s", message.bytes.count ? "; " : "", text_string(&l->obstacles));
    }
    bool has_failed = message.has_failed || l->obstacles.has_failed;
    if (message.bytes.count > 0) {
        l->model->unsupported = keep_string(l, text_string(&message));
        has_failed |= !l->model->unsupported;
    }
    text_free(&message);
    return has_failed ? fail_memory() : ONR_OK;
}

onr_status list_operators(loader *l)
{
    operator_count *entries = arena_allocate(&l->scratch, l->operators.count, sizeof *entries);
    onr_operator_use *uses = arena_allocate(&l->model->memory, l->operators.count, sizeof *uses);
    if (!entries || !uses) {
        return fail_memory();
    }
    size_t count = 0;
    for (size_t i = 0; i < l->operators.capacity; i++) {
        const operator_count *entry = l->operators.slots[i].item;
        if (entry) {
            entries[count++] = *entry;
        }
    }
    qsort(entries, count, sizeof *entries, compare_uses);
    onnx_summary *summary = &l->model->summary;
    for (size_t i = 0; i < count; i++) {
        uses[i] = entries[i].use;
        summary->facts.node_count += uses[i].count;
    }
    summary->operators = uses;
    summary->operator_count = count;
    return state_obstacles(l, entries, count);
}
