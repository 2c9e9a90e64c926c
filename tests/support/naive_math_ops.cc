#include <algorithm>
#include <cmath>

#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

using Unary = double (*)(double);
using Binary = double (*)(double, double);

double Truth(bool value) { return value ? 1 : 0; }
double Plus(double a, double b) { return a + b; }
double Times(double a, double b) { return a * b; }
double Larger(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }
double Smaller(double a, double b) { return std::isnan(b) ? b : std::min(a, b); }

constexpr std::pair<const char*, Unary> kUnaryOps[] = {
    {"Neg", [](double x) { return -x; }},
    {"Abs", [](double x) { return std::abs(x); }},
    {"Sign", [](double x) { return Truth(x > 0) - Truth(x < 0); }},
    {"Square", [](double x) { return x * x; }},
    {"Sqrt", [](double x) { return std::sqrt(x); }},
    {"Rsqrt", [](double x) { return 1 / std::sqrt(x); }},
    {"Reciprocal", [](double x) { return 1 / x; }},
    {"Inv", [](double x) { return 1 / x; }},
    {"Exp", [](double x) { return std::exp(x); }},
    {"Log", [](double x) { return std::log(x); }},
    {"Log1p", [](double x) { return std::log1p(x); }},
    {"Floor", [](double x) { return std::floor(x); }},
    {"Ceil", [](double x) { return std::ceil(x); }},
    {"Round", [](double x) { return std::nearbyint(x); }},
    {"Tanh", [](double x) { return std::tanh(x); }},
    {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"Erf", [](double x) { return std::erf(x); }},
    {"Softplus", [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
    {"Relu", [](double x) { return Larger(x, 0); }},
    {"Softsign", [](double x) { return x / (1 + std::abs(x)); }},
    {"Erf", [](double x) { return std::erf(x); }},
    {"Erfc", [](double x) { return std::erfc(x); }},
    {"Relu6", [](double x) { return Smaller(Larger(x, 0), 6); }},
    {"Elu", [](double x) { return x < 0 ? std::expm1(x) : x; }},
    {"LogicalNot", [](double x) { return Truth(x == 0); }},
    {"ZerosLike", [](double) { return 0.0; }},
    {"OnesLike", [](double) { return 1.0; }},
    // Stands for an op that graphfold has never heard of.
    {"CustomOp", [](double x) { return std::sin(x); }},
};

constexpr std::pair<const char*, Binary> kBinaryOps[] = {
    {"Add", Plus},
    {"AddV2", Plus},
    {"Sub", [](double a, double b) { return a - b; }},
    {"Mul", Times},
    {"RealDiv", [](double a, double b) { return a / b; }},
    {"DivNoNan", [](double a, double b) { return b == 0 ? 0 : a / b; }},
    {"Div", [](double a, double b) { return a / b; }},
    {"FloorDiv", [](double a, double b) { return std::floor(a / b); }},
    {"FloorMod", [](double a, double b) { return a - b * std::floor(a / b); }},
    {"Pow", [](double a, double b) { return std::pow(a, b); }},
    {"Maximum", Larger},
    {"Minimum", Smaller},
    {"SquaredDifference", [](double a, double b) { return (a - b) * (a - b); }},
    {"Less", [](double a, double b) { return Truth(a < b); }},
    {"LessEqual", [](double a, double b) { return Truth(a <= b); }},
    {"Greater", [](double a, double b) { return Truth(a > b); }},
    {"GreaterEqual", [](double a, double b) { return Truth(a >= b); }},
    {"Equal", [](double a, double b) { return Truth(a == b); }},
    {"NotEqual", [](double a, double b) { return Truth(a != b); }},
    {"LogicalAnd", Smaller},
    {"LogicalOr", Larger},
    // Updates in frozen graphs, which give the new value and have no variable to change.
    {"AssignSub", [](double a, double b) { return a - b; }},
    {"AssignAdd", Plus},
    {"Assign", [](double, double b) { return b; }},
};

struct Reduction {
  const char* op;
  Binary combine;
  double start;
};

constexpr Reduction kReductions[] = {
    {"Sum", Plus, 0},           {"Mean", Plus, 0},          {"Prod", Times, 1}, {"All", Smaller, 1},
    {"Max", Larger, -INFINITY}, {"Min", Smaller, INFINITY}, {"Any", Larger, 0}};

Array Map(Array x, const std::function<double(double)>& function) {
  for (double& value : x.values) value = function(value);
  return Rounded(std::move(x));
}

Array Combine(const Array& a, const Array& b, Binary function, Type type) {
  Require(a.type == b.type, "the operands differ in type");
  return Generate(type, BroadcastDims(a.dims, b.dims),
                  [&](const Dims& i) { return function(BroadcastAt(a, i), BroadcastAt(b, i)); });
}

Array Reduce(const OpCall& call, const Reduction& reduction) {
  const Array& x = call[0];
  std::vector<bool> reduced(x.rank());
  for (const int64_t axis : call[1].Ints()) reduced[Axis(axis, x.rank())] = true;
  const auto collapse = [&](const Dims& full, int64_t filler) {
    Dims kept;
    for (size_t i = 0; i < full.size(); ++i) {
      if (!reduced[i] || call.Int("keep_dims") != 0) kept.push_back(reduced[i] ? filler : full[i]);
    }
    return kept;
  };
  Array out{x.type, collapse(x.dims, 1)};
  out.values.assign(Count(out.dims), reduction.start);
  ForEachIndex(x.dims, [&](const Dims& index) {
    double& total = out.At(collapse(index, 0));
    total = reduction.combine(total, x.At(index));
  });
  const double group =
      static_cast<double>(x.values.size()) / static_cast<double>(out.values.size());
  return Map(out, [&](double total) { return call.op == "Mean" ? total / group : total; });
}

Arrays Select(const OpCall& call) {
  Array condition = call[0];
  Require(call[1].type == call[2].type, "the operands differ in type");
  if (call.op == "Select") {
    Require(call[1].dims == call[2].dims, "Select does not broadcast");
    condition.dims.resize(call[1].dims.size(), 1);
  }
  const Dims dims = BroadcastDims(condition.dims, BroadcastDims(call[1].dims, call[2].dims));
  return {Generate(call[1].type, dims, [&](const Dims& i) {
    return BroadcastAt(call[BroadcastAt(condition, i) != 0 ? 1 : 2], i);
  })};
}

Arrays Softmax(const OpCall& call) {
  return {Generate(call[0].type, call[0].dims, [&](const Dims& index) {
    double sum = 0;
    Dims other = index;
    for (other.back() = 0; other.back() < call[0].dims.back(); ++other.back()) {
      sum += std::exp(call[0].At(other) - call[0].At(index));
    }
    return 1 / sum;
  })};
}

}  // namespace

void AddMathOps(OpTable& table) {
  for (const auto& [op, function] : kUnaryOps) {
    table[op] = [f = function](const OpCall& call) { return Arrays{Map(call[0], f)}; };
  }
  for (const auto& [op, function] : kBinaryOps) {
    table[op] = [f = function](const OpCall& call) {
      const Type type = IsOneOf(call.op, kPredicateOps) ? kBool : call[0].type;
      return Arrays{Combine(call[0], call[1], f, type)};
    };
  }
  for (const Reduction& reduction : kReductions) {
    table[reduction.op] = [&reduction](const OpCall& call) {
      return Arrays{Reduce(call, reduction)};
    };
  }
  table["Select"] = table["SelectV2"] = Select;
  table["Softmax"] = Softmax;
  table["LeakyRelu"] = [](const OpCall& call) {
    const double alpha = call.Number("alpha", 0.2F);
    return Arrays{Map(call[0], [&](double x) { return x < 0 ? alpha * x : x; })};
  };
  table["AddN"] = [](const OpCall& call) {
    Array sum = call[0];
    for (size_t i = 1; i < call.inputs.size(); ++i) sum = Combine(sum, call[i], Plus, sum.type);
    return Arrays{sum};
  };
  table["Cast"] = [](const OpCall& call) {
    Require(call.Int("SrcT") == call[0].type, "SrcT is not the type of the input");
    return Arrays{Rounded({static_cast<Type>(call.Int("DstT")), call[0].dims, call[0].values})};
  };
}

}  // namespace graphfold::test
