/* Every flag of every command, in the order of the help. */
#ifndef CLI_FLAGS_TABLE_H
#define CLI_FLAGS_TABLE_H

#include "cli/flags/values.h"

extern const flag flag_table[];
extern const size_t flag_count;

#endif
