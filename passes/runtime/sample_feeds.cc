// Matches the arrays of samples to a model's inputs, and cuts them into batches.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/tensor_name.h"
#include "passes/runtime/model_inputs.h"
#include "passes/runtime/samples.h"

namespace graphfold {
namespace {

// An array, and the input that it feeds.
struct Binding {
  enum class Layout {
    // A scalar serves every sample.
    kShared,
    // Its first axis is the input's batch axis.
    kBatched,
    // It has one axis more than the input.
    kStacked,
  };

  const ModelInput* input;
  absl::string_view name;
  Tensor array;
  Layout layout = Layout::kBatched;
  int64_t batch = 1;
};

template <typename... Pieces>
absl::Status Unfit(const Binding& binding, const Pieces&... pieces) {
  return InvalidArgument("the samples' array ", Quoted(binding.name), " ", pieces...);
}

absl::btree_set<std::string> LabelsOf(absl::Span<const ModelInput> inputs) {
  absl::btree_set<std::string> labels;
  for (const ModelInput& input : inputs) labels.insert(Quoted(input.label));
  return labels;
}

bool Names(absl::string_view name, const ModelInput& input) {
  name = absl::StripAsciiWhitespace(name);
  return std::ranges::count(input.keys, name) > 0 ||
         ParseTensorName(name) == TensorName{input.value.node->name(), input.value.port};
}

absl::StatusOr<std::vector<Binding>> Bind(const Samples& samples,
                                          absl::Span<const ModelInput> inputs) {
  const absl::btree_set<std::string> labels = LabelsOf(inputs);
  const bool is_unnamed = samples.arrays().size() == 1 && labels.size() == 1 &&
                          samples.arrays().contains(Samples::kUnnamed);
  std::vector<Binding> bindings;
  for (const auto& [name, array] : samples.arrays()) {
    const size_t earlier = bindings.size();
    for (const ModelInput& input : inputs) {
      if (is_unnamed || Names(name, input)) bindings.push_back({&input, name, array});
    }
    if (bindings.size() > earlier) continue;
    return InvalidArgument("the samples' array ", Quoted(name),
                           " is named for no input that takes numbers; the model has ",
                           labels.empty() ? "none" : absl::StrJoin(labels, ", "));
  }
  for (const ModelInput& input : inputs) {
    const auto count = std::ranges::count(bindings, &input, &Binding::input);
    if (count == 1 || (count == 0 && input.value.node->op() == Op::kPlaceholderWithDefault))
      continue;
    return InvalidArgument("the samples have ", count == 0 ? "no array" : "several arrays",
                           " for the input ", Quoted(input.label));
  }
  return bindings;
}

absl::Status ChooseLayout(Binding& binding) {
  const Shape& shape = binding.array.shape();
  const PartialShape& declared = binding.input->shape;
  if (binding.array.size() == 0) return Unfit(binding, "is empty: its shape is ", ShapeText(shape));
  if (shape.empty()) binding.layout = Binding::Layout::kShared;
  if (!declared) return absl::OkStatus();
  if (shape.size() == declared->size() + 1) binding.layout = Binding::Layout::kStacked;
  Shape wanted = *declared;
  if (binding.layout == Binding::Layout::kStacked) wanted.insert(wanted.begin(), -1);
  const bool has_batch = !wanted.empty() && !shape.empty() && shape[0] >= wanted[0];
  if (has_batch && wanted[0] != 0) wanted[0] = -1;
  const auto fits = [](int64_t size, int64_t want) { return want < 0 || size == want; };
  if (std::ranges::equal(shape, wanted, fits)) return absl::OkStatus();
  return Unfit(binding, "has the shape ", ShapeText(shape), ", but the input ",
               Quoted(binding.input->label), " takes ", ShapeText(*declared),
               ", with samples along the first axis");
}

// Where one input fixes the size of a batch, those that leave it open get that size too.
void ChooseBatches(std::vector<Binding>& bindings) {
  const auto declared_batch = [](const Binding& binding) {
    const bool has_one = binding.layout == Binding::Layout::kBatched && binding.input->shape;
    return has_one ? binding.input->shape->front() : -1;
  };
  int64_t common = 1;
  for (const Binding& binding : bindings) common = std::max(common, declared_batch(binding));
  for (Binding& binding : bindings) {
    if (binding.layout != Binding::Layout::kBatched) continue;
    const int64_t open = std::min(common, binding.array.shape()[0]);
    binding.batch = declared_batch(binding) > 0 ? declared_batch(binding) : open;
  }
}

absl::StatusOr<int64_t> CountBatches(absl::Span<const Binding> bindings) {
  const auto count_of = [](const Binding& binding) {
    return (binding.array.shape()[0] + binding.batch - 1) / binding.batch;
  };
  const Binding* first = nullptr;
  for (const Binding& binding : bindings) {
    if (binding.layout == Binding::Layout::kShared) continue;
    if (first == nullptr) first = &binding;
    if (count_of(binding) == count_of(*first)) continue;
    return Unfit(binding, "has ", binding.array.shape()[0], " samples, but ", Quoted(first->name),
                 " has ", first->array.shape()[0]);
  }
  const int64_t count = first == nullptr ? 1 : count_of(*first);
  if (count <= Samples::kMostSamples) return count;
  return PastLimit("there are ", count, " samples, past the limit of ", Samples::kMostSamples);
}

// Elements `first` to `first + count`, in the type of the input.
absl::StatusOr<Tensor> ConvertRun(const Binding& binding, int64_t first, int64_t count) {
  const Tensor& array = binding.array;
  const DType dtype = binding.input->value.dtype();
  const size_t width = SizeOf(array.dtype());
  const Tensor run =
      *Tensor::View(array.dtype(), {count}, array.bytes().Slice(first * width, count * width));
  const auto unfit = [&](int64_t at, absl::string_view what) {
    const int64_t per_sample = array.rank() == 0 ? 1 : array.size() / array.shape()[0];
    return Unfit(binding, "holds ", what, ", in sample ", (first + at) / per_sample);
  };
  const auto too_large = [&](int64_t at) {
    return unfit(at, absl::StrCat("a value that does not fit ", NameOf(dtype)));
  };
  if (!IsFloating(dtype)) {
    const Tensor converted = Tensor::OfInts(dtype, {count}, *run.Ints());
    for (int64_t i = 0; i < count; ++i) {
      if (converted.IntAt(i) != run.IntAt(i)) return too_large(i);
    }
    return converted;
  }
  const std::vector<double> values = *run.Doubles();
  const Tensor converted = dtype == run.dtype() ? run : Tensor::OfDoubles(dtype, {count}, values);
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(values[i])) return unfit(i, std::isnan(values[i]) ? "NaN" : "an infinity");
    if (!std::isfinite(converted.DoubleAt(i))) return too_large(i);
  }
  return converted;
}

// Integers do not become floats, since pixels that were never scaled would pass unnoticed.
absl::Status Convert(Binding& binding, const Resources& resources) {
  constexpr int64_t kElementsPerStep = 16384;
  const DType from = binding.array.dtype();
  const DType to = binding.input->value.dtype();
  const bool is_plain = IsFloating(to) || IsInteger(to) || to == DType::kBool;
  if (!is_plain || IsFloating(from) != IsFloating(to)) {
    return Unfit(binding, "has the type ", NameOf(from), ", but the input ",
                 Quoted(binding.input->label), " takes ", NameOf(to));
  }
  const int64_t size = binding.array.size();
  GF_ASSIGN_OR_RETURN(Buffer buffer, resources.budget.Allocate(from == to ? 0 : size * SizeOf(to)));
  for (int64_t at = 0; at < size; at += kElementsPerStep) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    GF_ASSIGN_OR_RETURN(const Tensor run,
                        ConvertRun(binding, at, std::min(kElementsPerStep, size - at)));
    if (from != to) std::ranges::copy(run.bytes().view(), buffer.data() + at * SizeOf(to));
  }
  if (from != to)
    binding.array = *Tensor::View(to, binding.array.shape(), std::move(buffer).Freeze());
  return absl::OkStatus();
}

// A fixed batch cannot be short, so the last overlaps the one before it.
Tensor BatchOf(const Binding& binding, int64_t index) {
  const Tensor& array = binding.array;
  if (binding.layout == Binding::Layout::kShared) return array;
  Shape shape = array.shape();
  const size_t row_bytes = array.bytes().size() / shape[0];
  const int64_t first = std::min(index * binding.batch, shape[0] - binding.batch);
  shape[0] = binding.batch;
  if (binding.layout == Binding::Layout::kStacked) shape.erase(shape.begin());
  return *Tensor::View(array.dtype(), shape,
                       array.bytes().Slice(first * row_bytes, binding.batch * row_bytes));
}

}  // namespace

absl::StatusOr<std::vector<Feeds>> FeedsOf(const Model& model, const Resources& resources) {
  if (model.samples == nullptr) return std::vector<Feeds>();
  GF_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  GF_ASSIGN_OR_RETURN(std::vector<Binding> bindings, Bind(*model.samples, inputs));
  for (Binding& binding : bindings) GF_RETURN_IF_ERROR(ChooseLayout(binding));
  ChooseBatches(bindings);
  GF_ASSIGN_OR_RETURN(const int64_t count, CountBatches(bindings));
  constexpr size_t kBytesPerFeed = 2 * sizeof(Feeds::value_type);
  GF_RETURN_IF_ERROR(
      resources.claim_nodes(count * bindings.size() * kBytesPerFeed / kBytesPerNode));
  std::vector<Feeds> feeds(count);
  for (Binding& binding : bindings) {
    GF_RETURN_IF_ERROR(Convert(binding, resources));
    for (int64_t index = 0; index < count; ++index)
      feeds[index].emplace(binding.input->value, BatchOf(binding, index));
  }
  return feeds;
}

}  // namespace graphfold
