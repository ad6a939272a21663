/* Runs a model in a child whose parent has already started the pool, and then in the parent again. */
#include <sys/wait.h>
#include <unistd.h>

#include "model.h"
#include "tensors.h"

int main(void) {
  modelc_tensor input, output;
  read_tensors(&input, 1);
  modelc_model *model = load(&model_program, 3);
  run(model, &input, &output);

  const pid_t child = fork();
  int status = 0;
  require(child >= 0, "no child");
  if (child == 0) alarm(60);
  if (child > 0) require(waitpid(child, &status, 0) == child && status == 0, "the child failed or hung");
  run(model, &input, &output);
  write_tensors(&output, 1);
  modelc_unload(model);
  return 0;
}
