/* Queues: a stream, copies through pinned memory, and recordings as CUDA graphs. */

/* A copy from or to ordinary memory makes CUDA wait for the stream, and one through pinned memory does not. This
   much holds the inputs and outputs of a small batch, where such waits count. Larger copies go straight to CUDA,
   which overlaps their pieces. */
#define STAGING_BYTES (2 << 20)
#define STAGED_OUTPUTS 64

/* The pinned memory of a queue, which the GPU can reach. */
typedef struct {
  volatile int bad_index; /* kernels set it */
  _Alignas(256) char staging[STAGING_BYTES];
} pinned;

typedef struct {
  const gpu *gpu;
  CUstream stream;
  bool owns_stream;
  /* Launches are captured on a stream of their own. The caller's might be one that cannot be captured, and
     capturing an ordinary one would make other threads' work on the default stream fail. */
  CUstream recorder;
  bool recording;

  pinned *pinned;
  CUdeviceptr bad_index;
  size_t staged; /* bytes of staging in use until the next synchronise */
  struct {
    void *to;
    const void *from;
    size_t bytes;
  } outputs[STAGED_OUTPUTS]; /* what that must then pass on */
  int output_count;
} queue;

/* The stream that launches go to. */
static CUstream target(const queue *q) { return q->recording ? q->recorder : q->stream; }

static int furnish(queue *q, char *message) {
  const gpu *g = q->gpu;
  CUstream stream;
  void *memory;
  if (!q->stream) {
    /* It waits for the default stream, where a caller who names no stream will have made its inputs. */
    TRY(CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT));
    q->stream = stream;
    q->owns_stream = true;
  }
  TRY(CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  q->recorder = stream;
  TRY(CUDA(cuMemHostAlloc, &memory, sizeof(pinned), CU_MEMHOSTALLOC_DEVICEMAP));
  q->pinned = memory;
  q->pinned->bad_index = 0;
  return CUDA(cuMemHostGetDevicePointer_v2, &q->bad_index, memory, 0);
}

static void unfurnish(queue *q) {
  const gpu *g = q->gpu;
  if (q->pinned) g->cuMemFreeHost(q->pinned);
  if (q->recorder) g->cuStreamDestroy_v2(q->recorder);
  if (q->owns_stream) g->cuStreamDestroy_v2(q->stream);
}

static void destroy_queue(void *handle) {
  queue *q = handle;
  CLEAN_UP(q->gpu, unfurnish(q));
  free(q);
}

static int create_queue(void *device, void *stream, void **handle, char *message) {
  queue *q = calloc(1, sizeof *q);
  if (!q) return fail(message, "out of memory");
  q->gpu = device;
  q->stream = stream;
  int status = enter(q->gpu, message);
  if (!status) status = leave(q->gpu, furnish(q, message), message);
  if (status) destroy_queue(q);
  else *handle = q;
  return status;
}

/* Returns that many bytes of pinned memory, or NULL. */
static char *stage(queue *q, size_t bytes) {
  if (bytes > STAGING_BYTES - q->staged) return NULL;
  char *place = q->pinned->staging + q->staged;
  q->staged += (bytes + 255) / 256 * 256;
  return place;
}

static int queue_copy(queue *q, void *to, const void *from, size_t bytes, modelc_direction direction, char *message) {
  const gpu *g = q->gpu;
  if (direction == MODELC_ON_DEVICE) return CUDA(cuMemcpyDtoDAsync_v2, (uintptr_t)to, (uintptr_t)from, bytes, q->stream);
  if (direction == MODELC_TO_DEVICE) {
    char *staged = stage(q, bytes);
    return CUDA(cuMemcpyHtoDAsync_v2, (uintptr_t)to, staged ? memcpy(staged, from, bytes) : from, bytes, q->stream);
  }
  char *staged = q->output_count < STAGED_OUTPUTS ? stage(q, bytes) : NULL;
  TRY(CUDA(cuMemcpyDtoHAsync_v2, staged ? staged : to, (uintptr_t)from, bytes, q->stream));
  if (staged) {
    q->outputs[q->output_count].to = to;
    q->outputs[q->output_count].from = staged;
    q->outputs[q->output_count++].bytes = bytes;
  }
  return MODELC_DRIVER_OK;
}

static int copy(void *handle, void *to, const void *from, size_t bytes, modelc_direction direction, char *message) {
  queue *q = handle;
  TRY(enter(q->gpu, message));
  return leave(q->gpu, queue_copy(q, to, from, bytes, direction, message), message);
}

static int synchronise(void *handle, char *message) {
  queue *q = handle;
  const gpu *g = q->gpu;
  int status = enter(g, message);
  if (status) g->cuStreamSynchronize(q->stream); /* a stream knows its context, and the memory must be at rest */
  else status = leave(g, CUDA(cuStreamSynchronize, q->stream), message);
  for (int i = 0; i < q->output_count && !status; i++) memcpy(q->outputs[i].to, q->outputs[i].from, q->outputs[i].bytes);
  if (!status && q->pinned->bad_index) status = MODELC_DRIVER_BAD_INDEX;
  q->pinned->bad_index = 0;
  q->output_count = 0;
  q->staged = 0;
  return status;
}

static void discard(void *handle, void *recording) {
  const gpu *g = ((queue *)handle)->gpu;
  CLEAN_UP(g, g->cuGraphExecDestroy(recording));
}

/* Ends a capture, if there is one, and throws it away. */
static void abandon_capture(queue *q) {
  CUgraph graph = NULL;
  if (q->recording && !q->gpu->cuStreamEndCapture(q->recorder, &graph)) q->gpu->cuGraphDestroy(graph);
  q->recording = false;
}

static int begin_recording(void *handle, char *message) {
  queue *q = handle;
  const gpu *g = q->gpu;
  TRY(enter(g, message));
  /* The relaxed mode forbids no call to other threads. */
  int status = CUDA(cuStreamBeginCapture_v2, q->recorder, CU_STREAM_CAPTURE_MODE_RELAXED);
  q->recording = !status;
  if ((status = leave(g, status, message))) CLEAN_UP(g, abandon_capture(q));
  return status;
}

/* Sets recording only if there is one to discard. */
static int instantiate(queue *q, void **recording, char *message) {
  const gpu *g = q->gpu;
  CUgraph graph;
  CUgraphExec executable;
  q->recording = false;
  TRY(CUDA(cuStreamEndCapture, q->recorder, &graph));
  int status = CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
  if (!status) *recording = executable;
  g->cuGraphDestroy(graph);
  return status;
}

static int end_recording(void *handle, void **recording, char *message) {
  queue *q = handle;
  *recording = NULL;
  int status = enter(q->gpu, message);
  if (status) CLEAN_UP(q->gpu, abandon_capture(q));
  else status = leave(q->gpu, instantiate(q, recording, message), message);
  if (status && *recording) discard(q, *recording);
  return status;
}

static int replay(void *handle, void *recording, char *message) {
  const queue *q = handle;
  const gpu *g = q->gpu;
  TRY(enter(g, message));
  return leave(g, CUDA(cuGraphLaunch, recording, q->stream), message);
}
