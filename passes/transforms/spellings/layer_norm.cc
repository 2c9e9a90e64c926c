// A layer, group or instance norm is often written with its mean multiplied out:
//
//   inv = rsqrt * gamma
//   y = x * inv + (beta - mean * inv)       Keras 2, Hugging Face, tf.nn.batch_normalization
//   y = x * inv + (-mean * inv + beta)      Keras 3
//
// Grappler reorders sums and drops signs before it looks for that, so the match is on signed
// terms, in any order, and not on one tree of ops.

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Identities and signs in a row that a match looks through.
constexpr int kMostWrappers = 8;

struct Term {
  Value value;
  bool is_negated = false;
};

using TermPair = std::pair<Term, Term>;

struct LayerNorm {
  Value x;
  Value mean;
  Value rsqrt;
  std::optional<Value> gamma;
  std::optional<Term> beta;
};

bool Is(Value value, Op op) { return value.node->op() == op && !value.node->opaque(); }

bool IsIdentity(Value value) {
  const Node& node = *value.node;
  if (Is(value, kCast)) return node.TypeAttr("SrcT") == node.TypeAttr("DstT");
  return Is(value, kIdentity) || Is(value, kStopGradient) || Is(value, kSnapshot);
}

bool IsSum(Value value) { return Is(value, kAdd) || Is(value, kAddV2) || Is(value, kSub); }

bool MayBeBypassed(Value value) {
  return IsIdentity(value) || IsSum(value) || Is(value, kNeg) || Is(value, kMul);
}

// Matches one layer norm, and notes what the nodes that it looks through wait for.
class Matcher {
 public:
  std::optional<LayerNorm> Match(const Node& sum) {
    const auto [left, right] = TermsOf(sum, /*is_negated=*/false);
    std::optional<LayerNorm> norm = MatchOffset(left, right);
    return norm ? norm : MatchOffset(right, left);
  }

  const NodeList& anchors() const { return anchors_; }

 private:
  // Takes off the identities and signs.
  Term Bare(Term term) {
    for (int i = 0; i < kMostWrappers; ++i) {
      if (MayBeBypassed(term.value)) MergeAnchors(anchors_, AnchorsOf(*term.value.node));
      if (!IsIdentity(term.value) && !Is(term.value, kNeg)) break;
      if (Is(term.value, kNeg)) term.is_negated = !term.is_negated;
      term.value = term.value.node->input(0);
    }
    return term;
  }

  static TermPair TermsOf(const Node& sum, bool is_negated) {
    return {{sum.input(0), is_negated}, {sum.input(1), is_negated != (sum.op() == kSub)}};
  }

  // The offset is -mean * inv, with or without beta.
  std::optional<LayerNorm> MatchOffset(Term scaled, Term offset) {
    offset = Bare(offset);
    if (!IsSum(offset.value)) return MatchProducts(scaled, offset);
    const auto [left, right] = TermsOf(*offset.value.node, offset.is_negated);
    for (const auto& [shift, beta] : {TermPair(left, right), TermPair(right, left)}) {
      std::optional<LayerNorm> norm = MatchProducts(scaled, shift);
      if (!norm) continue;
      norm->beta = beta;
      return norm;
    }
    return std::nullopt;
  }

  // The terms are x * inv and -mean * inv.
  std::optional<LayerNorm> MatchProducts(Term scaled, Term shift) {
    scaled = Bare(scaled);
    shift = Bare(shift);
    if (scaled.is_negated || !Is(scaled.value, kMul) || !Is(shift.value, kMul)) return std::nullopt;
    for (const int mean_slot : {0, 1}) {
      const Term mean = Bare({shift.value.node->input(mean_slot), shift.is_negated});
      const Term inv = Bare({shift.value.node->input(1 - mean_slot)});
      if (mean.value.node->op() != kMean || !mean.is_negated || inv.is_negated) continue;
      for (const int x_slot : {0, 1}) {
        const Term factor = Bare({scaled.value.node->input(1 - x_slot)});
        if (factor.is_negated || !AreEqual(factor.value, inv.value)) continue;
        return MatchInverse({.x = scaled.value.node->input(x_slot), .mean = mean.value}, inv.value);
      }
    }
    return std::nullopt;
  }

  // Grappler merges two products of the same operands.
  static bool AreEqual(Value a, Value b) {
    if (a == b) return true;
    if (!Is(a, kMul) || !Is(b, kMul)) return false;
    const std::pair operands(a.node->input(0), a.node->input(1));
    return operands == std::pair(b.node->input(0), b.node->input(1)) ||
           operands == std::pair(b.node->input(1), b.node->input(0));
  }

  // inv is rsqrt, or rsqrt * gamma.
  std::optional<LayerNorm> MatchInverse(LayerNorm norm, Value inv) {
    norm.rsqrt = inv;
    if (IsInverseRoot(inv)) return norm;
    if (!Is(inv, kMul)) return std::nullopt;
    for (const int slot : {0, 1}) {
      norm.rsqrt = inv.node->input(slot);
      norm.gamma = inv.node->input(1 - slot);
      if (IsInverseRoot(Bare({norm.rsqrt}).value)) return norm;
    }
    return std::nullopt;
  }

  // Grappler turns the power -0.5 into Rsqrt.
  static bool IsInverseRoot(Value value) {
    return value.node->op() == kRsqrt || value.node->op() == kPow;
  }

  NodeList anchors_;
};

bool ReadsVariable(Value value) {
  const Node* node = value.node;
  for (int i = 0; i < kMostWrappers && node->input_count() > 0; ++i) node = node->input(0).node;
  return node->op() == kVariable || node->op() == kVariableV2 || node->op() == kVarHandleOp;
}

}  // namespace

// x * (rsqrt * gamma) + (beta - mean * (rsqrt * gamma)) => (x - mean) * rsqrt * gamma + beta
bool CentreLayerNorm(const Node& sum, PassContext& context) {
  Matcher matcher;
  const std::optional<LayerNorm> norm = matcher.Match(sum);
  if (!norm) return false;
  // The fusion needs constants, and a graph that still trains keeps the nodes of its gradients.
  if (norm->gamma && ReadsVariable(*norm->gamma)) return false;
  if (norm->beta && ReadsVariable(norm->beta->value)) return false;

  Rewriter& rewriter = context.rewriter();
  const DType dtype = sum.output_type();
  Operation last = Typed(kSub, dtype, {norm->x, norm->mean});
  const auto append = [&](absl::string_view name_of_last, Op op, Value operand) {
    const std::string name = absl::StrCat(sum.name(), "/", name_of_last);
    const Node& added = rewriter.Add(name, std::move(last), sum.device());
    last = Typed(op, dtype, {added.output(), operand});
  };
  append("centred", kMul, norm->rsqrt);
  if (norm->gamma) append("normalized", kMul, *norm->gamma);
  if (norm->beta) append("scaled", norm->beta->is_negated ? kSub : kAddV2, norm->beta->value);
  rewriter.Redefine(sum, std::move(last));
  rewriter.AddControls(sum, matcher.anchors());
  return true;
}

// (x - mean) * (rsqrt * gamma) => (x - mean) * rsqrt * gamma. The first form, that of later
// versions of Keras 3, is right as it is, but no layer can absorb its gamma.
bool ApplyGammaLast(const Node& product, PassContext& context) {
  if (product.opaque()) return false;
  for (const auto& [centred, inv] : BothOrders(product)) {
    if (!Is(centred, kSub) || !Is(inv, kMul) || !HasOneReader(*inv.node)) continue;
    for (const auto& [rsqrt, gamma] : BothOrders(*inv.node)) {
      if (!Is(rsqrt, kRsqrt) || context.constants().IsConstant(rsqrt) ||
          !context.constants().IsConstant(gamma))
        continue;
      const DType dtype = product.output_type();
      const Value normalized = AddHelper(product, "/normalized",
                                         Typed(kMul, dtype, {centred, rsqrt}), context.rewriter());
      Replace(product, Typed(kMul, dtype, {normalized, gamma}), {inv.node}, context);
      return true;
    }
  }
  return false;
}

}  // namespace graphfold
