/* The C API of a compiled model.

   A program is what a library exports for one model: its code and its plan. Loading it with a set of weights
   gives a model, which any number of threads may share. A context holds the memory for one run at a time, so
   each concurrent caller needs its own.

   A function that can fail returns a status, and writes a message to its last argument unless that is NULL. */
#ifndef MODELC_H
#define MODELC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Symbols carry the version of this interface, so that no program can link to a library with another one. */
#define modelc_load modelc1_load
#define modelc_unload modelc1_unload
#define modelc_describe modelc1_describe
#define modelc_context_create modelc1_context_create
#define modelc_context_destroy modelc1_context_destroy
#define modelc_output_shapes modelc1_output_shapes
#define modelc_run modelc1_run
#define modelc_profile modelc1_profile

typedef struct modelc_program modelc_program;
typedef struct modelc_model modelc_model;
typedef struct modelc_context modelc_context;

typedef enum modelc_status {
  MODELC_OK = 0,
  MODELC_ERROR_ARGUMENT = 1,    /* a null pointer, an unknown entry, a buffer that is too small or misplaced */
  MODELC_ERROR_INPUT = 2,       /* an input has the wrong type or shape, or holds an index out of range */
  MODELC_ERROR_WEIGHTS = 3,     /* the weights are missing, damaged or of another layout */
  MODELC_ERROR_UNSUPPORTED = 4, /* this CPU or this runtime cannot run the program */
  MODELC_ERROR_MEMORY = 5,
  MODELC_ERROR_DEVICE = 6,
  MODELC_ERROR_KERNEL = 7
} modelc_status;

typedef struct modelc_error {
  char message[1024];
} modelc_error;

/* Element types. A bool is one byte, 0 or 1. */
typedef enum modelc_dtype {
  MODELC_BOOL = 1,
  MODELC_I8 = 2,
  MODELC_I16 = 3,
  MODELC_I32 = 4,
  MODELC_I64 = 5,
  MODELC_U8 = 6,
  MODELC_U16 = 7,
  MODELC_U32 = 8,
  MODELC_U64 = 9,
  MODELC_F16 = 10,
  MODELC_BF16 = 11,
  MODELC_F32 = 12,
  MODELC_F64 = 13
} modelc_dtype;

#define MODELC_MAX_RANK 32

/* The device number of ordinary memory. */
#define MODELC_HOST 0

/* A dense, row-major tensor. */
typedef struct modelc_tensor {
  void *data;     /* aligned for the element type; may be NULL if there are no elements */
  size_t bytes;   /* how much memory there is at data */
  int32_t device; /* where data lives: MODELC_HOST, or an index into modelc_model_info's devices */
  int32_t dtype;  /* a modelc_dtype */
  int32_t rank;
  int64_t shape[MODELC_MAX_RANK];
} modelc_tensor;

/* Calls body(arg, i) once for each i below count, in parallel as far as it likes, and returns when all have. */
typedef void modelc_parallel_for(void *user, void (*body)(void *arg, int i), void *arg, int count);

#define MODELC_MAX_THREADS 1024

/* Zero is the default of every option. */
typedef struct modelc_options {
  /* A weights folder, or one index file in it. The default is the model's own folder beside the library, or
     beside the executable that it was linked into. */
  const char *weights;
  /* How many threads a run uses, the caller's included. The default is as many as the process's CPU affinity
     and quota allow. Models with the same count share one pool, whose threads sleep when idle. */
  int32_t threads;
  /* Which device to use, where the machine has several of the kind that the model was built for. */
  int32_t device_ordinal;
  /* The caller's own pool, in place of that one. It gets user, and counts of at most threads. */
  modelc_parallel_for *parallel_for;
  void *user;
} modelc_options;

/* Checks that this CPU can run the program, and maps the weights. Options may be NULL. */
modelc_status modelc_load(const modelc_program *program, const modelc_options *options, modelc_model **model,
                          modelc_error *error);

/* Frees a model, or nothing if it is NULL. Destroy its contexts first. The last model of a pool joins its threads. */
void modelc_unload(modelc_model *model);

typedef struct modelc_tensor_info {
  const char *name;
  const char *type;     /* for people, such as "f32[batch,128]" */
  const int64_t *shape; /* -1 for a dimension that is known only at run time */
  int32_t rank;
  int32_t dtype;
  int32_t sized_by_data; /* an output whose shape depends on the values of inputs, not only on their shapes */
} modelc_tensor_info;

/* An entry is a function of the model. */
typedef struct modelc_entry_info {
  const char *name;
  const modelc_tensor_info *inputs, *outputs;
  int32_t input_count, output_count;
} modelc_entry_info;

typedef struct modelc_model_info {
  const modelc_entry_info *entries;
  const char *const *devices; /* "host", then the backends that have memory of their own */
  int32_t entry_count, device_count;
  int32_t launch_count; /* the places where the plan launches a partition, in all entries */
  int32_t threads;
} modelc_model_info;

/* The answer lasts as long as the model. */
const modelc_model_info *modelc_describe(const modelc_model *model);

/* Streams is NULL, or has an item for each of the model's devices: NULL, or a stream of the caller's (for CUDA,
   a CUstream) on which to queue that device's work. */
modelc_status modelc_context_create(modelc_model *model, void *const *streams, modelc_context **context,
                                    modelc_error *error);

/* Frees a context, or nothing if it is NULL. */
void modelc_context_destroy(modelc_context *context);

/* Sets dtype, rank, shape and bytes of each of an entry's outputs, from dtype, rank and shape of each input.
   An output that is sized by data gets 0 bytes, and -1 for the dimensions that depend on data. */
modelc_status modelc_output_shapes(modelc_context *context, int32_t entry, const modelc_tensor *inputs,
                                   modelc_tensor *outputs, modelc_error *error);

/* Runs an entry and waits for its outputs. Inputs and outputs are in the order of modelc_entry_info.

   For each output the caller sets data, bytes and device, and the run sets dtype, rank and shape. No output may
   overlap another or an input. For an output that is sized by data the caller sets only device: the run points
   data at memory of the context, which lasts until its next run and cannot be an input of that run.

   A run with sizes that the context has seen allocates nothing. After a failure the outputs are unspecified and
   the context can be used again. */
modelc_status modelc_run(modelc_context *context, int32_t entry, const modelc_tensor *inputs, modelc_tensor *outputs,
                         modelc_error *error);

typedef struct modelc_launch_time {
  int64_t calls, nanoseconds;
} modelc_launch_time;

/* Makes later runs add each launch to times, which has launch_count items, until it is called with NULL.
   Meanwhile a device is waited for after every launch. */
void modelc_profile(modelc_context *context, modelc_launch_time *times);

#ifdef __cplusplus
}
#endif

#endif
