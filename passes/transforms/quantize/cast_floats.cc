// Each op that can computes in float, and a Cast stands wherever such an op meets one that cannot:
// an input, a variable, a call or a list. Inputs and outputs thus keep their types.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "passes/analysis/patterns.h"
#include "passes/rewrite/identities.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

absl::StatusOr<DType> FloatTypeNamed(const std::string& text) {
  static constexpr std::pair<absl::string_view, DType> kNames[] = {
      {"half", DType::kHalf},     {"float16", DType::kHalf},  {"bfloat16", DType::kBfloat16},
      {"float", DType::kFloat},   {"float32", DType::kFloat}, {"double", DType::kDouble},
      {"float64", DType::kDouble}};
  for (const auto& [name, dtype] : kNames) {
    if (absl::AsciiStrToLower(text) == name) return dtype;
  }
  return InvalidArgument(Quoted(text), " is none of half, bfloat16, float and double");
}

Operation CastOf(Value value, DType from, DType to) {
  return {Op::kCast, {value}, {{"SrcT", AttrValue::Type(from)}, {"DstT", AttrValue::Type(to)}}};
}

class FloatCaster {
 public:
  FloatCaster(DType from, PassContext& context)
      : from_(from), context_(context), rewriter_(context.rewriter()) {}

  absl::Status Run() {
    const NodeList nodes = context_.graph().ProducersFirst();
    // The table does not say what an unknown op reads, so the edges are asked before they change.
    std::vector<Link> edges;
    for (const Node* node : nodes) {
      for (int slot = 0; slot < node->input_count(); ++slot) {
        if (node->input(slot).dtype() == from_ || node->input_type(slot) == from_)
          edges.push_back({node, slot});
      }
    }
    NodeList retyped = nodes;
    std::erase_if(retyped, [&](const Node* node) { return !CanRetype(*node); });
    for (const Node* node : retyped) Retype(*node);
    for (const Link& edge : edges) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      Repair(edge);
    }
    for (const Node* node : retyped) Finish(*node);
    rewriter_.EraseOrphans();
    return absl::OkStatus();
  }

 private:
  bool Names(const Attr& attr) const {
    return attr.value.AsType() == from_ || std::ranges::count(attr.value.AsTypes(), from_) > 0;
  }

  // NOLINTBEGIN(misc-no-recursion): only from a Cast to its neighbours, which are none.
  bool CanRetype(const Node& node) const {
    if (std::ranges::none_of(node.attrs(), [&](const Attr& attr) { return Names(attr); }))
      return false;
    if (node.opaque() || node.op() == Op::kNotInTable || HasTrait(node, kTakesFeed) ||
        HasFixedType(node) || (node.requested() && node.output_count() != 1)) {
      return false;
    }
    if (node.op() == Op::kCast && IsAtBoundary(node)) return false;
    const auto is_number = [](DType dtype) {
      return IsFloating(dtype) || IsInteger(dtype) || dtype == DType::kBool;
    };
    for (int slot = 0; slot < node.input_count(); ++slot) {
      if (!is_number(node.input_type(slot)) || node.input_is_ref(slot)) return false;
    }
    for (int port = 0; port < node.output_count(); ++port) {
      if (!is_number(node.output_type(port)) || node.output_is_ref(port)) return false;
    }
    return std::ranges::all_of(node.attrs(),
                               [](const Attr& attr) { return attr.value.functions().empty(); });
  }

  // A Const is widened by the Cast after it, which Repair() evaluates. The calls run code
  // whose types lie outside the graph.
  static bool HasFixedType(const Node& node) {
    return IsOneOf(node, {Op::kConst, Op::kBitcast, Op::k_Retval, Op::kImmutableConst,
                          Op::kHostConst, Op::kPyFunc, Op::kPyFuncStateless, Op::kEagerPyFunc,
                          Op::kXlaCallModule, Op::kXlaCustomCall, Op::kXlaCustomCallV2});
  }

  // Whether `cast` is one that this pass would put back.
  bool IsAtBoundary(const Node& cast) const {
    const auto keeps_type = [&](const Node& node) {
      return node.op() != Op::kCast && node.op() != Op::kConst && !CanRetype(node);
    };
    if (cast.output_type() == DType::kFloat) return keeps_type(*cast.input(0).node);
    return cast.input_type(0) == DType::kFloat &&
           std::ranges::all_of(cast.uses(), [&](const Link& use) { return keeps_type(*use.node); });
  }

  // NOLINTEND(misc-no-recursion)

  void Retype(const Node& node) {
    rewriter_.Begin("cast_floats", node);
    if (node.requested() && node.output_type() == from_) narrow_outputs_.insert(&node);
    for (const Attr& attr : Attrs(node.attrs().begin(), node.attrs().end())) {
      if (!Names(attr)) continue;
      std::vector<DType> types(attr.value.AsTypes().begin(), attr.value.AsTypes().end());
      std::ranges::replace(types, from_, DType::kFloat);
      rewriter_.SetAttr(node, attr.name,
                        types.empty() ? AttrValue::Type(DType::kFloat) : AttrValue::Types(types));
    }
  }

  void Repair(Link edge) {
    const Value value = edge.node->input(edge.slot);
    const auto known = [&](DType dtype) { return dtype == DType::kInvalid ? from_ : dtype; };
    const DType given = known(value.dtype());
    const DType wanted = known(edge.node->input_type(edge.slot));
    if (given == wanted) return;
    rewriter_.Begin("cast_floats", *edge.node);
    if (!casts_.contains(value)) {
      const Value cast = AddHelper(*value.node, absl::StrCat("/", NameOf(wanted)),
                                   CastOf(value, given, wanted), rewriter_);
      if (const std::optional<ConstantValue> constant = context_.constants().Find(cast)) {
        rewriter_.Redefine(*cast.node, Constant(constant->stored));
        rewriter_.AddControls(*cast.node, constant->anchors);
      }
      casts_.emplace(value, cast);
    }
    rewriter_.SetInput(*edge.node, edge.slot, casts_.at(value));
  }

  // Gives an output its type again, and removes a Cast that has become idle.
  void Finish(const Node& node) {
    rewriter_.Begin("cast_floats", node);
    if (narrow_outputs_.contains(&node)) {
      const std::vector<Link> readers(node.uses().begin(), node.uses().end());
      const Value cast =
          AddHelper(node, "/narrow", CastOf(node.output(), DType::kFloat, from_), rewriter_);
      rewriter_.InsertAfterAndTakeName(node, *cast.node, absl::StrCat(node.name(), "/float"));
      for (const Link& use : readers) rewriter_.SetInput(*use.node, use.slot, node.output());
    }
    if (node.op() == Op::kCast && node.input_type(0) == node.output_type())
      Forward(node, node.input(0), DType::kFloat, rewriter_);
  }

  const DType from_;
  PassContext& context_;
  Rewriter& rewriter_;
  absl::flat_hash_map<Value, Value> casts_;
  absl::flat_hash_set<const Node*> narrow_outputs_;
};

}  // namespace

absl::Status CastFloats(PassContext& context) {
  GF_ASSIGN_OR_RETURN(const DType from, FloatTypeNamed(*context.arguments().String("from")));
  GF_ASSIGN_OR_RETURN(const DType to, FloatTypeNamed(*context.arguments().String("to")));
  if (to != DType::kFloat || from == to)
    return InvalidArgument(
        "it casts half, bfloat16 or double to float, the one type that every op takes");
  return FloatCaster(from, context).Run();
}

}  // namespace graphfold
