// Ops that hand values on: to the next node, into a branch or loop, or to a function.

#include <algorithm>
#include <utility>

#include "graphfold/tf/graph.pb.h"
#include "passes/ops/families.h"

namespace graphfold {
namespace {

namespace shape {

// Control flow hands on sizes, but not `ints`: past a Switch nothing is constant.
OutputFacts SameValue(const Operands& in) { return {{in.shape(0), in.sizes(0)}}; }

OutputFacts BothBranches(const Operands& in) { return {SameValue(in)[0], SameValue(in)[0]}; }

OutputFacts EachValue(const Operands& in) { return in.inputs; }

PartialShape EitherShape(const Operands& in) {
  PartialShape common = in.inputs.empty() ? std::nullopt : in.shape(0);
  for (const ShapeFacts& input : in.inputs) {
    if (!common || !input.shape || input.shape->size() != common->size()) return std::nullopt;
    for (size_t i = 0; i < common->size(); ++i) {
      if ((*input.shape)[i] != (*common)[i]) (*common)[i] = kUnknownSize;
    }
  }
  return common;
}

// A While declares the shapes that hold in every turn. One that its first turn belies is stale.
OutputFacts LoopInvariants(const Operands& in) {
  tf::AttrValue declared;
  in.node.attr("output_shapes")->ToProto(&declared);
  if (declared.list().shape_size() != std::ssize(in.inputs)) return {};
  const auto fits = [](int64_t size, int64_t first) {
    return size < 0 || first < 0 || size == first;
  };
  OutputFacts outputs(in.inputs.size());
  for (int slot = 0; slot < std::ssize(outputs); ++slot) {
    if (declared.list().shape(slot).unknown_rank() || !in.shape(slot)) continue;
    Shape shape;
    for (const auto& dim : declared.list().shape(slot).dim())
      shape.push_back(std::max(dim.size(), kUnknownSize));
    if (std::ranges::equal(shape, *in.shape(slot), fits)) outputs[slot].shape = shape;
  }
  return outputs;
}

}  // namespace shape

OpRecord Call(std::vector<Op> ops, uint32_t traits, CallForm form, ShapeRule rule = nullptr) {
  return {.ops = std::move(ops),
          .traits = kCallsFunctions | kMayAlias | traits,
          .shape = rule,
          .call = std::move(form)};
}

}  // namespace

std::vector<OpRecord> ControlFlowOps() {
  using enum Op;
  constexpr uint32_t kForwards = kPassesInput | kMayAlias | kMayBeIdle;
  constexpr uint32_t kRoutes = kControlFlow | kMayAlias;
  constexpr Crossing kTransparent = {Crossing::kSameAxes};
  // clang-format off
  return {
      {.ops = {kIdentity}, .traits = kForwards | kReshapes, .shape = shape::SameValue,
       .on_value = {kIdentity, "T", 1}},
      {.ops = {kRefIdentity}, .traits = kOnlyReadsState | kMayAlias, .shape = shape::SameValue,
       .on_value = {kIdentity, "T", 1}},
      {{kSnapshot}, kForwards & ~kMayBeIdle, shape::SameValue, nullptr, {}, kTransparent},
      {{kStopGradient, kPreventGradient}, kForwards, shape::SameValue, nullptr, {}, kTransparent},
      {{kIdentityN}, kMayAlias, shape::EachValue},
      {{kEnsureShape}, kMayAlias, SameShape, nullptr, {}, kTransparent},
      {{kCheckNumerics}, kChecks | kMayAlias, SameShape, nullptr, {}, kTransparent},
      {{kAbort}, kChecks},
      {{kPlaceholder, kPlaceholderV2}, kTakesFeed},
      {{kPlaceholderWithDefault}, kTakesFeed | kMayAlias},

      {.ops = {kSwitch, kRefSwitch}, .traits = kRoutes | kChooses, .shape = shape::BothBranches,
       .on_value = {kSwitch, "T", 2}},
      {.ops = {kEnter, kRefEnter}, .traits = kRoutes, .shape = shape::SameValue,
       .on_value = {kEnter, "T", 1}},
      {.ops = {kMerge, kRefMerge}, .traits = kRoutes, .shape = OneShape<shape::EitherShape>,
       .on_value = {kMerge, "T", 1}},
      {.ops = {kExit, kRefExit}, .traits = kRoutes, .shape = shape::SameValue,
       .on_value = {kExit, "T", 1}},
      {.ops = {kNextIteration, kRefNextIteration}, .traits = kRoutes,
       .on_value = {kNextIteration, "T", 1}},
      {{kLoopCond, kControlTrigger}, kRoutes},

      Call({kPartitionedCall, kStatefulPartitionedCall}, 0, {0, "Tin", {"f"}}),
      Call({kIf, kStatelessIf}, kChooses, {1, "Tin", {"then_branch", "else_branch"}}),
      Call({kCase, kStatelessCase}, kChooses, {1, "Tin", {"branches"}}),
      Call({kWhile, kStatelessWhile}, kLoops, {0, "T", {"cond", "body"}}, shape::LoopInvariants),
  };
  // clang-format on
}

}  // namespace graphfold
