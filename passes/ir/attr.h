#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/ir/stored_tensor.h"

namespace graphfold {

namespace tf {
class AttrValue;
}

// Nothing if the rank is unknown; a negative size is unknown.
using PartialShape = std::optional<Shape>;

// The immutable value of an attribute. Copies share it. It keeps the bytes that
// it was read from, so kinds and fields that we do not know pass through.
class AttrValue {
 public:
  static AttrValue Int(int64_t value);
  static AttrValue Float(float value);
  static AttrValue Bool(bool value);
  static AttrValue String(absl::string_view value);
  static AttrValue Type(DType value);
  static AttrValue OfShape(const PartialShape& value);
  static AttrValue OfTensor(StoredTensor value);
  static AttrValue Ints(absl::Span<const int64_t> values);
  static AttrValue Strings(absl::Span<const std::string> values);
  static AttrValue Types(absl::Span<const DType> values);
  // For the rarer kinds. InvalidArgument if it holds an invalid tensor.
  static absl::StatusOr<AttrValue> FromProto(const tf::AttrValue& proto);
  // From a serialized AttrValue. A tensor stays a view of `wire`.
  static absl::StatusOr<AttrValue> FromWire(const SharedBytes& wire);

  // Each gives nothing, null or an empty list for a value of another kind.
  std::optional<int64_t> AsInt() const;
  std::optional<float> AsFloat() const;
  std::optional<bool> AsBool() const;
  std::optional<absl::string_view> AsString() const;
  std::optional<DType> AsType() const;
  // This gives kInvalid instead. It is called for each node, where returning an optional costs a
  // stall.
  DType AsTypeOrInvalid() const;
  const PartialShape* AsShape() const;
  const StoredTensor* AsTensor() const;
  absl::Span<const int64_t> AsInts() const;
  absl::Span<const std::string> AsStrings() const;
  absl::Span<const DType> AsTypes() const;
  // Inside a function: the attribute of the call that this one stands for.
  std::optional<absl::string_view> AsPlaceholder() const;
  // Every function that the value names, at any depth; outermost first.
  absl::Span<const std::string> functions() const;
  // The outermost of those.
  absl::Span<const std::string> callees() const;

  // These copy a tensor's bytes.
  void ToProto(tf::AttrValue* proto) const;
  std::string Wire() const;

  size_t WireSize() const;
  void AppendWire(Rope& out) const;

 private:
  struct Rep;
  explicit AttrValue(std::shared_ptr<const Rep> rep) : rep_(std::move(rep)) {}
  static AttrValue Decode(const tf::AttrValue& proto, std::string wire);
  static AttrValue Encode(const tf::AttrValue& proto);

  std::shared_ptr<const Rep> rep_;
};

struct Attr {
  absl::string_view name;
  AttrValue value;
};

// Most nodes are Consts, which have two.
using Attrs = absl::InlinedVector<Attr, 2>;

// Null if there is none of that name.
inline const AttrValue* FindAttr(absl::Span<const Attr> attrs, absl::string_view name) {
  for (const Attr& attr : attrs) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

template <typename Predicate>
void EraseAttrsIf(Attrs& attrs, Predicate is_unwanted) {
  attrs.erase(std::remove_if(attrs.begin(), attrs.end(), is_unwanted), attrs.end());
}

inline void EraseAttr(Attrs& attrs, absl::string_view name) {
  EraseAttrsIf(attrs, [name](const Attr& attr) { return attr.name == name; });
}

}  // namespace graphfold
