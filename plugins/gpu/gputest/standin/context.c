/* The device, its context, and the bookkeeping of calls and objects. */
#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

#include "standin.h"

void misuse(const char *format, ...) {
  va_list args;
  va_start(args, format);
  fputs("CUDA stand-in: ", stderr);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  _exit(70);
}

int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
int take_lock(void) { return pthread_mutex_lock(&lock); }
void drop_lock(int *unused) { pthread_mutex_unlock(&lock); }

static int calls, retained;
static bool initialised, push_failed;
static _Thread_local int pushed;
static struct CUctx_st {
  int unused;
} primary;

bool fails(const char *function) {
  bool failed = ++calls == setting("STANDIN_FAIL", 0);
  if (getenv("STANDIN_LOG")) {
    FILE *log = fopen(getenv("STANDIN_LOG"), "ae");
    fprintf(log, "%s%s\n", function, failed ? " failed" : "");
    fclose(log);
  }
  return failed;
}

/* A caller whose push failed is still let free what it holds. */
void need_context(const char *function) { REQUIRE(retained && (pushed || push_failed), "%s was called with no current context", function); }

typedef struct object {
  struct object *next;
  const char *kind;
} object;
static object *objects;

void *new_object(const char *kind, size_t bytes) {
  object *o = calloc(1, sizeof *o + bytes);
  *o = (object){objects, kind};
  objects = o;
  return o + 1;
}

void free_object(void *data) {
  object **link = &objects;
  while (*link && *link + 1 != data) link = &(*link)->next;
  REQUIRE(*link, "%p was freed, and is no live object", data);
  *link = (*link)->next;
  free((object *)data - 1);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) case code: *name = #code; return CUDA_SUCCESS;
  switch (error) {
    NAME(CUDA_ERROR_UNKNOWN) NAME(CUDA_ERROR_NO_DEVICE) NAME(CUDA_ERROR_OUT_OF_MEMORY) NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU) NAME(CUDA_ERROR_NOT_FOUND)
  default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "from the stand-in", CUDA_SUCCESS; }

#define DEVICE_CALL LOCK; REQUIRE(initialised, "%s was called before cuInit", __func__); MAY_FAIL(CUDA_ERROR_UNKNOWN)

CUresult cuInit(unsigned flags) {
  LOCK;
  MAY_FAIL(CUDA_ERROR_UNKNOWN);
  initialised = setting("STANDIN_GPUS", 1) > 0;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) { DEVICE_CALL; return *version = 12080, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { DEVICE_CALL; return *count = setting("STANDIN_GPUS", 1), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { DEVICE_CALL; return *device = ordinal, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  DEVICE_CALL;
  int arch = setting("STANDIN_ARCH", 90);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return *value = arch / 10, CUDA_SUCCESS;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return *value = arch % 10, CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  DEVICE_CALL;
  retained++;
  return *context = &primary, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  LOCK;
  REQUIRE(retained-- > 0, "the context was released too often");
  REQUIRE(retained || !objects, "the context was released with a leaked %s", objects->kind);
  REQUIRE(retained || !pushed, "the context was pushed more often than popped");
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  LOCK;
  REQUIRE(context == &primary && retained, "an unknown context was pushed");
  if (fails(__func__)) return push_failed = true, CUDA_ERROR_UNKNOWN;
  pushed++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  LOCK;
  REQUIRE(pushed-- > 0, "no context was there to pop");
  MAY_FAIL(CUDA_ERROR_UNKNOWN);
  return *context = &primary, CUDA_SUCCESS;
}

__attribute__((destructor)) static void check_released(void) {
  REQUIRE(!retained || !setting("STANDIN_FAIL", 0), "the context was not released after a failure");
}
