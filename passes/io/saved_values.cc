#include "passes/io/saved_values.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_body.h"

namespace graphfold {
namespace {

using BodyNode = FunctionBody::BodyNode;
using Source = FunctionBody::Source;
using Requests = SavedValues::Requests;

constexpr char kUntraceable[] = "it is restored by ops that graphfold cannot follow";

// One call of a function, or the graph itself.
struct Frame {
  const FunctionBody& body;
  const Frame* caller = nullptr;
  const BodyNode* call = nullptr;
  int depth = 0;
};

// The output that a value comes from, behind Identity nodes and arguments.
struct Origin {
  const Frame* frame;
  Source source;

  const BodyNode& node() const { return frame->body.nodes[source.index]; }
};

Origin OriginOf(const Frame& frame, Source source) {
  // No restore op has such a chain, but a function may have a cycle.
  constexpr int kMaxIdentities = 64;
  Origin origin{&frame, source};
  for (int identities = 0;; ++identities) {
    while (origin.source.port == Source::kArgument) {
      origin = {origin.frame->caller, origin.frame->call->inputs[origin.source.index]};
    }
    const BodyNode& node = origin.node();
    if (node.def->op != Op::kIdentity || node.inputs.empty() || identities == kMaxIdentities) {
      return origin;
    }
    origin.source = node.inputs.front();
  }
}

// How many tensors an op puts into its first input; 0 if we do not know the op.
size_t AssignedCount(Op op) {
  if (op == Op::kAssign || op == Op::kAssignVariableOp) return 1;
  return op == Op::kLookupTableImport || op == Op::kLookupTableImportV2 ? 2 : 0;
}

bool Fits(const Shape& shape, const PartialShape& declared, const Node& variable) {
  // The oldest variables write an unknown shape as a scalar's.
  if (!declared || (declared->empty() && variable.op() == Op::kVariable)) return true;
  return std::equal(shape.begin(), shape.end(), declared->begin(), declared->end(),
                    [](int64_t size, int64_t wanted) { return wanted < 0 || size == wanted; });
}

PartialShape DeclaredShape(const Node& variable) {
  const AttrValue* attr = variable.attr("shape");
  return attr != nullptr && attr->AsShape() != nullptr ? *attr->AsShape() : std::nullopt;
}

// `value` as it is, if it cannot have the shape of `variable`.
StoredTensor Reshaped(const StoredTensor& value, const Node& variable) {
  const PartialShape shape = DeclaredShape(variable);
  if (!shape || !value.is_loaded()) return value;
  const absl::StatusOr<Tensor> reshaped =
      Tensor::View(value.dtype(), *shape, value.Load(MemoryBudget())->bytes());
  return reshaped.ok() ? StoredTensor(*reshaped) : value;
}

absl::Status CheckFits(const StoredTensor& value, const Node& variable) {
  const DType dtype = variable.TypeAttr("dtype").value_or(DType::kInvalid);
  const PartialShape shape = DeclaredShape(variable);
  if (value.dtype() == dtype && Fits(value.shape(), shape, variable)) return absl::OkStatus();
  return InvalidArgument("it is ", NameOf(dtype), shape ? ShapeText(*shape) : "",
                         ", but the checkpoint has ", NameOf(value.dtype()),
                         ShapeText(value.shape()));
}

struct Assignment {
  const Node* target;
  Requests requests;
};

// Follows tensors from RestoreV2 nodes to the variables and tables that get them.
class RestoreTracer {
 public:
  static absl::StatusOr<std::vector<Assignment>> Trace(const Graph& graph, NodeList roots,
                                                       const Resources& resources) {
    RestoreTracer tracer(graph, std::move(roots), resources);
    GF_RETURN_IF_ERROR(tracer.Visit({tracer.top_.body}));
    return std::move(tracer.assignments_);
  }

 private:
  RestoreTracer(const Graph& graph, NodeList roots, const Resources& resources)
      : graph_(graph), top_(GraphBody::Above(graph, std::move(roots))), resources_(resources) {}

  absl::Status Visit(const Frame& frame) {
    visited_ += frame.caller != nullptr ? frame.body.nodes.size() : 0;
    if (visited_ > resources_.limits.max_inlined_nodes ||
        frame.depth > resources_.limits.max_nesting) {
      return PastLimit("the restore op calls too many functions");
    }
    for (const BodyNode& node : frame.body.nodes) {
      GF_RETURN_IF_ERROR(resources_.cancellation.Check());
      if (const std::optional<FunctionBody> callee = Callee(node)) {
        GF_RETURN_IF_ERROR(Visit({*callee, &frame, &node, frame.depth + 1}));
      } else if (node.def->op != Op::kIdentity) {
        Record(frame, node);
      }
    }
    return absl::OkStatus();
  }

  std::optional<FunctionBody> Callee(const BodyNode& node) const {
    absl::string_view name = node.def->name;
    if (node.def->op == Op::kStatefulPartitionedCall || node.def->op == Op::kPartitionedCall) {
      const AttrValue* named = FindAttr(node.attrs, "f");
      if (named != nullptr && !named->functions().empty()) name = named->functions().front();
    }
    const Function* function = graph_.library().Find(name);
    if (function == nullptr) return std::nullopt;
    absl::StatusOr<FunctionBody> body = FunctionBody::Of(*function, node.attrs, graph_);
    if (!body.ok() || body->argument_names.size() != node.inputs.size()) return std::nullopt;
    return *std::move(body);
  }

  // Notes each variable, table or other resource of the graph that `node` touches.
  void Record(const Frame& frame, const BodyNode& node) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const Origin origin = OriginOf(frame, node.inputs[slot]);
      if (origin.frame->caller != nullptr) continue;
      const Node& target = *top_.nodes[origin.source.index];
      if (!MayHoldState(target)) continue;
      assignments_.push_back({&target, slot == 0 ? Assigned(frame, node) : Requests()});
    }
  }

  Requests Assigned(const Frame& frame, const BodyNode& node) {
    if (node.inputs.size() != 1 + AssignedCount(node.def->op)) return {};
    Requests requests;
    for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
      Origin origin = OriginOf(frame, node.inputs[slot]);
      const bool reshapes = origin.node().def->op == Op::kReshape && !origin.node().inputs.empty();
      if (reshapes) origin = OriginOf(*origin.frame, origin.node().inputs.front());
      const BodyNode& restore = origin.node();
      if (restore.def->op != Op::kRestoreV2 || restore.inputs.size() != 3) return {};
      const tf::TensorProto& keys = ConstantAt(OriginOf(*origin.frame, restore.inputs[1]));
      const tf::TensorProto& slices = ConstantAt(OriginOf(*origin.frame, restore.inputs[2]));
      const int port = origin.source.port;
      if (port >= keys.string_val_size()) return {};
      // A short list of strings stands for one whose last value repeats.
      const int slice = std::min(port, slices.string_val_size() - 1);
      if (slices.dtype() != tf::DT_STRING) return {};
      requests.push_back(
          {keys.string_val(port), slice < 0 ? "" : slices.string_val(slice), reshapes});
    }
    return requests;
  }

  // One list names every variable, so it is parsed once. Empty unless it is a Const.
  const tf::TensorProto& ConstantAt(const Origin& origin) {
    const AttrValue* value = FindAttr(origin.node().attrs, "value");
    if (origin.node().def->op != Op::kConst || value == nullptr) {
      return tf::TensorProto::default_instance();
    }
    const auto [entry, is_new] = parsed_.try_emplace(value->AsTensor(), *value, tf::AttrValue());
    if (is_new) value->ToProto(&entry->second.second);
    return entry->second.second.tensor();
  }

  const Graph& graph_;
  const GraphBody top_;
  const Resources& resources_;
  size_t visited_ = 0;
  // Each entry holds on to its attribute, which keeps the key's address its own.
  absl::node_hash_map<const StoredTensor*, std::pair<AttrValue, tf::AttrValue>> parsed_;
  std::vector<Assignment> assignments_;
};

}  // namespace

absl::StatusOr<SavedValues> SavedValues::ByRestoreOp(const Graph& graph, const Node& restore_op,
                                                     Checkpoint checkpoint,
                                                     const Resources& resources) {
  GF_ASSIGN_OR_RETURN(std::vector<Assignment> assignments,
                      RestoreTracer::Trace(graph, {&restore_op}, resources));
  SavedValues values;
  values.checkpoint_ = std::move(checkpoint);
  absl::flat_hash_map<std::string, const Node*> by_shared_name;
  for (auto& [target, requests] : assignments) {
    const auto [entry, is_first] = values.requests_.try_emplace(target, std::move(requests));
    // Of two assignments, we cannot tell which comes last.
    if (!is_first) entry->second.clear();
    if (IsVariable(target->op())) by_shared_name.emplace(SharedNameOf(*target), target);
  }
  for (const Node* node : graph.Nodes()) {
    if (!IsVariable(node->op()) || values.Has(*node)) continue;
    if (const auto twin = by_shared_name.find(SharedNameOf(*node)); twin != by_shared_name.end()) {
      values.requests_.emplace(node, Requests(values.requests_.at(twin->second)));
    }
  }
  return values;
}

absl::StatusOr<SavedValues> SavedValues::ByName(const Graph& graph, Checkpoint checkpoint,
                                                const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const std::vector<Assignment> assignments,
                      RestoreTracer::Trace(graph, graph.Nodes(), resources));
  SavedValues values;
  for (const auto& [target, requests] : assignments) {
    const bool is_table = requests.size() == 2;
    const bool is_partition = requests.size() == 1 && !checkpoint.Has(target->name()) &&
                              absl::StartsWith(target->name(), requests.front().key + "/part_");
    if (is_table || is_partition) values.requests_.emplace(target, requests);
  }
  for (const Node* node : graph.Nodes()) {
    if (IsVariable(node->op()))
      values.requests_.emplace(node, Requests{{std::string(node->name())}});
  }
  values.checkpoint_ = std::move(checkpoint);
  return values;
}

absl::StatusOr<std::vector<StoredTensor>> SavedValues::Read(const Node& node) const {
  const Requests& requests = requests_.at(&node);
  if (requests.empty() || (requests.size() == 1) != IsVariable(node.op())) {
    return InvalidArgument(kUntraceable);
  }
  std::vector<StoredTensor> values;
  for (const Request& request : requests) {
    GF_ASSIGN_OR_RETURN(StoredTensor value, checkpoint_->Read(request.key, request.slice));
    if (request.reshapes) {
      const PartialShape shape = IsVariable(node.op()) ? DeclaredShape(node) : std::nullopt;
      if (!shape || !ElementCount(*shape)) return InvalidArgument(kUntraceable);
      value = Reshaped(value, node);
    }
    if (IsVariable(node.op())) GF_RETURN_IF_ERROR(CheckFits(value, node));
    values.push_back(std::move(value));
  }
  return values;
}

size_t SavedValues::VariableBytes() const {
  size_t bytes = 0;
  for (const auto& [node, requests] : requests_) {
    if (node->erased() || !IsVariable(node->op())) continue;
    const size_t width = SizeOf(node->TypeAttr("dtype").value_or(DType::kInvalid));
    bytes += width * ElementCount(DeclaredShape(*node).value_or(Shape{0})).value_or(0);
  }
  return bytes;
}

bool MayHoldState(const Node& node) {
  const DType dtype = node.output_type();
  if (dtype == DType::kInvalid) return node.op() == Op::kNotInTable;
  return node.def().stateful && (dtype == DType::kResource || node.output_is_ref());
}

std::string SharedNameOf(const Node& variable) {
  const absl::string_view name = variable.StringAttr("shared_name").value_or("");
  return absl::StrCat(variable.StringAttr("container").value_or(""), "\n",
                      name.empty() ? variable.name() : name);
}

}  // namespace graphfold
