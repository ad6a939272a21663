/* Opening libcuda and a GPU, checking what its functions return, and device memory. */

#define DEFINE_CONSTANT(name, value) name = value,
enum { CUDA_CONSTANTS(DEFINE_CONSTANT) };

#define DEFINE_POINTER(result, name, ...) result (*name)(__VA_ARGS__);

typedef struct {
  void *library;
  CUDA_FUNCTIONS(DEFINE_POINTER)
  int version; /* of CUDA that the system's driver supports, such as 12080 */
  int id, arch; /* arch is 90 for compute capability 9.0 */
  CUcontext context;
} gpu;

#define TRY(call)                  \
  do {                             \
    int failure_ = (call);         \
    if (failure_) return failure_; \
  } while (0)

__attribute__((format(printf, 2, 3))) static int fail(char *message, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(message, MODELC_DRIVER_MESSAGE, format, args);
  va_end(args);
  return MODELC_DRIVER_FAILED;
}

static int cuda_status(const gpu *g, const char *doing, unsigned status, char *message) {
  if (!status) return MODELC_DRIVER_OK;
  const char *name, *meaning;
  if (g->cuGetErrorName(status, &name) || g->cuGetErrorString(status, &meaning)) return fail(message, "%s: CUDA error %u", doing, status);
  return fail(message, "%s: %s (%s)", doing, name, meaning);
}

/* Calls a function of libcuda, and is a driver's status. It needs g and message in scope. */
#define CUDA(function, ...) cuda_status(g, #function, g->function(__VA_ARGS__), message)

/* Runs a statement that frees something. It has nobody to report to, and goes ahead whatever fails. */
#define CLEAN_UP(g, statement)                               \
  do {                                                       \
    CUcontext context_;                                      \
    bool entered_ = !(g)->cuCtxPushCurrent_v2((g)->context); \
    statement;                                               \
    if (entered_) (g)->cuCtxPopCurrent_v2(&context_);        \
  } while (0)

static int open_library(gpu *g, char *message) {
#define DEFINE_SYMBOL(result, name, ...) {#name, offsetof(gpu, name)},
  static const struct {
    const char *name;
    size_t offset;
  } symbols[] = {CUDA_FUNCTIONS(DEFINE_SYMBOL)};
  /* The library starts threads and registers exit handlers, so it stays mapped once it is opened. */
  if (!(g->library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE))) {
    return fail(message, "the model needs an NVIDIA GPU, and NVIDIA's driver is not installed (%s)", dlerror());
  }
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = dlsym(g->library, symbols[i].name);
    if (!address) return fail(message, "NVIDIA's driver has no %s: the model needs one for CUDA 12 or later", symbols[i].name);
    memcpy((char *)g + symbols[i].offset, &address, sizeof address);
  }
  return MODELC_DRIVER_OK;
}

static int find_gpu(gpu *g, int ordinal, char *message) {
  TRY(open_library(g, message));
  TRY(cuda_status(g, "the model needs an NVIDIA GPU, and none can be used: cuInit", g->cuInit(0), message));
  int count, major, minor;
  TRY(CUDA(cuDriverGetVersion, &g->version));
  TRY(CUDA(cuDeviceGetCount, &count));
  if (ordinal < 0 || ordinal >= count) return fail(message, "there is no GPU number %d: this process can use %d", ordinal, count);
  TRY(CUDA(cuDeviceGet, &g->id, ordinal));
  TRY(CUDA(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, g->id));
  TRY(CUDA(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, g->id));
  g->arch = 10 * major + minor;
  /* The CUDA runtime uses the primary context too, so pointers and streams of PyTorch and the like are valid in it. */
  CUcontext context;
  TRY(CUDA(cuDevicePrimaryCtxRetain, &context, g->id));
  g->context = context;
  return MODELC_DRIVER_OK;
}

static void close_gpu(void *device) {
  gpu *g = device;
  if (g->context) g->cuDevicePrimaryCtxRelease_v2(g->id);
  if (g->library) dlclose(g->library);
  free(g);
}

static int open_gpu(int ordinal, void **device, char *message) {
  gpu *g = calloc(1, sizeof *g);
  if (!g) return fail(message, "out of memory");
  int status = find_gpu(g, ordinal, message);
  if (status) close_gpu(g);
  else *device = g;
  return status;
}

/* Any thread may call the driver, and finds its own context current again afterwards. So each entry point does its
   work between enter and leave. */
static int enter(const gpu *g, char *message) { return CUDA(cuCtxPushCurrent_v2, g->context); }

/* Returns the status of the work, or if that is good its own. */
static int leave(const gpu *g, int status, char *message) {
  CUcontext context;
  unsigned popped = g->cuCtxPopCurrent_v2(&context);
  return status ? status : cuda_status(g, "cuCtxPopCurrent_v2", popped, message);
}

static void release(void *device, void *address) {
  const gpu *g = device;
  CLEAN_UP(g, g->cuMemFree_v2((uintptr_t)address));
}

/* Sets address only if it succeeds. */
static int take_memory(const gpu *g, size_t bytes, void **address, char *message) {
  CUdeviceptr taken;
  char doing[64];
  snprintf(doing, sizeof doing, "cuMemAlloc_v2 of %zu bytes", bytes);
  TRY(cuda_status(g, doing, g->cuMemAlloc_v2(&taken, bytes), message));
  *address = (void *)(uintptr_t)taken;
  return MODELC_DRIVER_OK;
}

static int allocate(void *device, size_t bytes, void **address, char *message) {
  *address = NULL;
  TRY(enter(device, message));
  int status = leave(device, take_memory(device, bytes, address, message), message);
  if (status && *address) release(device, *address);
  return status;
}
