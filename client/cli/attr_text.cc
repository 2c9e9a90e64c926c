#include "client/cli/attr_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"

namespace graphfold {
namespace {

constexpr size_t kLongestText = 120;
constexpr int64_t kMostElements = 8;

std::string TensorText(const StoredTensor& stored) {
  std::string text = NameOf(stored.dtype()) + ShapeText(stored.shape());
  if (ElementCount(stored.shape()) > kMostElements) return text;
  const absl::StatusOr<Tensor> tensor = stored.Load(MemoryBudget());
  if (!tensor.ok()) return text;
  if (const auto values = tensor->Doubles())
    return absl::StrCat(text, "{", absl::StrJoin(*values, ","), "}");
  if (const auto values = tensor->Ints())
    return absl::StrCat(text, "{", absl::StrJoin(*values, ","), "}");
  return text;
}

std::string WholeText(const AttrValue& value) {
  if (const auto number = value.AsInt()) return absl::StrCat(*number);
  if (const auto number = value.AsFloat()) return absl::StrFormat("%.8g", *number);
  if (const auto flag = value.AsBool()) return *flag ? "true" : "false";
  if (const auto dtype = value.AsType()) return NameOf(*dtype);
  if (const PartialShape* shape = value.AsShape()) return *shape ? ShapeText(**shape) : "?";
  if (const StoredTensor* tensor = value.AsTensor()) return TensorText(*tensor);
  if (!value.AsInts().empty()) return absl::StrCat("[", absl::StrJoin(value.AsInts(), ","), "]");
  tf::AttrValue proto;
  value.ToProto(&proto);
  // Protobuf's text is ASCII.
  return absl::StrCat("{", proto.ShortDebugString(), "}");
}

}  // namespace

std::string AttrText(const AttrValue& value) {
  if (const auto text = value.AsString()) return Quoted(*text);
  const std::string text = WholeText(value);
  return text.size() <= kLongestText ? text : text.substr(0, kLongestText) + "...";
}

}  // namespace graphfold
