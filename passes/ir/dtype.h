#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace graphfold {

// TensorFlow's element types, by their numbers on the wire. Other numbers occur
// too, and pass through.
enum class DType : int32_t {
  kInvalid = 0,
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kQint8 = 11,
  kQuint8 = 12,
  kQint32 = 13,
  kBfloat16 = 14,
  kQint16 = 15,
  kQuint16 = 16,
  kUint16 = 17,
  kComplex128 = 18,
  kHalf = 19,
  kResource = 20,
  kVariant = 21,
  kUint32 = 22,
  kUint64 = 23,
};

// Bytes per element, or 0 for a type that is no plain array, such as string.
size_t SizeOf(DType dtype);

// Float, double, half or bfloat16.
bool IsFloating(DType dtype);
// Signed or unsigned, but not quantized.
bool IsInteger(DType dtype);

// The name without "DT_", in lower case: "float", "int32".
std::string NameOf(DType dtype);

}  // namespace graphfold
