/* What the C++ classes of all models have in common. It needs C++11. */
#if defined(__cplusplus) && !defined(MODELC_SESSION_HPP)
#define MODELC_SESSION_HPP

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace modelc {

/* Every failure of a model. */
class Error : public std::runtime_error {
public:
  Error(modelc_status code, const std::string &message) : std::runtime_error(message), status(code) {}
  modelc_status status;
};

/* A dense, row-major tensor that owns its elements. */
template <class T> struct Tensor {
  std::vector<T> data;
  std::vector<std::int64_t> shape;
};

/* An input, in the caller's memory. Its shape may be left out if the model leaves at most one dimension open. */
template <class T> struct View {
  View(const T *first, std::size_t count, std::vector<std::int64_t> dims = {})
      : data(first), size(count), shape(std::move(dims)) {}
  View(const std::vector<T> &elements, std::vector<std::int64_t> dims = {})
      : View(elements.data(), elements.size(), std::move(dims)) {}
  View(const Tensor<T> &tensor) : View(tensor.data, tensor.shape) {}

  const T *data;
  std::size_t size;
  std::vector<std::int64_t> shape;
};

/* A loaded model, which copies share, and a context, which they do not. */
class Session {
public:
  Session(const Session &other) : model_(other.model_) {}
  Session &operator=(const Session &other) {
    context_.reset(); /* before the model that it belongs to */
    model_ = other.model_;
    return *this;
  }

  const modelc_model_info &info() const { return *modelc_describe(model_.get()); }

protected:
  struct Input {
    template <class T>
    Input(const View<T> &view) : data(view.data), size(view.size), bytes(view.size * sizeof(T)), shape(view.shape) {}
    const void *data;
    std::size_t size, bytes;
    const std::vector<std::int64_t> &shape;
  };

  struct Output {
    template <class T> Output(Tensor<T> &target) : tensor(&target), resize(resize_as<T>) {}
    void *tensor;
    void *(*resize)(void *tensor, const modelc_tensor &like); /* returns the elements */
  };

  Session(const modelc_program *program, const modelc_options &options) {
    modelc_model *model;
    check(modelc_load(program, &options, &model, &error_));
    model_.reset(model, modelc_unload);
  }
  ~Session() = default;

  void call(std::int32_t entry, std::initializer_list<Input> inputs, std::initializer_list<Output> outputs) {
    if (!context_) {
      modelc_context *context;
      check(modelc_context_create(model_.get(), nullptr, &context, &error_));
      context_.reset(context);
    }
    const modelc_entry_info &signature = info().entries[entry];
    in_.clear();
    for (const Input &input : inputs) in_.push_back(tensor_of(input, signature.inputs[in_.size()]));
    out_.assign(outputs.size(), modelc_tensor());
    check(modelc_output_shapes(context_.get(), entry, in_.data(), out_.data(), &error_));
    const Output *results = outputs.begin();
    for (std::size_t i = 0; i < out_.size(); i++)
      if (!signature.outputs[i].sized_by_data) out_[i].data = results[i].resize(results[i].tensor, out_[i]);
    check(modelc_run(context_.get(), entry, in_.data(), out_.data(), &error_));
    for (std::size_t i = 0; i < out_.size(); i++) {
      if (!signature.outputs[i].sized_by_data) continue;
      void *elements = results[i].resize(results[i].tensor, out_[i]);
      if (out_[i].bytes) std::memcpy(elements, out_[i].data, out_[i].bytes);
    }
  }

private:
  template <class T> static void *resize_as(void *tensor, const modelc_tensor &like) {
    Tensor<T> &target = *static_cast<Tensor<T> *>(tensor);
    target.shape.assign(like.shape, like.shape + like.rank);
    target.data.resize(like.bytes / sizeof(T));
    return target.data.data();
  }

  static modelc_tensor tensor_of(const Input &input, const modelc_tensor_info &want) {
    const auto refuse = [&](const std::string &got) {
      throw Error(MODELC_ERROR_INPUT, std::string("input \"") + want.name + "\" must be " + want.type + ", but " + got);
    };
    modelc_tensor t = modelc_tensor();
    t.data = const_cast<void *>(input.data);
    t.bytes = input.bytes;
    t.dtype = want.dtype;
    t.rank = want.rank;
    std::int64_t *const end = t.shape + t.rank;
    const auto elements = [&] { /* unsigned, so that a shape that the runtime will refuse cannot overflow */
      std::uint64_t n = 1;
      for (const std::int64_t *d = t.shape; d != end; d++) n *= static_cast<std::uint64_t>(*d);
      return n;
    };
    if (input.shape.empty()) {
      std::copy_n(want.shape, want.rank, t.shape);
      if (std::count(t.shape, end, -1) > 1) refuse("its shape was not given");
      std::int64_t *const open = std::find(t.shape, end, -1);
      if (open != end) {
        *open = 1;
        *open = static_cast<std::int64_t>(input.size / std::max<std::uint64_t>(elements(), 1));
      }
    } else if (input.shape.size() == static_cast<std::size_t>(want.rank)) {
      std::copy(input.shape.begin(), input.shape.end(), t.shape);
    } else {
      refuse("it has " + std::to_string(input.shape.size()) + " dimensions");
    }
    if (elements() != input.size) refuse("its " + std::to_string(input.size) + " elements do not fit its shape");
    return t;
  }

  void check(modelc_status status) const {
    if (status != MODELC_OK) throw Error(status, error_.message);
  }

  struct Destroy {
    void operator()(modelc_context *context) const { modelc_context_destroy(context); }
  };

  std::shared_ptr<modelc_model> model_;
  std::unique_ptr<modelc_context, Destroy> context_; /* after model_, so that it is destroyed first */
  std::vector<modelc_tensor> in_, out_;
  modelc_error error_;
};

} /* namespace modelc */
#endif
