/* Streams and copies. Work runs as late as CUDA allows, so a missing wait shows as wrong data. */
#include "tests/cuda/standins/standins.h"

struct CUstream_st {
    handle header;
    /* Ordered with the legacy stream. */
    bool blocking;
    CUgraph capturing;
};

typedef struct work {
    struct work *earlier;
    struct work *later;
    /* NULL is the legacy stream. */
    CUstream stream;
    int device;
    bool due;
    const char *origin;
    void (*run)(void *task);
    size_t size;
    max_align_t task[];
} work;

/* An executable graph is a copy of one. */
struct CUgraph_st {
    handle header;
    work *first;
    work *last;
};

static const char stream_kind[] = "stream";
static work *first;
static work *last;
static _Thread_local CUstream capturing_here;

static CUstream canonical(CUstream stream)
{
    return stream == CU_STREAM_LEGACY ? NULL : stream;
}

void check_stream(CUstream stream)
{
    current_device();
    REQUIRE(stream != CU_STREAM_PER_THREAD, "the per-thread stream is not modelled");
    if (canonical(stream)) {
        check_handle(stream, stream_kind);
    }
}

static work *append(work **head, work **tail, void (*run)(void *task), size_t size)
{
    work *item = zeroed(sizeof *item + size);
    *item = (work){.earlier = *tail,
                   .device = current_device(),
                   .origin = culprit(),
                   .run = run,
                   .size = size};
    *(*tail ? &(*tail)->later : head) = item;
    *tail = item;
    return item;
}

void require_no_capture(void)
{
    REQUIRE(!capturing_here, "this thread is capturing a stream");
}

void *enqueue(CUstream stream, void (*run)(void *task), size_t size)
{
    check_stream(stream);
    stream = canonical(stream);
    if (stream && stream->capturing) {
        return append(&stream->capturing->first, &stream->capturing->last, run, size)->task;
    }
    /* It would run now, and not when the graph does. */
    require_no_capture();
    work *item = append(&first, &last, run, size);
    item->stream = stream;
    return item->task;
}

static void run_due_work(void)
{
    if (!first) {
        return;
    }
    const char *caller = culprit();
    work *item = first;
    first = NULL;
    last = NULL;
    open_device_memory();
    while (item) {
        work *next = item->later;
        if (item->due) {
            blame(item->origin);
            if (!is_counting()) {
                item->run(item->task);
            }
            free(item);
        } else {
            item->earlier = last;
            item->later = NULL;
            *(last ? &last->later : &first) = item;
            last = item;
        }
        item = next;
    }
    blame(caller);
    close_device_memory();
}

/* Work in a blocking stream waits for earlier work in the legacy stream, and the reverse. */
void finish_stream(CUstream stream)
{
    check_stream(stream);
    require_no_capture();
    stream = canonical(stream);
    int device = current_device();
    bool legacy_due = !stream;
    bool blocking_due = !stream;
    for (work *item = last; item; item = item->earlier) {
        if (item->device != device) {
            continue;
        }
        if (item->stream) {
            item->due = item->stream == stream || (item->stream->blocking && blocking_due);
            legacy_due |= item->due && item->stream->blocking;
        } else {
            item->due = legacy_due;
            blocking_due |= item->due;
        }
    }
    run_due_work();
}

void finish_all_streams(void)
{
    require_no_capture();
    for (work *item = first; item; item = item->later) {
        item->due = true;
    }
    run_due_work();
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
    LOCKED;
    REQUIRE(Flags == CU_STREAM_DEFAULT || Flags == CU_STREAM_NON_BLOCKING, "unknown flags");
    *phStream = new_handle(stream_kind, sizeof **phStream);
    (*phStream)->blocking = Flags == CU_STREAM_DEFAULT;
    return CUDA_SUCCESS;
}

/* This doesn't wait: the stream's work stays queued. */
CUresult cuStreamDestroy(CUstream hStream)
{
    LOCKED;
    REQUIRE(canonical(hStream), "the legacy stream cannot be destroyed");
    check_stream(hStream);
    hStream->header.destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    LOCKED;
    finish_stream(hStream);
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

static const char graph_kind[] = "graph";
static const char executable_kind[] = "executable graph";

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    LOCKED;
    check_stream(hStream);
    require_no_capture();
    REQUIRE(canonical(hStream) && !hStream->blocking,
            "the capture would make any use of the legacy stream an error");
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "only a thread-local capture is modelled");
    REQUIRE(!hStream->capturing, "the stream is capturing already");
    hStream->capturing = new_handle(graph_kind, sizeof *hStream->capturing);
    capturing_here = hStream;
    return CUDA_SUCCESS;
}

static void free_graph(CUgraph graph, const char *kind)
{
    check_handle(graph, kind);
    while (graph->first) {
        work *item = graph->first;
        graph->first = item->later;
        free(item);
    }
    graph->header.destroyed = true;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    LOCKED;
    check_stream(hStream);
    REQUIRE(hStream && hStream == capturing_here, "this thread is not capturing the stream");
    *phGraph = hStream->capturing;
    hStream->capturing = NULL;
    capturing_here = NULL;
    if (setting("STANDIN_CAPTURES", 1) == 0) {
        free_graph(*phGraph, graph_kind);
        *phGraph = NULL;
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    log_event("capture");
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    LOCKED;
    check_handle(hGraph, graph_kind);
    REQUIRE(flags == 0, "flags are not modelled");
    CUgraph copy = new_handle(executable_kind, sizeof *copy);
    for (const work *item = hGraph->first; item; item = item->later) {
        memcpy(append(&copy->first, &copy->last, item->run, item->size)->task, item->task,
               item->size);
    }
    *phGraphExec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    LOCKED;
    check_handle(hGraphExec, executable_kind);
    for (const work *item = ((CUgraph)hGraphExec)->first; item; item = item->later) {
        memcpy(enqueue(hStream, item->run, item->size), item->task, item->size);
    }
    log_event("replay");
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    LOCKED;
    free_graph(hGraph, graph_kind);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    LOCKED;
    free_graph((CUgraph)hGraphExec, executable_kind);
    return CUDA_SUCCESS;
}

/* ---- Copies ---- */

typedef struct {
    void *target;
    const void *source;
    size_t size;
    unsigned char staged[];
} transfer;

static void run_copy(void *task)
{
    const transfer *copy = task;
    memcpy(copy->target, copy->source, copy->size);
}

static void run_fill(void *task)
{
    const transfer *fill = task;
    memset(fill->target, fill->staged[0], fill->size);
}

static CUresult upload(CUdeviceptr target, const void *source, size_t size, CUstream stream)
{
    check_stream(stream);
    if (size > 0) {
        require_device_range("the destination", target, size);
        require_host_pointer("the source", source);
        /* A graph would read the source when it runs. */
        require_no_capture();
        transfer *copy = enqueue(stream, run_copy, sizeof *copy + size);
        *copy = (transfer){as_pointer(target), copy->staged, size};
        memcpy(copy->staged, source, size);
        log_event("upload %zu", size);
    }
    return CUDA_SUCCESS;
}

/* All host memory is pageable here, and a copy into that returns only when it is complete. */
static CUresult download(void *target, CUdeviceptr source, size_t size, CUstream stream)
{
    check_stream(stream);
    if (size > 0) {
        require_host_pointer("the destination", target);
        require_device_range("the source", source, size);
        transfer *copy = enqueue(stream, run_copy, sizeof *copy);
        *copy = (transfer){target, as_pointer(source), size};
        finish_stream(stream);
        if (is_counting()) {
            /* A lone byte is how a training step says that it was valid. */
            memset(target, size == 1, size);
        }
        log_event("download %zu", size);
    }
    return CUDA_SUCCESS;
}

static CUresult set_bytes(CUdeviceptr target, unsigned char byte, size_t size, CUstream stream)
{
    check_stream(stream);
    if (size > 0) {
        require_device_range("the destination", target, size);
        transfer *fill = enqueue(stream, run_fill, sizeof *fill + 1);
        *fill = (transfer){as_pointer(target), NULL, size};
        fill->staged[0] = byte;
    }
    return CUDA_SUCCESS;
}

/* From pageable memory this returns once the bytes are staged, which may be before they arrive. A
 * non-blocking stream can therefore overtake it. */
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    LOCKED;
    finish_stream(NULL);
    return upload(dstDevice, srcHost, ByteCount, NULL);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    LOCKED;
    return upload(dstDevice, srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    LOCKED;
    return download(dstHost, srcDevice, ByteCount, NULL);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    LOCKED;
    return download(dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream)
{
    LOCKED;
    check_stream(hStream);
    if (ByteCount > 0) {
        require_device_range("the destination", dstDevice, ByteCount);
        require_device_range("the source", srcDevice, ByteCount);
        REQUIRE(dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice,
                "the source and the destination overlap");
        transfer *copy = enqueue(hStream, run_copy, sizeof *copy);
        *copy = (transfer){as_pointer(dstDevice), as_pointer(srcDevice), ByteCount};
    }
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N)
{
    LOCKED;
    return set_bytes(dstDevice, uc, N, NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    LOCKED;
    return set_bytes(dstDevice, uc, N, hStream);
}
