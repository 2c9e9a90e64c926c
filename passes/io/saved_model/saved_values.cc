#include "passes/io/saved_model/saved_values.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/analysis/call_site.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_def.h"

namespace graphfold {
namespace {

using Requests = SavedValues::Requests;

constexpr char kUntraceable[] = "it is restored by ops that graphfold cannot follow";

// One call of a function, or the graph itself.
struct Frame {
  const Frame* caller = nullptr;
  const Node* call = nullptr;
  int depth = 0;
};

// The output that a value comes from, behind Identity nodes and arguments.
struct Origin {
  const Frame* frame;
  Value value;

  const Node& node() const { return *value.node; }
};

Origin OriginOf(const Frame& frame, Value value) {
  // No restore op has a longer chain, and this keeps the walk linear.
  constexpr int kMostSteps = 256;
  Origin origin{&frame, value};
  for (int step = 0; step < kMostSteps; ++step) {
    const Node& node = origin.node();
    if (node.op() == Op::k_Arg && origin.frame->call != nullptr) {
      const int index = static_cast<int>(*node.IntAttr("index"));
      origin = {origin.frame->caller, origin.frame->call->input(index)};
    } else if (node.op() == Op::kIdentity) {
      origin.value = node.input(0);
    } else {
      break;
    }
  }
  return origin;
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
  // Whether it is sure to come after `other`.
  bool Follows(const Assignment& other) const {
    return call == other.call && std::ranges::count(op->controls(), other.op, &Link::node) > 0;
  }

  const Node* target;
  Requests requests;
  const Node* op;
  // Of the function that holds `op`; null in the graph itself.
  const Node* call;
};

// Follows tensors from RestoreV2 nodes to the variables and tables that get them.
class RestoreTracer {
 public:
  static absl::StatusOr<std::vector<Assignment>> Trace(const Module& module, NodeList roots,
                                                       const Resources& resources) {
    const std::vector<bool> runs = Ancestry(module.graph, std::move(roots));
    NodeList nodes = module.graph.Nodes();
    std::erase_if(nodes, [&](const Node* node) { return !runs[node->id()]; });
    RestoreTracer tracer(module, resources);
    GF_RETURN_IF_ERROR(tracer.Visit(Frame(), nodes));
    return std::move(tracer.assignments_);
  }

 private:
  RestoreTracer(const Module& module, const Resources& resources)
      : module_(module), resources_(resources) {}

  absl::Status Visit(const Frame& frame, const NodeList& nodes) {
    visited_ += frame.caller != nullptr ? nodes.size() : 0;
    if (visited_ > resources_.limits.max_inlined_nodes ||
        frame.depth > resources_.limits.max_nesting) {
      return PastLimit("the restore op calls too many functions");
    }
    for (const Node* node : nodes) {
      GF_RETURN_IF_ERROR(resources_.cancellation.Check());
      if (const Body* callee = CalledBody(*node)) {
        GF_RETURN_IF_ERROR(Visit({&frame, node, frame.depth + 1}, callee->graph.Nodes()));
      } else if (node->op() != Op::kIdentity && node->op() != Op::k_Retval) {
        Record(frame, *node);
      }
    }
    return absl::OkStatus();
  }

  // Null unless `node` is a call whose body can be read.
  const Body* CalledBody(const Node& node) {
    Function* function = PlainCallee(node, module_.library);
    const Body* body = function == nullptr ? nullptr : BodyOf(*function, module_);
    return body != nullptr && std::ssize(body->arguments) == node.input_count() ? body : nullptr;
  }

  // Notes each variable, table or other resource of the graph that `node` touches.
  void Record(const Frame& frame, const Node& node) {
    for (int slot = 0; slot < node.input_count(); ++slot) {
      const Origin origin = OriginOf(frame, node.input(slot));
      if (origin.frame->caller != nullptr || !MayHoldState(origin.node())) continue;
      assignments_.push_back(
          {&origin.node(), slot == 0 ? Assigned(frame, node) : Requests(), &node, frame.call});
    }
  }

  Requests Assigned(const Frame& frame, const Node& node) {
    if (node.inputs().size() != 1 + AssignedCount(node.op())) return {};
    Requests requests;
    for (const Input& input : node.inputs().subspan(1)) {
      Origin origin = OriginOf(frame, input);
      const bool reshapes = origin.node().op() == Op::kReshape;
      if (reshapes) origin = OriginOf(*origin.frame, origin.node().input(0));
      const Node& restore = origin.node();
      if (restore.op() != Op::kRestoreV2) return {};
      const tf::TensorProto& keys = ConstantAt(OriginOf(*origin.frame, restore.input(1)));
      const tf::TensorProto& slices = ConstantAt(OriginOf(*origin.frame, restore.input(2)));
      const int port = origin.value.port;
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
    const Node& node = origin.node();
    if (node.value() == nullptr) return tf::TensorProto::default_instance();
    const auto [entry, is_new] = parsed_.try_emplace(&node);
    if (is_new) node.attr("value")->ToProto(&entry->second);
    return entry->second.tensor();
  }

  const Module& module_;
  const Resources& resources_;
  size_t visited_ = 0;
  absl::node_hash_map<const Node*, tf::AttrValue> parsed_;
  std::vector<Assignment> assignments_;
};

}  // namespace

absl::StatusOr<SavedValues> SavedValues::ByRestoreOp(const Module& module, const Node& restore_op,
                                                     Checkpoint checkpoint,
                                                     const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const std::vector<Assignment> assignments,
                      RestoreTracer::Trace(module, {&restore_op}, resources));
  SavedValues values;
  values.checkpoint_ = std::move(checkpoint);
  absl::flat_hash_map<std::string, const Node*> by_shared_name;
  // Keras restores a variable twice under mixed precision. Null if the order is not known.
  absl::flat_hash_map<const Node*, const Assignment*> last;
  for (const Assignment& assignment : assignments) {
    const Node* target = assignment.target;
    const auto [entry, is_first] = last.try_emplace(target);
    const bool is_last =
        is_first || (entry->second != nullptr && assignment.Follows(*entry->second));
    entry->second = is_last ? &assignment : nullptr;
    values.requests_[target] = is_last ? assignment.requests : Requests();
    if (HasTrait(*target, kIsVariable)) by_shared_name.emplace(SharedNameOf(*target), target);
  }
  for (const Node* node : module.graph.Nodes()) {
    if (!HasTrait(*node, kIsVariable) || values.Has(*node)) continue;
    if (const auto twin = by_shared_name.find(SharedNameOf(*node)); twin != by_shared_name.end()) {
      values.requests_.emplace(node, Requests(values.requests_.at(twin->second)));
    }
  }
  values.RememberVariables();
  return values;
}

absl::StatusOr<SavedValues> SavedValues::ByName(const Module& module, Checkpoint checkpoint,
                                                const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const std::vector<Assignment> assignments,
                      RestoreTracer::Trace(module, module.graph.Nodes(), resources));
  SavedValues values;
  for (const auto& [target, requests, op, call] : assignments) {
    const bool is_table = requests.size() == 2;
    const bool is_partition = requests.size() == 1 && !checkpoint.Has(target->name()) &&
                              absl::StartsWith(target->name(), requests.front().key + "/part_");
    if (is_table || is_partition) values.requests_.emplace(target, requests);
  }
  for (const Node* node : module.graph.Nodes()) {
    if (HasTrait(*node, kIsVariable))
      values.requests_.emplace(node, Requests{{std::string(node->name())}});
  }
  values.checkpoint_ = std::move(checkpoint);
  values.RememberVariables();
  return values;
}

void SavedValues::RememberVariables() {
  for (const auto& [node, requests] : requests_) {
    if (HasTrait(*node, kIsVariable)) variables_.insert(node);
  }
}

absl::StatusOr<std::vector<StoredTensor>> SavedValues::Read(const Node& node) const {
  const Requests& requests = requests_.at(&node);
  if (requests.empty() || (requests.size() == 1) != HasTrait(node, kIsVariable)) {
    return InvalidArgument(kUntraceable);
  }
  std::vector<StoredTensor> values;
  for (const Request& request : requests) {
    GF_ASSIGN_OR_RETURN(StoredTensor value, checkpoint_->Read(request.key, request.slice));
    if (request.reshapes) {
      const PartialShape shape = HasTrait(node, kIsVariable) ? DeclaredShape(node) : std::nullopt;
      if (!shape || !ElementCount(*shape)) return InvalidArgument(kUntraceable);
      value = Reshaped(value, node);
    }
    if (HasTrait(node, kIsVariable)) GF_RETURN_IF_ERROR(CheckFits(value, node));
    values.push_back(std::move(value));
  }
  return values;
}

std::vector<std::string> SavedValues::KeysOf(const Node& node) const {
  std::vector<std::string> keys;
  for (const Request& request : requests_.at(&node)) {
    const bool is_as_saved = request.slice.empty() && !request.reshapes;
    keys.push_back(is_as_saved ? request.key : absl::StrCat(node.name(), "/part", keys.size()));
  }
  return keys;
}

size_t SavedValues::VariableBytes() const {
  size_t bytes = 0;
  for (const auto& [node, requests] : requests_) {
    if (node->erased() || !HasTrait(*node, kIsVariable)) continue;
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
