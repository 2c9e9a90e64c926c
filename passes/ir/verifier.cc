#include "passes/ir/verifier.h"

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

absl::Status VerifyConstant(absl::Span<const Attr> attrs) {
  const AttrValue* value = FindAttr(attrs, "value");
  if (value == nullptr || value->AsTensor() == nullptr)
    return InvalidArgument("it holds no tensor");
  const AttrValue* dtype = FindAttr(attrs, "dtype");
  const DType declared = dtype == nullptr ? DType::kInvalid : dtype->AsTypeOrInvalid();
  if (const DType held = value->AsTensor()->dtype(); declared != held) {
    return InvalidArgument("its dtype is ", NameOf(declared), ", but its tensor is ", NameOf(held));
  }
  return absl::OkStatus();
}

std::string Describe(const Node& node) {
  return absl::StrCat("node ", Quoted(node.name()), " (", Quoted(node.op_name()), ")");
}

absl::Status VerifyNode(const Node& node) {
  absl::Status status = VerifyAs(node, node.def(), node.attrs());
  for (const Input& input : node.inputs()) {
    if (input.node->erased())
      status = InvalidArgument("its input ", Quoted(input.node->name()), " is gone");
    if (input.port > 0 && input.port >= input.node->output_count().value_or(INT32_MAX))
      status =
          InvalidArgument("its input ", Quoted(input.node->name()), " has no output ", input.port);
  }
  if (node.op() == Op::k_Retval && node.requested() && !node.controls().empty())
    status = InvalidArgument("the result of a function waits for a node");
  return status.ok() ? status : WithContext(status, Describe(node));
}

bool EdgeFits(const Node& reader, int slot) {
  return TypeFits(reader.input(slot).dtype(), reader.input_type(slot));
}

std::optional<Link> UnfitInput(const Node& node) {
  for (int slot = 0; slot < node.input_count(); ++slot) {
    if (!EdgeFits(node, slot)) return Link{&node, slot};
  }
  return std::nullopt;
}

std::optional<Link> UnfitEdgeAt(const Node& node) {
  for (const Link& use : node.uses()) {
    if (!EdgeFits(*use.node, use.slot)) return use;
  }
  return UnfitInput(node);
}

absl::Status VerifyHasNoCycle(const Graph& graph) {
  const Node* node = graph.FindCycle();
  if (node == nullptr) return absl::OkStatus();
  return InvalidArgument("node ", Quoted(node->name()), " is on a cycle that is not a loop");
}

}  // namespace

absl::Status VerifyAs(const Node& node, const OpDef& def, absl::Span<const Attr> attrs) {
  if (def.op == Op::kNotInTable) return absl::OkStatus();
  const int inputs = def.TensorCount(def.inputs, attrs).value_or(-1);
  const int outputs = def.TensorCount(def.outputs, attrs).value_or(-1);
  if (inputs < 0 || outputs < 0)
    return InvalidArgument("an attribute that counts its inputs or outputs is missing or invalid");
  if (inputs != node.input_count()) {
    return InvalidArgument("its op takes ", inputs, " inputs, but it has ", node.input_count());
  }
  for (const Link& use : node.uses()) {
    if (const int port = use.node->input(use.slot).port; port >= outputs) {
      return InvalidArgument("it has ", outputs, " outputs, but ", Quoted(use.node->name()),
                             " reads output ", port);
    }
  }
  return def.op == Op::kConst ? VerifyConstant(attrs) : absl::OkStatus();
}

absl::Status Verify(const Graph& graph, const Cancellation& cancellation) {
  if (graph.types != Graph::Types::kUnchecked) return absl::OkStatus();
  bool types_fit = true;
  for (const Node* node : graph.ProducersFirst()) {
    GF_RETURN_IF_ERROR(cancellation.Check());
    GF_RETURN_IF_ERROR(VerifyNode(*node));
    types_fit = types_fit && !UnfitInput(*node);
  }
  GF_RETURN_IF_ERROR(VerifyHasNoCycle(graph));
  graph.types = types_fit ? Graph::Types::kFit : Graph::Types::kCameUnfit;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Link>> VerifyEdits(const Graph& graph, const NodeList& edited,
                                                const Cancellation& cancellation) {
  std::optional<Link> unfit;
  for (const Node* node : edited) {
    GF_RETURN_IF_ERROR(cancellation.Check());
    GF_RETURN_IF_ERROR(VerifyNode(*node));
    if (!unfit) unfit = UnfitEdgeAt(*node);
  }
  GF_RETURN_IF_ERROR(VerifyHasNoCycle(graph));
  return unfit;
}

absl::Status VerifyTypes(const NodeList& nodes) {
  for (const Node* node : nodes) {
    if (const std::optional<Link> unfit = UnfitInput(*node)) return TypeError(*unfit);
  }
  return absl::OkStatus();
}

absl::Status TypeError(Link edge) {
  const Node& reader = *edge.node;
  const Value input = reader.input(edge.slot);
  return InvalidArgument(Describe(reader), " takes ", NameOf(reader.input_type(edge.slot)),
                         " as input ", edge.slot, ", but gets ", NameOf(input.dtype()), " from ",
                         Quoted(input.node->name()));
}

}  // namespace graphfold
