#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "passes/ir/node.h"

namespace graphfold {

// The reasons of report.proto, without its generated header. The report checks
// at compile time that the two agree.
enum class Reason {
  kNotAttempted = 1,
  kTrainingMode,
  kParametersNotConstant,
  kMalformed,
  kStatisticsInUse,
  kNoLayer,
  kValueShared,
  kValueRequested,
  kValueFed,
  kWeightsNotConstant,
  kWeightsQuantized,
  kNotPerChannel,
  kShapeUnknown,
  kDoesNotCommute,
  kZeroPadding,
  kNotFinite,
  kPrecisionLoss,
  kDeviceMismatch,
  kInsideFunction,
  kModeChosenAtRunTime,
  kMovingAveragesNotFound,
  kResultUnused,
  kTooLarge,
  kWrittenInPlace,
  // Any other cause, which the refusal words itself. The report groups these into notes.
  kOther,
};

// Why a rewrite was not made. The report words the message and the advice.
struct Refusal {
  Reason reason;
  const Node* blocker;
  // For kOther: a literal that completes "because".
  const char* cause = nullptr;
};

inline Refusal Because(const char* cause) { return {Reason::kOther, nullptr, cause}; }

// A plan, or why there is none.
template <typename T>
class OrRefusal {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a function returns either.
  OrRefusal(T value) : outcome_(std::move(value)) {}
  OrRefusal(Refusal refusal) : outcome_(refusal) {}
  // NOLINTEND(google-explicit-constructor)

  bool ok() const { return outcome_.index() == 0; }
  const Refusal& refusal() const { return *std::get_if<Refusal>(&outcome_); }
  const T& operator*() const { return *operator->(); }
  T& operator*() { return *operator->(); }
  const T* operator->() const { return std::get_if<T>(&outcome_); }
  T* operator->() { return std::get_if<T>(&outcome_); }

 private:
  std::variant<T, Refusal> outcome_;
};

}  // namespace graphfold
