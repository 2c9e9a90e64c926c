#include "passes/ir/dtype.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graphfold/tf/graph.pb.h"

namespace graphfold {

size_t SizeOf(DType dtype) {
  using enum DType;
  switch (dtype) {
    case kBool:
    case kInt8:
    case kUint8:
    case kQint8:
    case kQuint8:
      return 1;
    case kHalf:
    case kBfloat16:
    case kInt16:
    case kUint16:
    case kQint16:
    case kQuint16:
      return 2;
    case kFloat:
    case kInt32:
    case kUint32:
    case kQint32:
      return 4;
    case kDouble:
    case kInt64:
    case kUint64:
    case kComplex64:
      return 8;
    case kComplex128:
      return 16;
    default:
      return 0;
  }
}

bool IsFloating(DType dtype) {
  using enum DType;
  return dtype == kFloat || dtype == kDouble || dtype == kHalf || dtype == kBfloat16;
}

bool IsInteger(DType dtype) {
  using enum DType;
  return dtype == kInt32 || dtype == kInt64 || dtype == kInt16 || dtype == kInt8 ||
         dtype == kUint8 || dtype == kUint16 || dtype == kUint32 || dtype == kUint64;
}

std::string NameOf(DType dtype) {
  const int number = static_cast<int>(dtype);
  if (!tf::DataType_IsValid(number)) return absl::StrCat("type ", number);
  return absl::AsciiStrToLower(absl::StripPrefix(tf::DataType_Name(number), "DT_"));
}

}  // namespace graphfold
