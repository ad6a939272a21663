/* Runs two models that are loaded at once, and the second again after the first is gone. */
#include FIRST_HEADER
#include SECOND_HEADER
#include "tensors.h"

int main(void) {
  modelc_model *first = load(&FIRST, 2), *second = load(&SECOND, 2);
  serve(first);
  serve(second);
  modelc_unload(first);
  serve(second);
  modelc_unload(second);
  return 0;
}
