#include "passes/transforms/saved_objects/shared_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "passes/rewrite/identities.h"
#include "passes/transforms/saved_objects/function_edits.h"

namespace graphfold {
namespace {

Function& AddWeightFunction(const std::vector<size_t>& numbers, const WeightIndex& weights,
                            Module& module) {
  Function& function = AddFunction("graphfold_weights", module);
  EditGraphOf(&function, module, [&](Rewriter& rewriter) {
    std::vector<Value> values;
    std::vector<DType> dtypes;
    for (const size_t number : numbers) {
      values.push_back(rewriter.Add("weights", Constant(weights.tensors()[number])).output());
      dtypes.push_back(values.back().dtype());
    }
    AppendResults(function, values, dtypes, rewriter);
  });
  return function;
}

void ReadFrom(Function& source, const std::vector<size_t>& numbers, const WeightHolder& holder,
              Rewriter& rewriter) {
  const Node& call = rewriter.Add("shared_weights", CallOf(source, {}));
  for (const auto& [node, number] : holder.constants) {
    const auto place = std::ranges::lower_bound(numbers, number);
    if (place == numbers.end() || *place != number) continue;
    const Value value = call.output(static_cast<int>(place - numbers.begin()));
    rewriter.Redefine(*node, Typed(Op::kIdentity, value.dtype(), {value}));
    BypassIdentity(*node, rewriter);
  }
}

}  // namespace

void ShareWeights(const std::vector<WeightHolder>& holders, const WeightIndex& weights,
                  Module& module) {
  std::map<size_t, std::set<size_t>> holders_of_weight;
  for (size_t i = 0; i < holders.size(); ++i) {
    for (const auto& [node, number] : holders[i].constants) holders_of_weight[number].insert(i);
  }
  // Python is slow to load a function, so one serves all weights with the same holders.
  std::map<std::set<size_t>, std::vector<size_t>> groups;
  for (const auto& [number, indices] : holders_of_weight) {
    if (indices.size() > 1) groups[indices].push_back(number);
  }
  for (const auto& group : groups) {
    Function& source = AddWeightFunction(group.second, weights, module);
    for (const size_t i : group.first) {
      EditGraphOf(holders[i].function, module, [&](Rewriter& rewriter) {
        ReadFrom(source, group.second, holders[i], rewriter);
      });
    }
  }
}

}  // namespace graphfold
