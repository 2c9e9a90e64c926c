#include "passes/ir/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/shape_proto.h"
#include "passes/ir/wire.h"
#include "passes/kernels/scale.h"

namespace graphfold {
namespace {

using tf::TensorProto;
using tf::TensorShapeProto;

// Below this, weights are scaled into the writer's own buffer.
constexpr size_t kSmallestLazyContent = 1024;

class ScaledBytes : public LazyBytes {
 public:
  ScaledBytes(SharedBytes weights, FloatFormat format, const ChannelFactors& scaling)
      : weights_(std::move(weights)),
        width_(SizeOf(format)),
        scaler_(format, scaling.factors, scaling.inner) {}

  size_t size() const override { return weights_.size(); }

  void CopyTo(size_t offset, size_t size, char* out) const override {
    // The range may begin and end inside an element.
    const size_t head = std::min(size, (width_ - offset % width_) % width_);
    const size_t whole = (size - head) / width_;
    const size_t done = head + whole * width_;
    CopyWithinElement(offset, head, out);
    scaler_.Scale(weights_.data(), (offset + head) / width_, whole, out + head);
    CopyWithinElement(offset + done, size - done, out + done);
  }

 private:
  void CopyWithinElement(size_t offset, size_t size, char* out) const {
    if (size == 0) return;
    std::array<char, sizeof(double)> element;
    scaler_.Scale(weights_.data(), offset / width_, 1, element.data());
    std::memcpy(out, element.data() + offset % width_, size);
  }

  SharedBytes weights_;
  size_t width_;
  ChannelScaler scaler_;
};

// The typed list of a TensorProto. Each scalar of the tensor, of which a complex
// element has two, is the low bytes of one item.
struct ValueList {
  template <typename T>
  explicit ValueList(const google::protobuf::RepeatedField<T>& field, size_t per_element = 1)
      : items(reinterpret_cast<const char*>(field.data())),
        stride(sizeof(T) * per_element),
        count(field.size() / per_element) {}

  const char* items;
  size_t stride;
  size_t count;
};

ValueList ListOf(const TensorProto& proto, DType dtype) {
  using enum DType;
  switch (dtype) {
    case kFloat:
      return ValueList(proto.float_val());
    case kDouble:
      return ValueList(proto.double_val());
    case kHalf:
    case kBfloat16:
      return ValueList(proto.half_val());
    case kInt64:
      return ValueList(proto.int64_val());
    case kUint32:
      return ValueList(proto.uint32_val());
    case kUint64:
      return ValueList(proto.uint64_val());
    case kBool:
      return ValueList(proto.bool_val());
    case kComplex64:
      return ValueList(proto.scomplex_val(), 2);
    case kComplex128:
      return ValueList(proto.dcomplex_val(), 2);
    default:
      return ValueList(proto.int_val());
  }
}

bool Parse(const SharedBytes& bytes, TensorProto& proto) {
  return proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

// False unless the shape is nothing but sizes, as exporters write it.
bool ReadPlainShape(absl::string_view proto, Shape& shape) {
  WireReader dims(proto);
  while (dims.Next()) {
    if (!dims.IsBytes(TensorShapeProto::kDimFieldNumber)) return false;
    shape.push_back(0);
    WireReader dim(dims.bytes());
    while (dim.Next()) {
      if (!dim.IsVarint(TensorShapeProto::Dim::kSizeFieldNumber)) return false;
      shape.back() = static_cast<int64_t>(dim.varint());
    }
    if (!dim.ok()) return false;
  }
  return dims.ok();
}

size_t ShapeWireSize(const Shape& shape) {
  size_t bytes = 0;
  for (const int64_t size : shape) bytes += FieldSize(VarintFieldSize(size));
  return bytes;
}

}  // namespace

FloatFormat FormatOf(DType dtype) {
  switch (dtype) {
    case DType::kHalf:
      return FloatFormat::kHalf;
    case DType::kBfloat16:
      return FloatFormat::kBfloat16;
    case DType::kFloat:
      return FloatFormat::kFloat;
    default:
      return FloatFormat::kDouble;
  }
}

bool FitIn(DType dtype, absl::Span<const double> values) {
  const double limit = LargestFinite(FormatOf(dtype));
  return std::ranges::all_of(values, [limit](double value) { return std::fabs(value) <= limit; });
}

StoredTensor::StoredTensor(const Tensor& tensor)
    : dtype_(tensor.dtype()), shape_(tensor.shape()), content_(tensor.bytes()) {}

absl::StatusOr<StoredTensor> StoredTensor::FromWire(const SharedBytes& proto) {
  StoredTensor tensor;
  tensor.wire_ = proto;
  absl::string_view content;
  bool plain = true;
  WireReader reader(proto.view());
  while (reader.Next()) {
    if (reader.IsVarint(TensorProto::kDtypeFieldNumber)) {
      tensor.dtype_ = static_cast<DType>(reader.varint());
    } else if (reader.IsBytes(TensorProto::kTensorContentFieldNumber)) {
      content = reader.bytes();
    } else if (!reader.IsBytes(TensorProto::kTensorShapeFieldNumber) ||
               !ReadPlainShape(reader.bytes(), tensor.shape_)) {
      plain = false;
    }
  }
  if (!reader.ok()) return InvalidArgument("a tensor is damaged");
  if (!plain) {
    TensorProto parsed;
    if (!Parse(proto, parsed)) return InvalidArgument("a tensor is damaged");
    tensor.shape_.clear();
    for (const auto& dim : parsed.tensor_shape().dim()) tensor.shape_.push_back(dim.size());
  }

  if (SizeOf(tensor.dtype_) == 0) return tensor;
  const std::optional<int64_t> count = ElementCount(tensor.shape_);
  if (!content.empty() || !count) {
    tensor.content_ = proto.Share(content);
    if (!count || content.size() != *count * SizeOf(tensor.dtype_)) {
      return Tensor::View(tensor.dtype_, tensor.shape_, *tensor.content_).status();
    }
  }
  return tensor;
}

absl::StatusOr<StoredTensor> StoredTensor::OfStrings(const Shape& shape,
                                                     absl::Span<const absl::string_view> values) {
  TensorProto proto;
  proto.set_dtype(tf::DT_STRING);
  *proto.mutable_tensor_shape() = ShapeProto(shape);
  for (const absl::string_view value : values) proto.add_string_val(value.data(), value.size());
  if (proto.ByteSizeLong() > kLargestMessage) return PastLimit("it is past protobuf's 2 GiB");
  return FromWire(SharedBytes(proto.SerializeAsString()));
}

std::vector<std::string> StoredTensor::Strings() const {
  TensorProto parsed;
  if (dtype_ == DType::kString) Parse(wire_, parsed);  // As it did in FromWire().
  return {parsed.string_val().begin(), parsed.string_val().end()};
}

absl::StatusOr<Tensor> StoredTensor::Load(const MemoryBudget& budget) const {
  if (is_loaded() || SizeOf(dtype_) == 0) {
    return Tensor::View(dtype_, shape_, content_.value_or(SharedBytes()));
  }
  GF_ASSIGN_OR_RETURN(Buffer buffer, budget.Allocate(dense_bytes()));
  if (scaling_) {
    ScaledContent()->CopyTo(0, buffer.size(), buffer.data());
    return Tensor::View(dtype_, shape_, std::move(buffer).Freeze());
  }
  TensorProto parsed;
  Parse(wire_, parsed);  // As it did in FromWire().
  const ValueList list = ListOf(parsed, dtype_);
  const size_t width = SizeOf(dtype_);
  if (list.count == 0) {
    std::memset(buffer.data(), 0, buffer.size());
  } else {
    for (size_t i = 0; i * width < buffer.size(); ++i) {  // The last value repeats.
      std::memcpy(buffer.data() + i * width, list.items + std::min(i, list.count - 1) * list.stride,
                  width);
    }
  }
  return Tensor::View(dtype_, shape_, std::move(buffer).Freeze());
}

absl::StatusOr<StoredTensor> StoredTensor::Scaled(ChannelFactors scaling,
                                                  const MemoryBudget& budget) const {
  StoredTensor scaled;
  scaled.dtype_ = dtype_;
  scaled.shape_ = shape_;
  if (scaling_ && scaling_->pass == scaling.pass && scaling_->inner == scaling.inner &&
      scaling_->factors.size() == scaling.factors.size()) {
    std::vector<double> products = scaling.factors;
    for (size_t i = 0; i < products.size(); ++i) products[i] *= scaling_->factors[i];
    if (FitIn(DType::kDouble, products)) {
      scaling.factors = std::move(products);
      scaled.content_ = content_;
    }
  }
  if (is_loaded()) scaled.content_ = content_;
  if (!scaled.content_) {
    GF_ASSIGN_OR_RETURN(const Tensor loaded, Load(budget));
    scaled.content_ = loaded.bytes();
  }
  scaled.scaling_ = std::make_shared<const ChannelFactors>(std::move(scaling));
  return scaled;
}

std::pair<Tensor, const ChannelFactors&> StoredTensor::Unscaled() const {
  return {*Tensor::View(dtype_, shape_, *content_), *scaling_};
}

Lineage StoredTensor::lineage() const {
  if (lineage_.source != nullptr) return lineage_;
  return {content_ ? content_->data() : wire_.data(), lineage_.has_root};
}

StoredTensor StoredTensor::WithLineage(Lineage lineage) const {
  StoredTensor marked = *this;
  marked.lineage_ = lineage;
  return marked;
}

std::shared_ptr<const LazyBytes> StoredTensor::ScaledContent() const {
  return std::make_shared<const ScaledBytes>(*content_, FormatOf(dtype_), *scaling_);
}

void StoredTensor::WriteHeader(char* out) const {
  WireWriter header(out);
  header.Varint(TensorProto::kDtypeFieldNumber, static_cast<uint32_t>(dtype_));
  header.Header(TensorProto::kTensorShapeFieldNumber, ShapeWireSize(shape_));
  for (const int64_t size : shape_) {
    header.Header(TensorShapeProto::kDimFieldNumber, VarintFieldSize(size));
    header.Varint(TensorShapeProto::Dim::kSizeFieldNumber, size);
  }
  header.Header(TensorProto::kTensorContentFieldNumber, content_->size());
}

size_t StoredTensor::WireSize() const {
  if (!wire_.empty() || !content_) return wire_.size();
  return VarintFieldSize(static_cast<uint32_t>(dtype_)) + FieldSize(ShapeWireSize(shape_)) +
         FieldSize(content_->size());
}

void StoredTensor::AppendWire(Rope& out) const {
  if (!wire_.empty() || !content_) return out.Append(wire_);
  WriteHeader(out.Extend(WireSize() - content_->size()));
  AppendContent(out);
}

void StoredTensor::AppendContent(Rope& out) const {
  if (!scaling_ || content_->empty()) return out.Append(*content_);
  if (content_->size() >= kSmallestLazyContent) return out.Append(ScaledContent());
  const size_t size = content_->size();
  ScaledBytes(*content_, FormatOf(dtype_), *scaling_).CopyTo(0, size, out.Extend(size));
}

}  // namespace graphfold
