/* Runs the model once, with the weights that its argument names, or else its own. */
#include "model.h"
#include "tensors.h"

int main(int argc, char **argv) {
  modelc_options options = {.weights = argc > 1 ? argv[1] : NULL};
  modelc_model *model;
  modelc_error error;
  modelc_status status = modelc_load(&model_program, &options, &model, &error);
  if (status != MODELC_OK) {
    fprintf(stderr, "%s\n", error.message);
    return status;
  }
  serve(model);
  modelc_unload(model);
  return 0;
}
