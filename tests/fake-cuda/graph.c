#include "graph.h"

#include "context.h"

#include <stdlib.h>

struct CUgraph_st {
    tracked handle;
    command *first, **last;
    size_t node_count;
};

struct CUgraphExec_st {
    tracked handle;
    CUgraph copy;
};

CUgraph graph_new(void)
{
    CUgraph graph = allocate(sizeof *graph);
    graph->last = &graph->first;
    return graph;
}

void graph_append(CUgraph graph, command work)
{
    work.next = NULL;
    *graph->last = allocate(sizeof work);
    **graph->last = work;
    graph->last = &(*graph->last)->next;
    graph->node_count++;
}

CUgraph graph_hand_out(CUgraph graph)
{
    handle_open(&graph->handle, GRAPH_HANDLE, NULL);
    return graph;
}

void graph_free(CUgraph graph)
{
    for (command *work = graph ? graph->first : NULL, *next; work; work = next) {
        next = work->next;
        free(work);
    }
    free(graph);
}

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
    ENTER(0);
    REQUIRE(handle_is(hGraph, GRAPH_HANDLE) && numNodes);
    if (nodes)
        return violation("a graph's nodes can only be counted");
    *numNodes = hGraph->node_count;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    ENTER(RELEASES);
    REQUIRE(handle_is(hGraph, GRAPH_HANDLE));
    handle_close(&hGraph->handle);
    graph_free(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
    ENTER(IN_CONTEXT);
    (void)flags;
    REQUIRE(phGraphExec && handle_is(hGraph, GRAPH_HANDLE));
    for (const command *work = hGraph->first; work; work = work->next)
        if ((work->kind != COPY && work->kind != FILL) || work->staged)
            return violation("only a graph of asynchronous copies and fills can be replayed");
    CUgraphExec replay = *phGraphExec = allocate(sizeof *replay);
    replay->copy = graph_new();
    for (const command *work = hGraph->first; work; work = work->next)
        graph_append(replay->copy, *work);
    handle_open(&replay->handle, GRAPH_EXEC_HANDLE, NULL);
    return CUDA_SUCCESS;
}

/* A graph keeps only addresses, so a real GPU would fault if they had no memory by now. */
static bool is_still_mapped(const command *work, place side, size_t pitch)
{
    const CUdeviceptr address = address_of(side.bytes);
    if (!side.is_device)
        return true;
    return resolve_device(address, (work->rows - 1) * pitch + work->width, current_context(), &side) == CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    REQUIRE(handle_is(hGraphExec, GRAPH_EXEC_HANDLE));
    TRY(stream_find(&hStream));
    for (const command *work = hGraphExec->copy->first; work; work = work->next)
        if (!is_still_mapped(work, work->dst, work->dst_pitch) || !is_still_mapped(work, work->src, work->src_pitch))
            return violation("a graph is replayed on memory that is gone");
    for (const command *work = hGraphExec->copy->first; work; work = work->next) {
        command launched = *work;
        launched.next = NULL;
        stream_enqueue(hStream, launched);
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    ENTER(RELEASES);
    REQUIRE(handle_is(hGraphExec, GRAPH_EXEC_HANDLE));
    handle_close(&hGraphExec->handle);
    graph_free(hGraphExec->copy);
    free(hGraphExec);
    return CUDA_SUCCESS;
}
