/* Reads a picture of a row of digits from standard input, and prints what the compiled model sees in it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digits.h"

enum { SIDE = 12, DIGITS = 6, CLASSES = 10 };

static modelc_error error;

static void check(modelc_status status) {
  if (status != MODELC_OK) {
    fprintf(stderr, "classify: %s\n", error.message);
    exit(1);
  }
}

/* Each character is a pixel, from paper to ink. */
static void read_picture(float images[DIGITS][SIDE][SIDE]) {
  static const char shades[] = " .:+#";
  char line[DIGITS * SIDE + 2];
  for (int y = 0; y < SIDE && fgets(line, sizeof line, stdin); y++) {
    for (int x = 0; x < DIGITS * SIDE && line[x]; x++) {
      const char *shade = strchr(shades, line[x]);
      if (shade) images[x / SIDE][y][x % SIDE] = (float)(shade - shades) / (float)(strlen(shades) - 1);
    }
  }
}

int main(void) {
  float images[DIGITS][SIDE][SIDE] = {0};
  read_picture(images);

  modelc_model *model;
  modelc_context *context;
  check(modelc_load(&digits_program, NULL, &model, &error));
  check(modelc_context_create(model, NULL, &context, &error));

  for (int i = 0; i < DIGITS; i++) {
    float probabilities[CLASSES];
    modelc_tensor input = {
        .data = images[i], .bytes = sizeof images[i], .dtype = MODELC_F32, .rank = 4, .shape = {1, 1, SIDE, SIDE}};
    modelc_tensor output = {.data = probabilities, .bytes = sizeof probabilities};
    check(modelc_run(context, 0, &input, &output, &error));

    int best = 0;
    for (int digit = 1; digit < CLASSES; digit++) {
      if (probabilities[digit] > probabilities[best]) best = digit;
    }
    printf("  %d (%5.1f%%)", best, 100 * probabilities[best]);
  }
  printf("\n");

  modelc_context_destroy(context);
  modelc_unload(model);
  return 0;
}
