#include "passes/transforms/saved_objects/weight_variables.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "passes/ops/op_record.h"
#include "passes/transforms/saved_objects/function_edits.h"

namespace graphfold {
namespace {

using Numbers = absl::btree_set<size_t>;

// By holder, the weights that it or a function that it calls needs.
absl::flat_hash_map<const Function*, Numbers> NeedsOf(const std::vector<WeightHolder>& holders) {
  absl::flat_hash_map<const Function*, Numbers> needs;
  for (const WeightHolder& holder : holders) {
    Numbers& own = needs[holder.function];
    for (const auto& [node, number] : holder.constants) own.insert(number);
  }
  for (bool grew = true; std::exchange(grew, false);) {
    const auto hand_on = [&](const Function* from, const Function* to) {
      if (from == to) return;
      Numbers& numbers = needs.at(to);
      const size_t before = numbers.size();
      numbers.insert(needs.at(from).begin(), needs.at(from).end());
      grew |= numbers.size() > before;
    };
    for (auto holder = holders.rbegin(); holder != holders.rend(); ++holder) {
      for (const CallSite& site : holder->sites) {
        for (const Function* callee : site.callees) hand_on(callee, site.callees.front());
        for (const Function* callee : site.callees) hand_on(site.callees.front(), callee);
        hand_on(site.callees.front(), holder->function);
      }
    }
  }
  return needs;
}

Op StatefulTwin(Op op) {
  using enum Op;
  constexpr std::pair<Op, Op> kTwins[] = {{kPartitionedCall, kStatefulPartitionedCall},
                                          {kStatelessIf, kIf},
                                          {kStatelessCase, kCase},
                                          {kStatelessWhile, kWhile}};
  const auto* twin = std::ranges::find(kTwins, op, &std::pair<Op, Op>::first);
  return twin == std::end(kTwins) ? op : twin->second;
}

void PassHandles(const CallSite& site, const std::vector<Value>& handles, Rewriter& rewriter) {
  const Node& call = *site.node;
  for (const Value handle : handles) rewriter.AppendInput(call, handle);
  if (handles.empty() || call.op() == Op::kNotInTable) return;
  const absl::string_view types_attr = RecordOf(call.op()).call.types_attr;
  const absl::Span<const DType> old_types = call.attr(types_attr)->AsTypes();
  std::vector<DType> types(old_types.begin(), old_types.end());
  types.resize(types.size() + handles.size(), DType::kResource);
  rewriter.SetAttr(call, types_attr, AttrValue::Types(types));
  rewriter.SetOp(call, NameOf(StatefulTwin(call.op())));
  if (!site.is_loop) return;
  // A loop returns the handles too.
  for (const char* name : {"output_shapes", "_output_shapes"}) {
    tf::AttrValue shapes;
    if (call.attr(name) != nullptr) call.attr(name)->ToProto(&shapes);
    if (shapes.list().shape_size() == 0) continue;
    for (size_t i = 0; i < handles.size(); ++i) shapes.mutable_list()->add_shape();
    rewriter.SetAttr(call, name, AttrValue::FromProto(shapes).value());
  }
}

SavedResource AddVariable(absl::string_view name, const StoredTensor& tensor, Rewriter& rewriter) {
  const Node& node = rewriter.Add(absl::StrCat("graphfold_weights/", name),
                                  {Op::kVarHandleOp,
                                   {},
                                   {{"dtype", AttrValue::Type(tensor.dtype())},
                                    {"shape", AttrValue::OfShape(tensor.shape())}}});
  rewriter.SetAttr(node, "shared_name", AttrValue::String(node.name()));
  return {&node, {absl::StrCat(node.name(), "/.ATTRIBUTES/VARIABLE_VALUE")}, {tensor}};
}

class VariableMaker {
 public:
  VariableMaker(std::vector<WeightHolder> holders, Model& model, const WeightIndex& weights)
      : holders_(std::move(holders)), needs_(NeedsOf(holders_)), model_(model), weights_(weights) {}

  WeightVariables Run() && {
    EditGraphOf(nullptr, model_, [&](Rewriter& rewriter) { AddVariables(rewriter); });
    for (const WeightHolder& holder : holders_) {
      for (const CallSite& site : holder.sites) {
        if (site.is_loop) loop_bodies_.insert(site.callees.back());
      }
    }
    for (const WeightHolder& holder : holders_) {
      if (needs_.at(holder.function).empty()) continue;
      EditGraphOf(holder.function, model_, [&](Rewriter& rewriter) { Convert(holder, rewriter); });
    }
    return std::move(made_);
  }

 private:
  void AddVariables(Rewriter& rewriter) {
    for (const WeightHolder& holder : holders_) {
      for (const auto& [node, number] : holder.constants) {
        const bool is_new = variable_of_.try_emplace(number, made_.variables.size()).second;
        if (is_new) made_.variables.push_back(AddVariable(node->name(), *node->value(), rewriter));
      }
    }
  }

  // One for each weight that `function` needs, in order.
  std::vector<Value> HandlesIn(Function* function, Rewriter& rewriter) {
    std::vector<Value> handles;
    std::vector<Parameter> parameters;
    for (const size_t number : needs_.at(function)) {
      const StoredTensor& tensor = weights_.tensors()[number];
      parameters.push_back(Parameter::OfVariable("weights", tensor.dtype(), tensor.shape()));
      handles.push_back(made_.variables[variable_of_.at(number)].node->output());
      made_.taken_by[function].push_back(variable_of_.at(number));
    }
    return function == nullptr ? handles : AppendArguments(*function, parameters, rewriter);
  }

  void Convert(const WeightHolder& holder, Rewriter& rewriter) {
    const std::vector<Value> handles = HandlesIn(holder.function, rewriter);
    absl::flat_hash_map<size_t, Value> handle_of;
    for (const size_t number : needs_.at(holder.function))
      handle_of.emplace(number, handles[handle_of.size()]);
    for (const auto& [node, number] : holder.constants) {
      const AttrValue dtype = AttrValue::Type(node->output_type());
      rewriter.Redefine(*node, {Op::kReadVariableOp, {handle_of.at(number)}, {{"dtype", dtype}}});
    }
    for (const CallSite& site : holder.sites) {
      std::vector<Value> passed;
      for (const size_t number : needs_.at(site.callees.front()))
        passed.push_back(handle_of.at(number));
      PassHandles(site, passed, rewriter);
    }
    if (holder.function == nullptr) return;
    if (loop_bodies_.contains(holder.function))
      AppendResults(*holder.function, handles, std::vector(handles.size(), DType::kResource),
                    rewriter);
    DeclareEffects(*holder.function, rewriter);
  }

  const std::vector<WeightHolder> holders_;
  const absl::flat_hash_map<const Function*, Numbers> needs_;
  Model& model_;
  const WeightIndex& weights_;
  absl::flat_hash_set<const Function*> loop_bodies_;
  absl::flat_hash_map<size_t, size_t> variable_of_;
  WeightVariables made_;
};

}  // namespace

WeightVariables MoveWeightsToVariables(std::vector<WeightHolder> holders,
                                       const WeightIndex& weights, Model& model) {
  return VariableMaker(std::move(holders), model, weights).Run();
}

}  // namespace graphfold
