#include "passes/io/function_def.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/graph/wire.h"

namespace graphfold {
namespace {

using Source = FunctionBody::Source;

// Past any real list of arguments.
constexpr int64_t kLongestList = 1 << 16;

// All of a function but its nodes, which may hold weights.
absl::StatusOr<tf::FunctionDef> ReadHead(const Function& function) {
  std::string fields;
  for (WireReader reader(function.def.view()); reader.Next();) {
    if (!reader.IsBytes(tf::FunctionDef::kNodeDefFieldNumber)) {
      absl::StrAppend(&fields, reader.field());
    }
  }
  tf::FunctionDef head;
  if (!head.ParseFromString(fields)) return InvalidArgument("its signature is damaged");
  return head;
}

// The attributes of one call, with the defaults of the function's signature.
class Binding {
 public:
  Binding(const tf::OpDef& signature, absl::Span<const Attr> given)
      : signature_(signature), given_(given) {}

  absl::StatusOr<AttrValue> Find(absl::string_view name) const {
    if (const AttrValue* value = FindAttr(given_, name)) return *value;
    for (const tf::OpDef::AttrDef& attr : signature_.attr()) {
      if (attr.name() == name && attr.has_default_value()) {
        return AttrValue::FromProto(attr.default_value());
      }
    }
    return InvalidArgument("the call gives no attribute ", Quoted(name));
  }

  absl::StatusOr<std::vector<DType>> TypesOf(const tf::OpDef::ArgDef& arg) const {
    if (!arg.type_list_attr().empty()) {
      GF_ASSIGN_OR_RETURN(const AttrValue list, Find(arg.type_list_attr()));
      return std::vector<DType>(list.AsTypes().begin(), list.AsTypes().end());
    }
    auto dtype = static_cast<DType>(arg.type());
    if (!arg.type_attr().empty()) {
      GF_ASSIGN_OR_RETURN(const AttrValue type, Find(arg.type_attr()));
      dtype = type.AsType().value_or(DType::kInvalid);
    }
    int64_t count = 1;
    if (!arg.number_attr().empty()) {
      GF_ASSIGN_OR_RETURN(const AttrValue number, Find(arg.number_attr()));
      count = number.AsInt().value_or(-1);
    }
    if (dtype == DType::kInvalid || arg.is_ref() || count < 0 || count > kLongestList) {
      return InvalidArgument("the type of ", Quoted(arg.name()), " is not valid");
    }
    return std::vector<DType>(count, dtype);
  }

  absl::StatusOr<AttrValue> Substituted(const AttrValue& value) const {
    if (const auto name = value.AsPlaceholder()) return Find(*name);
    if (value.functions().empty() || signature_.attr().empty()) return value;
    tf::AttrValue proto;
    value.ToProto(&proto);
    std::vector<tf::AttrValue*> pending = {&proto};
    const auto enter = [&](tf::NameAttrList& call) {
      for (auto& [name, attr] : *call.mutable_attr()) pending.push_back(&attr);
    };
    while (!pending.empty()) {
      tf::AttrValue& part = *pending.back();
      pending.pop_back();
      if (part.value_case() == tf::AttrValue::kPlaceholder) {
        GF_ASSIGN_OR_RETURN(const AttrValue bound, Find(part.placeholder()));
        bound.ToProto(&part);
      } else if (part.has_func()) {
        enter(*part.mutable_func());
      } else if (part.has_list()) {
        std::ranges::for_each(*part.mutable_list()->mutable_func(), enter);
      }
    }
    return AttrValue::FromProto(proto);
  }

 private:
  const tf::OpDef& signature_;
  absl::Span<const Attr> given_;
};

// Builds a FunctionBody. Inside a function an input is "argument", "node:output"
// or "^node", and the first two may end in ":index".
class BodyBuilder {
 public:
  BodyBuilder(const tf::FunctionDef& head, absl::Span<const Attr> call_attrs, const Graph& graph)
      : head_(head), binding_(head.signature(), call_attrs), graph_(graph) {}

  absl::StatusOr<FunctionBody> Build(std::vector<StoredNode> nodes) && {
    GF_RETURN_IF_ERROR(AddArguments());
    for (StoredNode& node : nodes) GF_RETURN_IF_ERROR(AddNode(node));
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (absl::string_view input : nodes[i].inputs) {
        GF_RETURN_IF_ERROR(absl::ConsumePrefix(&input, "^")
                               ? ResolveControl(input, body_.nodes[i].controls)
                               : Resolve(input, body_.nodes[i].inputs));
      }
    }
    GF_RETURN_IF_ERROR(AddResults());
    for (const char* name : {"_noinline", "_XlaMustCompile"}) {
      body_.keep_whole |= head_.attr().contains(name) && head_.attr().at(name).b();
    }
    return std::move(body_);
  }

 private:
  struct Range {
    int first = 0;
    int count = 0;
  };

  absl::Status AddArguments() {
    for (const tf::OpDef::ArgDef& arg : head_.signature().input_arg()) {
      GF_ASSIGN_OR_RETURN(const std::vector<DType> types, binding_.TypesOf(arg));
      arguments_[arg.name()] = {static_cast<int>(body_.argument_types.size()),
                                static_cast<int>(types.size())};
      body_.argument_names.insert(body_.argument_names.end(), types.size(), arg.name());
      body_.argument_types.insert(body_.argument_types.end(), types.begin(), types.end());
    }
    return absl::OkStatus();
  }

  absl::Status AddNode(StoredNode& node) {
    if (!indices_.emplace(node.name, body_.nodes.size()).second) {
      return InvalidArgument("two nodes have the name ", Quoted(node.name));
    }
    for (Attr& attr : node.attrs) {
      GF_ASSIGN_OR_RETURN(attr.value, binding_.Substituted(attr.value));
    }
    body_.nodes.push_back(
        {node.name, &graph_.OpNamed(node.op), node.device, std::move(node.attrs)});
    return absl::OkStatus();
  }

  absl::Status AddResults() {
    for (const tf::OpDef::ArgDef& arg : head_.signature().output_arg()) {
      GF_ASSIGN_OR_RETURN(const std::vector<DType> types, binding_.TypesOf(arg));
      body_.result_types.insert(body_.result_types.end(), types.begin(), types.end());
      if (head_.ret().contains(arg.name())) {
        GF_RETURN_IF_ERROR(Resolve(head_.ret().at(arg.name()), body_.results));
      }
      if (body_.results.size() != body_.result_types.size()) {
        return InvalidArgument("the result ", Quoted(arg.name()), " has no value");
      }
    }
    std::vector<Source> controls;
    for (const auto& [name, node] : head_.control_ret()) {
      GF_RETURN_IF_ERROR(ResolveControl(node, controls));
    }
    for (const Source control : controls) {
      if (control.port != Source::kArgument) body_.control_results.push_back(control.index);
    }
    std::ranges::sort(body_.control_results);  // A map has no order.
    return absl::OkStatus();
  }

  static absl::Status Unresolved(absl::string_view input) {
    return InvalidArgument("the input ", Quoted(input), " cannot be resolved");
  }

  absl::Status ResolveControl(absl::string_view name, std::vector<Source>& sources) const {
    if (const auto node = indices_.find(name); node != indices_.end()) {
      sources.push_back({node->second, 0});
    } else if (const auto arg = arguments_.find(name);
               arg != arguments_.end() && arg->second.count == 1) {
      sources.push_back({arg->second.first, Source::kArgument});
    } else {
      return Unresolved(name);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Range> OutputPorts(const FunctionBody::BodyNode& node,
                                    absl::string_view output) const {
    Range ports;
    if (const Function* callee = graph_.library().Find(node.def->name)) {
      GF_ASSIGN_OR_RETURN(const tf::FunctionDef head, ReadHead(*callee));
      for (const tf::OpDef::ArgDef& arg : head.signature().output_arg()) {
        GF_ASSIGN_OR_RETURN(const auto types, Binding(head.signature(), node.attrs).TypesOf(arg));
        ports = {ports.first + ports.count, static_cast<int>(types.size())};
        if (arg.name() == output) return ports;
      }
    }
    for (const ArgDef& arg : node.def->outputs) {
      const std::optional<int> count = node.def->TensorCount(arg, node.attrs);
      if (!count || *count > kLongestList) break;
      ports = {ports.first + ports.count, *count};
      if (arg.name == output) return ports;
    }
    return InvalidArgument("the outputs of the op ", Quoted(node.def->name), " are not known");
  }

  absl::Status Resolve(absl::string_view input, std::vector<Source>& sources) const {
    const std::vector<absl::string_view> parts = absl::StrSplit(input, ':');
    int index = -1;
    const bool indexed = parts.size() > 1 && absl::SimpleAtoi(parts.back(), &index);
    const size_t names = parts.size() - (indexed ? 1 : 0);
    const auto argument = arguments_.find(parts[0]);
    const auto node = indices_.find(parts[0]);
    Range range;
    if (names == 1 && argument != arguments_.end()) {
      range = argument->second;
    } else if (names == 2 && node != indices_.end()) {
      GF_ASSIGN_OR_RETURN(range, OutputPorts(body_.nodes[node->second], parts[1]));
    } else {
      return Unresolved(input);
    }
    if (indexed && (index < 0 || index >= range.count)) return Unresolved(input);
    if (indexed) range = {range.first + index, 1};
    for (int i = range.first; i < range.first + range.count; ++i) {
      sources.push_back(names == 1 ? Source{i, Source::kArgument} : Source{node->second, i});
    }
    return absl::OkStatus();
  }

  const tf::FunctionDef& head_;
  Binding binding_;
  const Graph& graph_;
  absl::flat_hash_map<absl::string_view, Range> arguments_;
  absl::flat_hash_map<absl::string_view, int> indices_;
  FunctionBody body_;
};

template <typename Visit>
void ForEachMention(absl::string_view op, absl::Span<const Attr> attrs, Visit visit) {
  visit(op);
  for (const Attr& attr : attrs) {
    std::ranges::for_each(attr.value.functions(), visit);
    if (const auto text = attr.value.AsString()) visit(*text);
  }
}

using Names = absl::flat_hash_set<absl::string_view>;

// Of functions, and of ops with a gradient in the library. Nothing if a function is damaged.
std::optional<Names> NeededNames(const Graph& graph) {
  const Library& library = graph.library();
  absl::flat_hash_map<absl::string_view, std::vector<absl::string_view>> gradients;
  for (const Gradient& entry : library.gradients) gradients[entry.of].push_back(entry.function);
  Names needed;
  std::vector<absl::string_view> worklist;
  const auto need = [&](absl::string_view name) {
    if (library.Find(name) == nullptr && !gradients.contains(name)) return;
    const bool is_new = needed.insert(name).second;
    if (is_new) worklist.push_back(name);
  };
  for (const Node* node : graph.Nodes()) ForEachMention(node->op_name(), node->attrs(), need);
  while (!worklist.empty()) {
    const absl::string_view name = worklist.back();
    worklist.pop_back();
    if (const auto entry = gradients.find(name); entry != gradients.end()) {
      std::ranges::for_each(entry->second, need);
    }
    const Function* function = library.Find(name);
    if (function == nullptr) continue;
    if (SummaryOf(*function).is_damaged) return std::nullopt;
    std::ranges::for_each(SummaryOf(*function).mentions, need);
  }
  return needed;
}

}  // namespace

absl::StatusOr<std::vector<StoredNode>> ReadFunctionNodes(const Function& function) {
  std::vector<StoredNode> nodes;
  NodeDefReader node_reader(function.def);
  for (WireReader reader(function.def.view()); reader.Next();) {
    if (reader.IsBytes(tf::FunctionDef::kNodeDefFieldNumber)) {
      GF_RETURN_IF_ERROR(node_reader.Read(reader.bytes(), nodes.emplace_back()));
    }
  }
  return nodes;
}

const FunctionSummary& SummaryOf(const Function& function) {
  if (*function.summary) return **function.summary;
  FunctionSummary& summary = function.summary->emplace();
  const auto head = ReadHead(function);
  const auto nodes = ReadFunctionNodes(function);
  summary.is_damaged = !head.ok() || !nodes.ok();
  if (summary.is_damaged) return summary;
  absl::flat_hash_set<absl::string_view> mentions;
  // A function names its forward or backward twin in a string.
  for (const auto& [key, attr] : head->attr()) mentions.insert(attr.s());
  for (const StoredNode& node : *nodes) {
    ++summary.nodes;
    ++summary.op_counts[node.op];
    ForEachMention(node.op, node.attrs, [&](absl::string_view name) { mentions.insert(name); });
    const AttrValue* value = node.op == "Const" ? FindAttr(node.attrs, "value") : nullptr;
    if (value != nullptr && value->AsTensor() != nullptr)
      summary.weight_bytes += value->AsTensor()->stored_bytes();
  }
  for (const absl::string_view name : mentions) summary.mentions.emplace_back(name);
  return summary;
}

std::vector<const Function*> ReachableFunctions(const Graph& graph) {
  const std::vector<Function>& functions = graph.library().functions();
  if (functions.empty()) return {};
  const std::optional<Names> needed = NeededNames(graph);
  std::vector<const Function*> reachable;
  for (const Function& function : functions) {
    if (!needed || needed->contains(function.name)) reachable.push_back(&function);
  }
  return reachable;
}

Library NeededFunctions(const Graph& graph) {
  const Library& library = graph.library();
  const std::optional<Names> needed = NeededNames(graph);
  if (!needed) return library;
  Library kept;
  kept.other_fields = library.other_fields;
  for (const Function& function : library.functions()) {
    if (needed->contains(function.name)) kept.Put(function);
  }
  for (const Gradient& entry : library.gradients) {
    if (needed->contains(entry.of)) kept.gradients.push_back(entry);
  }
  return kept;
}

absl::StatusOr<FunctionBody> FunctionBody::Of(const Function& function,
                                              absl::Span<const Attr> call_attrs,
                                              const Graph& graph) {
  GF_ASSIGN_OR_RETURN(const tf::FunctionDef head, ReadHead(function));
  GF_ASSIGN_OR_RETURN(std::vector<StoredNode> nodes, ReadFunctionNodes(function));
  return BodyBuilder(head, call_attrs, graph).Build(std::move(nodes));
}

}  // namespace graphfold
