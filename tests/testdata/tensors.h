/* What the test programs share. They read inputs from standard input and write outputs to standard output, each
   as int64 values (type, rank, bytes, dimensions) and then its data. Every buffer has exactly the size that it
   needs, so that a sanitizer sees any access past it. */
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TENSORS = 32 };

static inline void require(int ok, const char *why) {
  if (ok) return;
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static inline void read_tensors(modelc_tensor *tensors, int count) {
  for (modelc_tensor *t = tensors; t < tensors + count; t++) {
    int64_t header[3];
    require(fread(header, sizeof header, 1, stdin) == 1, "no header");
    *t = (modelc_tensor){.dtype = (int32_t)header[0], .rank = (int32_t)header[1], .bytes = (size_t)header[2]};
    t->data = malloc(t->bytes);
    require(fread(t->shape, sizeof *t->shape, t->rank, stdin) == (size_t)t->rank, "no shape");
    require(fread(t->data, 1, t->bytes, stdin) == t->bytes, "no data");
  }
}

static inline void write_tensors(const modelc_tensor *tensors, int count) {
  for (const modelc_tensor *t = tensors; t < tensors + count; t++) {
    int64_t header[3] = {t->dtype, t->rank, (int64_t)t->bytes};
    fwrite(header, sizeof header, 1, stdout);
    fwrite(t->shape, sizeof *t->shape, t->rank, stdout);
    fwrite(t->data, 1, t->bytes, stdout);
  }
}

static inline void free_tensors(modelc_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) free(tensors[i].data);
}

static inline modelc_model *load(const modelc_program *program, int threads) {
  modelc_options options = {.threads = threads};
  modelc_model *model;
  modelc_error error;
  require(modelc_load(program, &options, &model, &error) == MODELC_OK, error.message);
  return model;
}

/* Runs the first entry in a context of its own, into new buffers. */
static inline void run(modelc_model *model, const modelc_tensor *inputs, modelc_tensor *outputs) {
  const int count = modelc_describe(model)->entries->output_count;
  modelc_context *context;
  modelc_error error;
  require(modelc_context_create(model, NULL, &context, &error) == MODELC_OK, error.message);
  require(modelc_output_shapes(context, 0, inputs, outputs, &error) == MODELC_OK, error.message);
  for (int i = 0; i < count; i++) {
    outputs[i].data = malloc(outputs[i].bytes);
    outputs[i].device = MODELC_HOST;
  }
  require(modelc_run(context, 0, inputs, outputs, &error) == MODELC_OK, error.message);
  modelc_context_destroy(context);
}

/* Runs a model once, from standard input to standard output. */
static inline void serve(modelc_model *model) {
  const modelc_entry_info *entry = modelc_describe(model)->entries;
  modelc_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
  read_tensors(inputs, entry->input_count);
  run(model, inputs, outputs);
  write_tensors(outputs, entry->output_count);
  free_tensors(inputs, entry->input_count);
  free_tensors(outputs, entry->output_count);
}
