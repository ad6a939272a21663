/* A compiled partition, as blob.go writes it. Every number is a little-endian int64_t, and an offset counts bytes
   from the start of the blob. */

typedef struct {
  int64_t offset, count;
} blob_list;

typedef struct {
  blob_list images;   /* of blob_image, by ascending arch */
  blob_list launches; /* of blob_launch */
} blob_header;

/* All of the partition's functions, for cuModuleLoadData. */
typedef struct {
  int64_t arch; /* 90 for sm_90 */
  int64_t is_ptx;
  int64_t offset;
} blob_image;

/* A Launch of package codegen/cuda. */
typedef struct {
  int64_t name; /* the offset of a C string */
  int64_t threads, shared;
  int64_t blocks; /* the offset of a blob_expression */
} blob_launch;

/* Those from OP_ADD to OP_MAX are ir.DimOp. */
enum { OP_CONSTANT, OP_ADD, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_SIZE };

typedef struct {
  int64_t op;
  int64_t a, b; /* a is the constant or the number of the size; otherwise both are the offsets of the operands */
} blob_expression;
