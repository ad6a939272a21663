/* Eight threads make their first calls at once, half on one model and half on models that they load themselves.
   Each one's last output is written. */
#include <pthread.h>

#include "model.h"
#include "tensors.h"

enum { CALLERS = 8, CALLS = 3, POOL = 3 };

static modelc_model *common;
static modelc_tensor input, outputs[CALLERS];
static pthread_barrier_t start;

static void *caller(void *arg) {
  modelc_tensor *output = arg;
  pthread_barrier_wait(&start);
  modelc_model *own = (output - outputs) % 2 ? load(&model_program, POOL) : NULL;
  for (int i = 0; i < CALLS; i++) {
    free(output->data);
    run(own ? own : common, &input, output);
  }
  modelc_unload(own);
  return NULL;
}

int main(void) {
  pthread_t threads[CALLERS];
  read_tensors(&input, 1);
  common = load(&model_program, POOL);
  pthread_barrier_init(&start, NULL, CALLERS);
  for (int i = 0; i < CALLERS; i++) require(!pthread_create(&threads[i], NULL, caller, &outputs[i]), "no thread");
  for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
  modelc_unload(common);
  write_tensors(outputs, CALLERS);
  return 0;
}
