/* Calls a model from C. */
#include <stdio.h>

#include "digits.h"

int main(void) {
  float image[12][12] = {{0}}, probabilities[10];
  for (int y = 1; y < 11; y++) image[y][6] = 1;

  modelc_tensor input = {.data = image, .bytes = sizeof image, .dtype = MODELC_F32, .rank = 4, .shape = {1, 1, 12, 12}};
  modelc_tensor output = {.data = probabilities, .bytes = sizeof probabilities};
  modelc_model *model = NULL;
  modelc_context *context = NULL;
  modelc_error error;
  int failed = modelc_load(&digits_program, NULL, &model, &error) ||
               modelc_context_create(model, NULL, &context, &error) ||
               modelc_run(context, digits_ENTRY, &input, &output, &error);
  modelc_context_destroy(context);
  modelc_unload(model);
  if (failed) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < 10; digit++)
    if (probabilities[digit] > probabilities[best]) best = digit;
  printf("%d with probability %.3f\n", best, probabilities[best]);
  return 0;
}
