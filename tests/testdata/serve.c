/* Runs the model once. */
#include "model.h"
#include "tensors.h"

int main(void) {
  modelc_model *model = load(&model_program, 3);
  serve(model);
  modelc_unload(model);
  return 0;
}
