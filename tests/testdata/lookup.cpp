// Uses the C++ class of the tests' lookup model.
#include <cassert>
#include <thread>

#include "model.h"

using Floats = std::vector<float>;
using Ints = std::vector<std::int64_t>;

template <class Call> static void refused(modelc_status status, const char *words, Call call) {
  try {
    call();
  } catch (const modelc::Error &error) {
    assert(error.status == status && std::strstr(error.what(), words));
    return;
  }
  assert(!"the call was not refused");
}

int main() {
  modelc_options options = {};
  options.threads = 2;
  modelc::model::Model model(options);
  assert(model.info().threads == 2);

  const Floats x = {1, 2, 3, 4};
  const Ints ids = {2, 0}, three = {3}, zero = {0};
  modelc::model::Outputs out = model.run(x, ids, three);
  assert(out.y.data == Floats({2, 4, 6, 8}) && out.y.shape == Ints({2, 2}));
  assert(out.rows.data == Floats({30, 10}));
  assert(out.range.data == Ints({0, 1, 2}) && out.range.shape == three);

  const float *memory = out.y.data.data();
  model.run({x.data(), 2, {1, 2}}, {ids.data(), 1}, zero, out);
  assert(out.y.data == Floats({2, 4}) && out.y.data.data() == memory && out.range.data.empty());
  assert(model.run(out.y, zero, zero).y.data == Floats({4, 8}));
  assert(model.run(Floats(), Ints(), zero).y.shape == Ints({0, 2}));

  refused(MODELC_ERROR_INPUT, "\"x\" must be f32[batch,2]", [&] { model.run({x.data(), 3}, ids, zero); });
  refused(MODELC_ERROR_INPUT, "\"x\" must be f32[batch,2]", [&] { model.run({x, {4}}, ids, zero); });
  refused(MODELC_ERROR_INPUT, "ids", [&] { model.run(x, zero, zero); });
  refused(MODELC_ERROR_INPUT, "range", [&] { model.run(x, Ints({0, 3}), zero); });
  options.weights = "no such folder";
  refused(MODELC_ERROR_WEIGHTS, options.weights, [&] { modelc::model::Model other(options); });

  // A copy keeps the weights after the original has let go of them.
  modelc::model::Model copy = model;
  model = modelc::model::Model();
  std::thread other([&] { assert(copy.run(x, ids, zero).rows.data == Floats({30, 10})); });
  assert(model.run(x, ids, zero).rows.data == Floats({30, 10}));
  other.join();
}
