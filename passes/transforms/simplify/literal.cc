#include "passes/transforms/simplify/literal.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ops/symbolic_shape.h"

namespace graphfold {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 20;

struct Nest {
  Shape shape;
  std::vector<absl::string_view> items;
};

absl::StatusOr<Nest> ParseNest(absl::string_view text) {
  const absl::Status ragged =
      InvalidArgument(Quoted(text), " is neither a value nor an even list of them");
  Nest nest;
  // The items so far of each list that is open, under one that holds the whole.
  std::vector<int64_t> counts = {0};
  while (!(text = absl::StripLeadingAsciiWhitespace(text)).empty()) {
    const size_t length = std::clamp<size_t>(text.find_first_of("[], \t\r\n"), 1, text.size());
    const absl::string_view token = text.substr(0, length);
    text.remove_prefix(length);
    if (token == "[") {
      ++counts.back();
      if (counts.size() > nest.shape.size() && !nest.items.empty()) return ragged;
      counts.push_back(0);
      nest.shape.resize(std::max(nest.shape.size(), counts.size() - 1), kUnknownSize);
    } else if (token == "]") {
      if (counts.size() == 1) return ragged;
      int64_t& size = nest.shape[counts.size() - 2];
      if (size != kUnknownSize && size != counts.back()) return ragged;
      size = counts.back();
      counts.pop_back();
    } else if (token != ",") {
      if (counts.size() != nest.shape.size() + 1) return ragged;
      ++counts.back();
      nest.items.push_back(token);
    }
  }
  if (counts != std::vector<int64_t>{1} || ElementCount(nest.shape) != std::ssize(nest.items))
    return ragged;
  return nest;
}

absl::StatusOr<Tensor> ParseItems(const Nest& nest, DType dtype) {
  std::vector<double> reals;
  std::vector<int64_t> ints;
  for (const absl::string_view item : nest.items) {
    bool valid = false;
    if (IsFloating(dtype)) {
      valid = absl::SimpleAtod(item, &reals.emplace_back()) &&
              (!std::isfinite(reals.back()) || FitIn(dtype, {reals.back()}));
    } else if (bool flag = false; dtype == DType::kBool) {
      valid = absl::SimpleAtob(item, &flag);
      ints.push_back(flag ? 1 : 0);
    } else {
      valid = absl::SimpleAtoi(item, &ints.emplace_back()) &&
              Tensor::OfInts(dtype, {}, {ints.back()}).IntAt(0) == ints.back() &&
              (dtype != DType::kUint64 || ints.back() >= 0);
    }
    if (!valid) return InvalidArgument(Quoted(item), " is no value of type ", NameOf(dtype));
  }
  return IsFloating(dtype) ? Tensor::OfDoubles(dtype, nest.shape, reals)
                           : Tensor::OfInts(dtype, nest.shape, ints);
}

}  // namespace

absl::StatusOr<Tensor> ParseLiteral(absl::string_view text, DType dtype,
                                    const PartialShape& declared) {
  if (!IsFloating(dtype) && !IsInteger(dtype) && dtype != DType::kBool) {
    return InvalidArgument("only numbers and booleans can be set, and its type is ", NameOf(dtype));
  }
  GF_ASSIGN_OR_RETURN(Nest nest, ParseNest(text));
  if (nest.shape.empty() && IsFullyKnown(declared)) {
    const int64_t count = ElementCount(*declared).value_or(kMostElements + 1);
    if (count > kMostElements)
      return InvalidArgument("it has more than ", kMostElements, " elements");
    nest = {*declared, std::vector(count, nest.items[0])};
  }
  const auto fits = [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; };
  if (declared && !std::ranges::equal(nest.shape, *declared, fits)) {
    return InvalidArgument("its shape is ", ShapeText(*declared), ", not ", ShapeText(nest.shape));
  }
  return ParseItems(nest, dtype);
}

}  // namespace graphfold
