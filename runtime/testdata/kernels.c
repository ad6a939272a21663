/* Kernels over vectors of int64, named for the last op of their partitions in partitions.ir. */
#include <stdint.h>

#include "kernel.h"

#ifndef KERNEL
#define KERNEL(name) int k_##name(const modelc_call *c)
#endif
#define TASK(name) static int name(const modelc_call *c, int64_t i, int thread)
#define AT(operand, i) ((uint64_t *)c->operands[operand])[i]

TASK(add) { return (void)thread, AT(2, i) = AT(0, i) + AT(1, i), MODELC_KERNEL_OK; }
KERNEL(add) { return c->parallel(c, add, c->sizes[0]); }

/* Its recipe negates the weight. */
KERNEL(mul) {
  if ((uintptr_t)c->operands[1] % 64) return MODELC_KERNEL_FAILED;
  for (int64_t i = 0; i < c->sizes[0]; i++) AT(2, i) = AT(0, i) * -AT(1, 0);
  return MODELC_KERNEL_OK;
}

/* The sum goes through both kinds of scratch, and is wrong unless each index runs once. */
#define PARTIAL(thread) (*(uint64_t *)(c->thread_scratch + (thread) * c->thread_stride))
TASK(sum) { return PARTIAL(thread) += ((uint64_t *)c->scratch)[i], MODELC_KERNEL_OK; }
KERNEL(reduce) {
  if (((uintptr_t)c->scratch | (uintptr_t)c->thread_scratch | (uintptr_t)c->thread_stride) % 64) return MODELC_KERNEL_FAILED;
  for (int64_t i = 0; i < c->sizes[0]; i++) ((uint64_t *)c->scratch)[i] = AT(0, i);
  for (int t = 0; t < c->threads; t++) PARTIAL(t) = 0;
  int status = c->parallel(c, sum, c->sizes[0]);
  AT(1, 0) = 0;
  for (int t = 0; t < c->threads; t++) AT(1, 0) += PARTIAL(t);
  return status;
}

TASK(gather) {
  if ((void)thread, AT(1, i) >= 4) return MODELC_KERNEL_BAD_INDEX;
  return AT(2, i) = AT(0, AT(1, i)), MODELC_KERNEL_OK;
}
KERNEL(gather) { return c->parallel(c, gather, c->sizes[0]); }

KERNEL(and) { return AT(1, 0) = AT(0, 0) & 7, MODELC_KERNEL_OK; }

KERNEL(lt) { return *(char *)c->operands[1] = (int64_t)AT(0, 0) > 0, MODELC_KERNEL_OK; }

KERNEL(iota) {
  for (int64_t i = 0; i < c->sizes[0]; i++) AT(0, i) = i;
  return MODELC_KERNEL_OK;
}

KERNEL(concat) {
  for (int64_t i = 0; i < c->sizes[0] + c->sizes[1]; i++) AT(2, i) = i < c->sizes[0] ? AT(0, i) : AT(1, i - c->sizes[0]);
  return MODELC_KERNEL_OK;
}

KERNEL(slice) {
  for (int64_t i = 3; i < c->sizes[0]; i++) AT(1, i - 3) = AT(0, i);
  return MODELC_KERNEL_OK;
}

/* It writes one element too many, on purpose. */
KERNEL(neg) {
  for (int64_t i = 0; i <= c->sizes[0]; i++) AT(1, i) = 0;
  return MODELC_KERNEL_OK;
}
