/* The kernel ABI: how the runtime calls a partition that a backend compiled to an object file.
   It includes no header, because parsing one costs more than compiling a kernel. */
#ifndef MODELC_KERNEL_H
#define MODELC_KERNEL_H

/* What a kernel returns. */
enum {
  MODELC_KERNEL_OK = 0,
  MODELC_KERNEL_BAD_INDEX = 1, /* an index in the data is out of range; outputs are unspecified */
  MODELC_KERNEL_FAILED = 2
};

typedef struct modelc_call modelc_call;

/* One piece of a parallel loop. No two tasks that run at once have the same thread, which is below
   call->threads. A task returns what a kernel does. */
typedef int modelc_task(const modelc_call *call, __INT64_TYPE__ index, int thread);

struct modelc_call {
  /* The partition's parameters, then its results. Each is dense and row-major, and is aligned for its
     element type. Weights are laid out by their recipes and aligned to 64 bytes. A result overlaps no
     other operand. The pointer to an empty tensor may be null. */
  void *const *operands;
  /* The value of each of the partition's sizes. */
  const __INT64_TYPE__ *sizes;
  /* Uninitialised memory of the sizes that the backend asked for, aligned to 64 bytes. Thread t owns the
     bytes from thread_scratch + t * thread_stride on; the stride is a multiple of 64. */
  char *scratch;
  char *thread_scratch;
  __INT64_TYPE__ thread_stride;
  int threads;
  /* Runs task for each index below count and waits for all. A thread mostly gets consecutive indices.
     Returns a status of one of the tasks that failed, or MODELC_KERNEL_OK. Tasks must not call it. */
  int (*parallel)(const modelc_call *call, modelc_task *task, __INT64_TYPE__ count);
};

typedef int modelc_kernel(const modelc_call *call);

#endif
