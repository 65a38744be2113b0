/* A matmul whose weight is stored in blocks of a few bits. */
#ifndef GRAPH_BLOCK_MATMUL_H
#define GRAPH_BLOCK_MATMUL_H

#include "graph/graph.h"

#endif
