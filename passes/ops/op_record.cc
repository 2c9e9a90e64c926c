#include "passes/ops/op_record.h"

#include <algorithm>
#include <iterator>

#include "passes/ops/families.h"

namespace graphfold {
namespace {

struct Table {
  Table() {
    for (const auto family : kFamilies) {
      std::ranges::move(family(), std::back_inserter(records));
    }
    for (size_t index = 0; index < records.size(); ++index) {
      for (const Op op : records[index].ops) index_of[static_cast<size_t>(op)] = index;
    }
  }

  // The first is the empty one.
  std::vector<OpRecord> records = {OpRecord()};
  std::vector<size_t> index_of = std::vector<size_t>(static_cast<size_t>(Op::kNotInTable) + 1);
};

const Table& TheTable() {
  static const Table* const table = new Table();
  return *table;
}

}  // namespace

const OpRecord& RecordOf(Op op) {
  const Table& table = TheTable();
  return table.records[table.index_of[static_cast<size_t>(op)]];
}

bool WritesState(const OpDef& def) {
  if (HasTrait(def.op, kControlFlow | kOnlyReadsState)) return false;
  if (def.op == Op::k_Arg || def.op == Op::k_Retval) return false;
  const auto names_function = [](const AttrDef& attr) {
    return attr.type == "func" || attr.type == "list(func)";
  };
  // What a function does is not looked into.
  return HasTrait(def.op, kChecks) || def.stateful ||
         std::ranges::any_of(def.inputs, &ArgDef::is_ref) ||
         std::ranges::any_of(def.attrs, names_function);
}

bool IsDataSlot(const Node& node, int slot) {
  if (HasTrait(node, kElementwise)) return true;
  const OpRecord& record = RecordOf(node.op());
  const int parameter = record.axes.SlotIn(node);
  if (record.crossing.form == Crossing::kConcat) return slot != parameter;
  return slot == (parameter == 0 ? 1 : 0);
}

std::vector<Op> OpsWith(uint32_t traits) {
  std::vector<Op> ops;
  for (const OpRecord& record : TheTable().records) {
    if ((record.traits & traits) != 0) ops.insert(ops.end(), record.ops.begin(), record.ops.end());
  }
  return ops;
}

bool HasTrait(const Graph& graph, uint32_t traits) {
  return std::ranges::any_of(graph.Ops(), [traits](Op op) { return HasTrait(op, traits); });
}

}  // namespace graphfold
