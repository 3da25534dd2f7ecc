/* Captured graphs. A graph is the commands of one stream, and only one of copies and fills can be replayed. */
#ifndef TESTS_FAKE_CUDA_GRAPH_H
#define TESTS_FAKE_CUDA_GRAPH_H

#include "stream.h"

#pragma GCC visibility push(hidden)

CUgraph graph_new(void);
void graph_append(CUgraph graph, command work);

/* Makes it a handle, which the program must destroy. */
CUgraph graph_hand_out(CUgraph graph);

/* For one that was not handed out. Accepts NULL. */
void graph_free(CUgraph graph);

#pragma GCC visibility pop
#endif
