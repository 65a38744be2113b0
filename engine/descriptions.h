/* Reports on a session's latest run, for contexts, lazy graphs and trainers alike. */
#ifndef ENGINE_DESCRIPTIONS_H
#define ENGINE_DESCRIPTIONS_H

#include "runtime/execute/session.h"

/* As onr_context_describe() and onr_context_plan_step(). The first fails if given a NULL. */
onr_status session_describe(const session *s, onr_description what, char **string);
const onr_plan_step *session_step(const session *s, size_t index, onr_plan_step *described);

#endif
