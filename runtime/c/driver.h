/* The driver ABI: how the runtime uses a device that has memory of its own.

   A backend's driver is one C file that includes this header and defines

       const modelc_driver MODELC_DRIVER = {MODELC_DRIVER_VERSION, ...};

   The host compiles it with that macro set to a unique name. Everything else in the file must be static.

   Each model opens a device, and each context a queue on it. A queue is used by one thread at a time, though not
   always by the same one. Calls on a device, and on different queues, may come at once. A function that returns
   int returns a MODELC_DRIVER_ status, and with MODELC_DRIVER_FAILED writes the reason to message. */
#ifndef MODELC_DRIVER_H
#define MODELC_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#define MODELC_DRIVER_VERSION 1

/* The bytes at message, the final NUL included. */
#define MODELC_DRIVER_MESSAGE 512

/* The address of every operand of a launch is a multiple of this, which is the widest load of a GPU. */
#define MODELC_DRIVER_ALIGNMENT 16

enum {
  MODELC_DRIVER_OK = 0,
  MODELC_DRIVER_BAD_INDEX = 1, /* a kernel met an index out of range */
  MODELC_DRIVER_FAILED = 2
};

typedef enum modelc_direction { MODELC_TO_DEVICE, MODELC_TO_HOST, MODELC_ON_DEVICE } modelc_direction;

/* The arguments of a kernel, which mean what they do in kernel.h. The two arrays are in host memory and last only
   for the call to launch. Operands and scratch are device addresses. */
typedef struct modelc_launch {
  void *const *operands;
  const int64_t *sizes;
  void *scratch;
  int64_t operand_count, size_count, scratch_bytes;
} modelc_launch;

typedef struct modelc_driver {
  int64_t version;

  int (*open)(int ordinal, void **device, char *message);
  void (*close)(void *device);

  /* Code is what the backend compiled. It is aligned to 64 bytes and outlasts the kernel. */
  int (*load)(void *device, const void *code, size_t bytes, void **kernel, char *message);
  void (*unload)(void *device, void *kernel);

  /* Bytes is never 0. The runtime adds offsets to an address, in multiples of 256, and never reads through it.
     It releases no memory that queued work uses. */
  int (*allocate)(void *device, size_t bytes, void **address, char *message);
  void (*release)(void *device, void *address);

  /* A queue does its work in order. Stream is NULL, or one that the user owns and the queue must use. */
  int (*create_queue)(void *device, void *stream, void **queue, char *message);
  void (*destroy_queue)(void *queue);

  /* These two may return before the work is done. The runtime leaves host memory that a copy uses alone until
     it has synchronised, and never copies 0 bytes. */
  int (*copy)(void *queue, void *to, const void *from, size_t bytes, modelc_direction direction, char *message);
  int (*launch)(void *queue, void *kernel, const modelc_launch *launch, char *message);

  /* Waits for the queue. It reports, once, a bad index that any kernel has met since the last call. */
  int (*synchronise)(void *queue, char *message);

  /* Optional: all four or none. Between begin_recording and end_recording the queue gets only launches, each of
     which it has run before with the same arguments, and notes them instead of running them. end_recording is
     called even if one failed. replay queues them all. No recording is discarded while it is queued. */
  int (*begin_recording)(void *queue, char *message);
  int (*end_recording)(void *queue, void **recording, char *message);
  int (*replay)(void *queue, void *recording, char *message);
  void (*discard)(void *queue, void *recording);
} modelc_driver;

#endif
