#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/base/resources.h"
#include "passes/ir/graph.h"
#include "passes/ops/shape_facts.h"

// All that graphfold knows of an op beyond its signature is one record, in the file of the op's
// family. Passes ask the record, and keep no lists of ops. An op without one is left alone.
namespace graphfold {

enum Trait : uint32_t {
  // Each element of the output follows from the elements of the inputs in its place.
  kElementwise = 1 << 0,
  kCommutative = 1 << 1,
  // Add and AddV2, which are one op under two names.
  kAdds = 1 << 2,
  // Div and RealDiv, likewise for floats.
  kDivides = 1 << 3,
  // With a constant for one operand, it scales or shifts the other.
  kAffine = 1 << 4,
  // The output is the first input, and the op does nothing else.
  kPassesInput = 1 << 5,
  // The output holds the elements of the first input, in their order.
  kReshapes = 1 << 6,
  // An output may be the very buffer of an input, if the kernel finds nothing to do.
  kMayAlias = 1 << 7,
  // It writes into the buffer of its first input.
  kWritesInput = 1 << 8,
  // It reads the shape of its input, and not its value.
  kMeasuresShape = 1 << 9,
  // It may stand between the square root of a variance and the scale of a batch norm.
  kKeepsRoot = 1 << 10,
  kBatchNorm = 1 << 11,
  // FakeQuant, Dequantize and their kin, whose ranges later tools need.
  kQuantizes = 1 << 12,
  // A placeholder of any kind.
  kTakesFeed = 1 << 13,
  // Any op of TensorFlow 1's branches and loops.
  kControlFlow = 1 << 14,
  // Its predicate picks one of its outputs, inputs or functions.
  kChooses = 1 << 15,
  kCallsFunctions = 1 << 16,
  // It runs its functions in turns, each on the results of the last.
  kLoops = 1 << 17,
  // A variable of the resource or the reference kind.
  kIsVariable = 1 << 18,
  // Though stateful, it changes nothing that another node could observe.
  kOnlyReadsState = 1 << 19,
  // Though it may not be marked stateful, running it matters.
  kChecks = 1 << 20,
  // It gives random numbers in [0, 1).
  kDrawsUniform = 1 << 21,
  // It writes its second input to the variable that is its first, or adds or subtracts it.
  kUpdatesVariable = 1 << 22,
  // It replaces the contents of the variable or table that is its first input.
  kFillsState = 1 << 23,
  // A table that is useless until it is filled.
  kStaticTable = 1 << 24,
  // Each run of the op makes a new table.
  kAnonymousTable = 1 << 25,
  // Grappler puts its first input in its place, where it does nothing or two of its kind cancel.
  kMayBeIdle = 1 << 26,
  // Only its evaluator can tell how long its output is.
  kSizedByValues = 1 << 27,
  // It gives the handle of a variable or table. Whatever needs it to have run reads that handle.
  kMakesHandle = 1 << 28,
  // It works on each vector along the last axis by itself.
  kAlongLastAxis = 1 << 29,
};

struct Evaluation;
using Evaluator = std::vector<Tensor> (*)(const Evaluation&);

// An op on one or two numbers; a unary one ignores `b`. Null where the op has no such type.
struct Arithmetic {
  double (*real)(double a, double b) = nullptr;
  // Nothing where TensorFlow fails, or leaves the result undefined.
  std::optional<int64_t> (*whole)(int64_t a, int64_t b) = nullptr;
  // `real` on a row of floats, each rounded once. An operand with a step of 0 is repeated.
  void (*floats)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count,
                 float* out) = nullptr;
};

// For each axis of an op's output, the axis of its input that it is, index for index;
// kMixedAxis if there is none.
using AxisMap = std::vector<int>;
inline constexpr int kMixedAxis = -1;

// How a scale and a shift per channel move from one side of an op to the other.
struct Crossing {
  // A shuffle trades channels for pixels, or pixels for channels.
  enum Form { kNone, kSameAxes, kAxisMap, kReshape, kShuffle, kStack, kConcat, kSplit, kSum };
  // What the op commutes with, besides a positive scale.
  enum Commutes { kPositiveScale = 0, kNegativeScale = 1, kShift = 2, kAnything = 3 };

  Form form = kNone;
  Commutes commutes = kAnything;
  // For kAxisMap and kStack. It may rely on the ranks of the op's input and output being known,
  // which means that the op's shape rule found its axes to be valid.
  std::optional<AxisMap> (*axes)(const Operands&) = nullptr;
};

// An op that is linear in its data and in its weights, and so can absorb a scale.
struct LayerForm {
  enum class Kind { kNone, kConvolution, kDepthwise, kTransposed, kMatrix };

  Kind kind = Kind::kNone;
  // Of the output and the weights; 0 for a batched product, which takes any from 2 up.
  int rank = 0;
  int data_slot = 0;
  // The attributes that transpose the data and the weights of a matrix product.
  absl::string_view transposes_data;
  absl::string_view transposes_weights;
};

// An op that hands a list of its inputs to functions.
struct CallForm {
  // The slot at which the list starts, and the attribute with its types.
  int first_argument = 0;
  absl::string_view types_attr;
  // The attributes that name the functions. A loop's body is the last.
  std::vector<absl::string_view> callee_attrs;
};

// What takes the place of an op on a variable or its handle, once that is a plain value.
struct ValueForm {
  Op op = Op::kNotInTable;
  absl::string_view type_attr;
  // How many outputs hand the handle on.
  int handles_out = 0;
};

// How an op that is not elementwise tells the axes of its data apart. With these parameters
// rearranged, it can work on the data in another layout.
struct AxisForm {
  enum Kind {
    kNone,
    // An input lists the axes that it works along.
    kNamedAxes,
    // The same, and those axes go unless `keep_dims` is set.
    kReducedAxes,
    // Inputs hold a row for each axis.
    kRowPerAxis,
    // The attribute `data_format` says where the channels are.
    kDataFormat,
  };

  // The first of those inputs.
  int SlotIn(const Node& node) const { return slot < 0 ? node.input_count() + slot : slot; }

  Kind kind = kNone;
  // It counts from the end if it is negative.
  int slot = 1;
  int slot_count = 1;
};

struct OpRecord {
  // The ops that the record describes, which are all alike.
  std::vector<Op> ops;
  uint32_t traits = 0;
  // An op with an evaluator needs a shape rule too.
  ShapeRule shape = nullptr;
  Evaluator evaluate = nullptr;
  // For the evaluators of elementwise ops and reductions.
  Arithmetic arithmetic;
  Crossing crossing;
  LayerForm layer;
  CallForm call;
  ValueForm on_value;
  AxisForm axes;
  // What the runtime calls for floats, if not `evaluate`. Its bits may differ on a CPU without
  // fused multiply-add, so constants are never folded with it.
  Evaluator run = nullptr;
  // The layer whose work an int8 op does. It has no form of its own: nothing may fold into it.
  std::optional<Op> in_float;
};

// Empty for an op that no family describes.
const OpRecord& RecordOf(Op op);

// Whether running a node of this op matters to others, even if they do not read it.
bool WritesState(const OpDef& def);

// Whether the op has any of `traits`.
inline bool HasTrait(Op op, uint32_t traits) { return (RecordOf(op).traits & traits) != 0; }
inline bool HasTrait(const Node& node, uint32_t traits) { return HasTrait(node.op(), traits); }
// Whether a node of `graph` has; this takes no scan.
bool HasTrait(const Graph& graph, uint32_t traits);
std::vector<Op> OpsWith(uint32_t traits);

// Whether input `slot` of `node`, which is elementwise or has an AxisForm, is data and no
// parameter.
bool IsDataSlot(const Node& node, int slot);

// The outputs of `node`, whose op has an evaluator, for these inputs. Each is computed in its own
// type, as TensorFlow would. Empty if TensorFlow would fail or its result is undefined, if an
// output would pass `most_bytes` or the budget, and on cancellation.
std::vector<Tensor> Evaluate(const Node& node, absl::Span<const Tensor> inputs, size_t most_bytes,
                             const Resources& resources);

}  // namespace graphfold
