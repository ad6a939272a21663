/* Runs one kernel. Standard input holds counts and then the data, and the results go to standard output.
   Every buffer ends at a page that cannot be touched, and what a kernel must write starts out as NaN. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernel.h"

extern modelc_kernel kernel;

enum { THREADS = 3, PAGE = 1 << 16 };

static __INT64_TYPE__ number(void) {
  __INT64_TYPE__ n;
  if (fread(&n, sizeof n, 1, stdin) != 1) abort();
  return n;
}

static char *guarded(size_t size) {
  size_t rounded = (size + PAGE - 1) / PAGE * PAGE;
  char *start = (char *)mmap(0, rounded + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
  if (mprotect(start, rounded, PROT_READ | PROT_WRITE)) abort();
  return (char *)memset(start, 0xff, rounded) + rounded - size;
}

/* Goes backwards and changes thread at each task, to show up tasks that depend on each other. */
static int parallel(const modelc_call *call, modelc_task *task, __INT64_TYPE__ count) {
  int status = 0;
  while (count-- > 0 && !status) status = task(call, count, (int)(count % THREADS));
  return status;
}

int main(void) {
  size_t sizes = number(), params = number(), operands = number();
  __INT64_TYPE__ size[sizes + 1], bytes[operands], scratch = number(), stride = number();
  void *operand[operands];
  for (size_t i = 0; i < sizes; i++) size[i] = number();
  for (size_t i = 0; i < operands; i++) operand[i] = guarded(bytes[i] = number());
  for (size_t i = 0; i < params; i++)
    if (fread(operand[i], 1, bytes[i], stdin) != (size_t)bytes[i]) abort();
  modelc_call call = {operand, size, guarded(scratch), guarded(THREADS * stride), stride, THREADS, parallel};
  int status = kernel(&call);
  for (size_t i = params; i < operands; i++) fwrite(operand[i], 1, bytes[i], stdout);
  return status;
}
