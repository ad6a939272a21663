/* Streams, their capture, and graphs. */
#include "standin.h"

typedef struct work {
  struct work *next;
  void (*run)(const void *data);
  size_t bytes;
  _Alignas(16) char data[];
} work;

struct CUgraph_st {
  work *first;
};

struct CUgraphExec_st {
  work *first;
};

struct CUstream_st {
  CUstream next;
  work *pending;
  CUgraph capture;
  bool blocking; /* it is ordered with the default stream */
};

static struct CUstream_st standard;
static CUstream streams = &standard;
static _Thread_local int captures;

static CUstream find(CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY) return &standard;
  CUstream s = streams;
  while (s && s != stream) s = s->next;
  REQUIRE(s, "%p is no stream", (void *)stream);
  return s;
}

static void append(work **list, void (*run)(const void *), const void *data, size_t bytes) {
  while (*list) list = &(*list)->next;
  *list = malloc(sizeof(work) + bytes);
  **list = (work){NULL, run, bytes};
  memcpy((*list)->data, data, bytes);
}

static void free_list(work *w) {
  for (work *next; w; w = next) next = w->next, free(w);
}

static void run_pending(CUstream s) {
  if (!s->pending) return;
  open_memory();
  for (work *w = s->pending; w; w = w->next) w->run(w->data);
  close_memory();
  free_list(s->pending);
  s->pending = NULL;
}

void drain(CUstream stream) {
  REQUIRE(!is_captured(stream), "a stream was waited for while it was being captured");
  run_pending(find(stream));
}

void drain_all(void) {
  for (CUstream s = streams; s; s = s->next) run_pending(s);
}

bool is_captured(CUstream stream) { return find(stream)->capture; }

void outside_capture(const char *function) { REQUIRE(!captures, "%s was called during a capture", function); }

void enqueue(CUstream stream, void (*run)(const void *), const void *data, size_t bytes) {
  CUstream s = find(stream);
  for (CUstream other = streams; other; other = other->next) {
    if (!(s == &standard && other->blocking) && !(s->blocking && other == &standard)) continue;
    REQUIRE(!other->capture, "the default stream was used while a blocking stream was being captured");
    run_pending(other);
  }
  append(s->capture ? &s->capture->first : &s->pending, run, data, bytes);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  FALLIBLE;
  *stream = new_object("stream", sizeof **stream);
  **stream = (struct CUstream_st){.next = streams, .blocking = flags != CU_STREAM_NON_BLOCKING};
  streams = *stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  CALL;
  drain(stream);
  CUstream *link = &streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  free_object(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  CALL;
  drain(stream);
  MAY_FAIL(CUDA_ERROR_UNKNOWN);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  FALLIBLE;
  CUstream s = find(stream);
  REQUIRE(s != &standard && !s->capture, "the default stream, or one that is being captured, cannot be captured");
  s->capture = new_object("graph", sizeof *s->capture);
  captures++;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  CALL;
  free_list(graph->first);
  free_object(graph);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  CALL;
  CUstream s = find(stream);
  REQUIRE(s->capture && captures-- > 0, "a capture was ended that this thread had not begun");
  *graph = s->capture;
  s->capture = NULL;
  if (!fails(__func__)) return CUDA_SUCCESS;
  cuGraphDestroy(*graph);
  return *graph = NULL, CUDA_ERROR_UNKNOWN;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  FALLIBLE;
  *executable = new_object("executable graph", sizeof **executable);
  for (work *w = graph->first; w; w = w->next) append(&(*executable)->first, w->run, w->data, w->bytes);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  FALLIBLE;
  for (work *w = executable->first; w; w = w->next) enqueue(stream, w->run, w->data, w->bytes);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  CALL;
  free_list(executable->first);
  free_object(executable);
  return CUDA_SUCCESS;
}
