// Calls a model from C++.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "digits.h"

int main() try {
  std::vector<float> image(12 * 12);
  for (int y = 1; y < 11; y++) image[y * 12 + 6] = 1;

  modelc::digits::Model model;
  const std::vector<float> probabilities = model.run(image).probabilities.data;

  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  std::printf("%td with probability %.3f\n", best - probabilities.begin(), *best);
} catch (const modelc::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
