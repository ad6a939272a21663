/* What the files of the stand-in for libcuda share. They define the functions of NVIDIA's own header.

   Where the real library would return an error or do something undefined because of how it was called, this one
   ends the process with the reason. The environment sets the rest:

     STANDIN_GPUS   how many GPUs there are (1)
     STANDIN_ARCH   their compute capability (90)
     STANDIN_FAIL   the number, from 1, of a call that is to fail
     STANDIN_LOG    a file to which each call that can fail adds its name, followed by " failed" if it did */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda.h>

#include "machine.h"

__attribute__((noreturn, format(printf, 1, 2))) void misuse(const char *format, ...);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : misuse(__VA_ARGS__))

int setting(const char *name, int otherwise);

/* One call runs at a time. CALL starts a function that needs the context, and FALLIBLE one that may be made to fail. */
int take_lock(void);
void drop_lock(int *unused);
void need_context(const char *function);
bool fails(const char *function);
#define LOCK __attribute__((cleanup(drop_lock))) int lock_ = take_lock()
#define CALL LOCK; need_context(__func__)
#define MAY_FAIL(status) if (fails(__func__)) return status
#define FALLIBLE CALL; MAY_FAIL(CUDA_ERROR_UNKNOWN)

/* Every object that a caller must free comes from here, so that leaks show when the context is released. */
void *new_object(const char *kind, size_t bytes);
void free_object(void *object);

/* Device memory can be touched only while it is open. Closing it checks that nothing was overrun. */
void open_memory(void);
void close_memory(void);
bool on_device(const void *address, size_t bytes);
bool is_pinned(const void *address, size_t bytes);

/* Work is put off until something waits for it, so a missing wait gives a wrong answer. The data is copied. */
void enqueue(CUstream stream, void (*run)(const void *data), const void *data, size_t bytes);
void drain(CUstream stream);
void drain_all(void);
bool is_captured(CUstream stream);
void outside_capture(const char *function);

typedef struct {
  const char *name;
  const standin_kernel *kernel;
  standin_index blocks, threads;
  unsigned shared;
  bool overlaps;
  long long parameters[STANDIN_MAX_PARAMETERS];
} grid;

extern standin_machine machine;
void run_grid(const void *data);
