/* What the runtime's files share. */
#include "format.h"
#include "modelc.h"

/* Weak, so that a program may link whole copies of several models' static libraries. */
#define API __attribute__((weak, visibility("default")))

#define TRY(call)                                \
  do {                                           \
    modelc_status status_ = (call);              \
    if (status_ != MODELC_OK) return status_;    \
  } while (0)

/* Two cache lines, since x86 fetches lines in pairs and Apple's are this long. */
#define APART 128

typedef struct pool pool;
typedef struct recordings recordings;

typedef struct {
  const modelc_driver *driver; /* NULL for the host, and until it is open */
  void *handle;
  void *weights;
} device;

typedef struct {
  void *address;
  size_t bytes;
} mapping;

struct modelc_model {
  const modelc_program *program;
  const plan_header *plan;
  const int64_t *words;
  const plan_size *sizes;
  const plan_slot *slots;
  const plan_buffer *buffers;
  const plan_launch *launches;
  const plan_step *steps;
  const plan_tensor *tensors;
  const plan_entry *entries;

  modelc_model_info info;
  modelc_tensor_info *tensor_infos;
  modelc_options options;
  pool *pool; /* NULL with one thread, or with the caller's pool */
  device *devices;
  void **kernels; /* what drivers loaded */
  mapping *shards;
  int64_t shard_count;
  void **weights; /* the address of each, on its device */
};

/* The records of one of the plan's tables. */
#define TABLE(model, type, name) ((const type *)(const void *)((const char *)(model)->plan + (model)->plan->name.offset))

/* Memory that grows when it must, and never shrinks. */
typedef struct {
  char *address;
  int64_t capacity, device;
} region;

/* The units of a parallel loop that one thread starts with and none has taken: from the low half up to the high. */
typedef struct { _Alignas(APART) _Atomic uint64_t units; } share;

/* One parallel loop. Its indices are grouped in units of grain. */
typedef struct {
  _Alignas(APART) const modelc_call *call;
  modelc_task *task;
  int64_t count, grain;
  int threads;
  atomic_int status;
  share *shares;
} job;

/* What a context has for each device. */
typedef struct {
  void *queue;
  bool open, busy; /* busy: it has work that nobody has waited for */
  region arena;
  int64_t used; /* of the arena, by this run */
} lane;

struct modelc_context {
  modelc_call call; /* first, so that a kernel's call leads to its context */
  modelc_model *model;
  modelc_error *error; /* of the call in progress */
  const plan_entry *entry;
  const modelc_tensor *inputs;
  modelc_launch_time *times;
  int64_t *values;
  void **operands; /* of the launch in progress */
  int64_t *launch_sizes;

  lane *lanes;
  char **addresses; /* of each slot */
  int64_t *extents; /* of each slot in an arena */
  region *regions;  /* of each slot, then of each tensor: for an output sized by data that must change device */
  region thread_scratch, bounce;
  int64_t thread_stride;
  uint64_t last_addresses; /* a digest of those of the last run's tensors on devices; 0 if it had none */
  bool moved;              /* this run's are others */
  recordings **recordings; /* for the run of launches that starts with each launch */
  job job;
};

static const char *text(const modelc_model *m, text_ref ref) { return TABLE(m, char, text) + ref; }

static int64_t round_up(int64_t n, int64_t multiple) { return (n + multiple - 1) / multiple * multiple; }

/* Returns a zeroed array, which is not NULL for want of items. */
static void *array(int64_t count, size_t item) { return calloc(count ? (size_t)count : 1, item); }

/* Adds to a message. */
__attribute__((format(printf, 2, 3))) static void say(modelc_error *error, const char *format, ...) {
  if (!error) return;
  size_t length = strlen(error->message);
  va_list args;
  va_start(args, format);
  vsnprintf(error->message + length, sizeof error->message - length, format, args);
  va_end(args);
}

static modelc_error *cleared(modelc_error *error) {
  if (error) error->message[0] = 0;
  return error;
}

/* Starts a message, and is the status. */
#define FAIL(error, status, ...) (say(cleared(error), __VA_ARGS__), (modelc_status)(status))

static modelc_status no_memory(modelc_error *error) { return FAIL(error, MODELC_ERROR_MEMORY, "out of memory"); }
