/* A compiled partition, as blob.go writes it. Every number is a little-endian int64_t, and an offset counts bytes
   from the start of the blob. */

typedef struct {
  int64_t offset, count;
} blob_list;

typedef struct {
  blob_list images; /* of blob_image, by ascending arch */
  blob_list steps;  /* of blob_step */
} blob_header;

/* All of the partition's functions, for cuModuleLoadData. */
typedef struct {
  int64_t arch; /* 90 for sm_90 */
  int64_t is_ptx;
  int64_t offset;
} blob_image;

enum { STEP_LAUNCH, STEP_MATMUL };

typedef struct {
  int64_t kind;
  int64_t name, threads, shared; /* of a launch; name is the offset of a C string */
  blob_list program; /* of blob_instruction, which leave a launch's blocks or a matmul_values on the stack */
  int64_t depth;     /* the most numbers that the stack holds */
} blob_step;

/* Those from OP_ADD to OP_MAX are ir.DimOp, and replace two numbers with one. The others push one. */
enum { OP_CONSTANT, OP_ADD, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_SIZE, OP_OPERAND, OP_SCRATCH };

typedef struct {
  int64_t op, argument;
} blob_instruction;

/* The fields mean what they do in package codegen/cuda. */
typedef struct {
  int64_t m, n, k, transposed;
  int64_t in, out; /* a matmul_type */
} matmul_shape;

enum matmul_type { TYPE_F32, TYPE_F16, TYPE_BF16 };

typedef struct {
  matmul_shape shape;
  int64_t left, right, bias, result;
} matmul_values;
