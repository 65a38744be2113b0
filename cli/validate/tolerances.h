/* The tolerances of a case: from the flags, then config.txt, then data.json. */
#ifndef CLI_VALIDATE_TOLERANCES_H
#define CLI_VALIDATE_TOLERANCES_H

#include "cli/settings.h"

bool choose_tolerance(const char *folder, const validation_settings *flags, onr_tolerance *allowed);

/* Fails if a report would replace one of the folder's files of tolerances. */
bool guard_tolerances(const char *folder);

#endif
