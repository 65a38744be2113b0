#include "graph/block_matmul.h"

#include "graph/rules.h"

const rules block_matmul_rules = {.name = "block_matmul", .has_no_derivative = true};
