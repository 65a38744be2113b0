#include "engine/descriptions.h"

#include "runtime/describe.h"

onr_status session_describe(const session *s, onr_description what, char **string)
{
    if (string) {
        *string = NULL;
    }
    if (!s || !string) {
        return fail(ONR_ERROR_ARGUMENT, "cannot describe: an argument is NULL");
    }
    if ((unsigned)what > ONR_DESCRIBE_DOT) {
        return fail(ONR_ERROR_ARGUMENT, "unknown kind of description %d", (int)what);
    }
    if (s->path.count == 0) {
        return fail(ONR_ERROR_ARGUMENT, "there is nothing to describe before a run or preparation");
    }
    text out = {0};
    describe_path(&out, s->path.items, s->path.count, what);
    return text_finish(&out, string);
}

const onr_plan_step *session_step(const session *s, size_t index, onr_plan_step *described)
{
    for (size_t i = 0; i < s->path.count; i++) {
        const binding *b = s->path.items[i];
        if (index < b->plan->steps.count) {
            *described = describe_step(b, index);
            return described;
        }
        index -= b->plan->steps.count;
    }
    return NULL;
}
