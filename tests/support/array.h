#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace graphfold::test {

// TensorFlow's numbers for the element types.
enum Type : int {
  kF32 = 1,
  kF64 = 2,
  kI32 = 3,
  kU8 = 4,
  kI16 = 5,
  kI8 = 6,
  kString = 7,
  kI64 = 9,
  kBool = 10,
  kQuint8 = 12,
  kBf16 = 14,
  kU16 = 17,
  kF16 = 19,
  kResource = 20,
  kU32 = 22,
  kU64 = 23,
};

using Dims = std::vector<int64_t>;

// The interpreter's tensor. Elements of every type are held as doubles.
struct Array {
  Type type = kF32;
  Dims dims;
  std::vector<double> values;
  // On the side of a Switch that was not taken.
  bool dead = false;
  // Of the floats that it was computed from: the largest distance from 1 to the next value among
  // their types, and the largest error that rounding one of them to a 16-bit type can make.
  double epsilon = 0;
  double largest_rounding = 0;

  int64_t rank() const { return std::ssize(dims); }
  // Throws if `index` is outside the array.
  double At(const Dims& index) const;
  double& At(const Dims& index);
  Dims Ints() const { return {values.begin(), values.end()}; }
};

// Throws std::runtime_error unless `condition` holds.
void Require(bool condition, const std::string& message);
void Require(bool condition, const char* message);

bool IsFloat(Type type);
// Bytes per element, or 0 for a type that is no plain array.
int Width(Type type);
int64_t Count(const Dims& dims);

// `array` with each value moved to the nearest of its type.
Array Rounded(Array array);
void ForEachIndex(const Dims& dims, const std::function<void(const Dims&)>& visit);
Array Generate(Type type, const Dims& dims, const std::function<double(const Dims&)>& element);

// An element as it is stored, in the low Width(type) bytes.
uint64_t ToBits(Type type, double value);
double FromBits(Type type, uint64_t bits);

// Fills in `epsilon` and `largest_rounding` for the result of an op on `inputs`.
void TrackRounding(const std::vector<Array>& inputs, Array& result);

// Empty if the arrays agree to within `tolerance` times their largest magnitude, or to `slack`.
std::string Difference(const Array& expected, const Array& actual, double tolerance,
                       double slack = 0);

}  // namespace graphfold::test
