/* The binary formats that package plan writes and the runtime reads in place: the plan, the program that ties it
   to code, and the index of a weights folder. Every number is a little-endian int64_t. */
#ifndef MODELC_FORMAT_H
#define MODELC_FORMAT_H

#include "driver.h"
#include "kernel.h"

#define FORMAT_VERSION 1
#define PLAN_MAGIC "modelcPL"
#define INDEX_MAGIC "modelcIX"

/* A plan is a header and tables of the records below. A field named for a record is an index into its table.

   Text is the offset of a NUL-terminated string. A value is an index into a context's array of integers, which
   starts as a copy of the values table. The first values are the model's sizes; the others are constants and the
   results of arithmetic steps. */
typedef int64_t text_ref, value_ref;

/* Consecutive records of one table. */
typedef struct { int64_t first, count; } span;

typedef struct {
  text_ref name;
  int64_t min, max;
} plan_size;

/* A CPU feature: a bit of a register (0 to 3 for EAX to EDX) of a CPUID leaf, and the bits of XCR0 by which the
   operating system says that it saves the registers involved. */
typedef struct {
  text_ref name;
  int64_t leaf, subleaf, reg, bit, xcr0;
} plan_feature;

/* Device 0 is the host. */
typedef struct { text_ref name; } plan_device;
typedef struct { int64_t device; } plan_kernel;
typedef struct { int64_t device, bytes; } plan_weight;

/* A slot is memory that buffers use in turn. */
enum {
  SLOT_ARENA, /* part of its device's arena, as large as the largest of its buffers */
  SLOT_OWN,   /* an allocation of its own: for sizes that depend on data, or in place of a caller's tensor */
  SLOT_WEIGHT
};
typedef struct { int64_t kind, device, weight; } plan_slot;

/* A buffer is the bytes at the start of a slot that hold one tensor. */
typedef struct {
  int64_t slot;
  value_ref bytes;
} plan_buffer;

typedef struct {
  int64_t kernel;
  span operands;   /* of words, each a buffer */
  span sizes;      /* of words, each a value */
  int64_t scratch; /* a buffer, or -1 */
  value_ref thread_scratch;
} plan_launch;

enum {
  /* value a = value b op value c. A result that overflows is OVERFLOWED, and so is whatever follows from it:
     arithmetic never fails, since it may be for a branch that is not taken. */
  STEP_ADD = 1,
  STEP_MUL,
  STEP_DIV, /* rounds down, and gives 0 for a divisor of 0 */
  STEP_MIN,
  STEP_MAX,
  STEP_CHECK,       /* fail unless value a is from 0 to the number b */
  STEP_MEASURE,     /* size a = the int64_t in host buffer b; fail if that is outside the size's range */
  STEP_RESERVE,     /* grow the SLOT_OWN of buffer a to hold it; what the slot held is lost */
  STEP_COPY,        /* buffer a = buffer b, on any two devices */
  STEP_LAUNCH,      /* run launch a */
  STEP_JUMP,        /* move a steps on from this one; back, for a loop */
  STEP_JUMP_UNLESS  /* the same if the bool in host buffer b is false */
};
typedef struct { int64_t op, a, b, c; } plan_step;

#define OVERFLOWED INT64_MIN

/* An input or output. An input gives its value to each size that is one of its dimensions. */
typedef struct {
  text_ref name, type;
  int64_t dtype, element_bytes, sized_by_data;
  span shape;       /* of words, each a value */
  span fixed_shape; /* of words, each a dimension or -1 */
  span known_shape; /* of words, each a value, which is -1 where the dimension depends on data */
  /* Of words, each a buffer in a SLOT_OWN: for an output one, for an input one on each device that reads it.
     A buffer on the same device as the caller's tensor is that tensor; any other is a copy. */
  span buffers;
} plan_tensor;

typedef struct {
  text_ref name;
  span inputs, outputs; /* of tensors */
  span slots, buffers;
  /* Of steps. Derive computes all that follows from the inputs' shapes, checks are those that every run would
     meet, and the body does the rest. */
  span derive, checks, body;
} plan_entry;

/* Where a table starts, in bytes from the start of the plan, and how many records it has. */
typedef struct { int64_t offset, count; } plan_table;

typedef struct {
  char magic[8];
  int64_t version;
  unsigned char layout[32];
  text_ref index_name; /* the index to open in the library's own weights folder */
  plan_table words, values, sizes, features, devices, kernels, weights, slots, buffers, launches, steps, tensors,
      entries, text;
} plan_header;

/* For the host a kernel is a function; for a device, the bytes from code to end. */
typedef struct {
  modelc_kernel *function;
  const char *code, *end;
} program_kernel;

struct modelc_program {
  const plan_header *plan;
  const char *weights; /* the default folder, relative to that of the file which holds the plan */
  const program_kernel *kernels;
  const modelc_driver *const *drivers; /* by device; NULL for the host */
};

#define CURRENT_INDEX "current.index" /* the index of the newest build in a weights folder */

/* An index is a header, its shards, a place for each of the plan's weights, and the 64-bit FNV-1a hash of all that. */
typedef struct {
  char magic[8];
  int64_t version;
  unsigned char layout[32];
  int64_t shard_count, place_count;
} index_header;

typedef struct {
  char name[128]; /* of a file beside the index, padded with NULs */
  int64_t bytes;
} index_shard;

typedef struct { int64_t shard, offset; } index_place;

#endif
