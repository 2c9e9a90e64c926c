#include "passes/transforms/affine/engine.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/batch_norm.h"
#include "passes/base/status_macros.h"
#include "passes/transforms/affine/apply.h"
#include "passes/transforms/affine/plan.h"
#include "passes/transforms/affine/weights.h"

namespace graphfold {
namespace {

// Treating leftovers can uncover more to fold, but seldom more than once.
constexpr int kMostRounds = 16;

using Steps = absl::Span<const Step>;

bool IsBias(const Node& node) {
  return node.op() == Op::kBiasAdd || (node.op() == Op::kAddV2 && node.attr(kBiasMark) != nullptr);
}

bool IsBiasOfLayer(const Node& node) {
  return IsBias(node) && Layer::Of(*node.input(0).node).has_value();
}

bool FollowsLayer(const Node& node) {
  return std::ranges::any_of(node.inputs(), [](const Input& input) {
    return IsBiasOfLayer(*input.node) || Layer::Of(*input.node).has_value();
  });
}

int64_t OpCount(Steps steps) {
  return std::ranges::count_if(steps,
                               [](const Step& step) { return step.node->op() != Op::kIdentity; });
}

// A plan that scales nothing is worth it only if it leaves no more biases than it found.
bool Gains(const FoldPlan& plan) {
  const auto& layers = plan.absorptions;
  // A lone BiasAdd behind an Identity that has to stay would only be made again.
  if (const Node* host = layers.front().bias_host; host != nullptr && IsBias(*host) &&
                                                   OpCount(plan.steps) == 1 &&
                                                   !layers.front().bias.empty()) {
    return false;
  }
  const int64_t biases =
      std::ranges::count_if(layers, [](const Absorption& layer) { return !layer.bias.empty(); });
  return biases <= OpCount(plan.steps) || std::ranges::any_of(plan.steps, [](const Step& step) {
           return step.is_batch_norm || step.affine.scales();
         });
}

// The steps that belong to the batch norm whose heart is `chain[heart]`: those
// around it that hold a value per channel. Other arithmetic must keep its order.
Steps BatchNormAround(const Chain& chain, size_t heart) {
  const auto belongs = [](const Step& step) {
    return step.affine.rank > 0 || step.node->op() == Op::kIdentity;
  };
  size_t first = heart;
  size_t last = heart;
  while (first > 0 && belongs(chain[first - 1]) && !IsBias(*chain[first - 1].node)) --first;
  while (last + 1 < chain.size() && belongs(chain[last + 1])) ++last;
  while (chain[first].node->op() == Op::kIdentity) ++first;
  while (chain[last].node->op() == Op::kIdentity) --last;
  return Steps(chain).subspan(first, last - first + 1);
}

// Whether the first of `steps` can take the scale of all, which is `affine`'s.
bool FirstCanTakeScale(Steps steps, const Affine& affine) {
  // A wider constant could broadcast a value whose shape something reads.
  const auto would_show = [&](const Step& step) {
    return step.node->uses().size() > 1 &&
           (step.affine.size() < affine.size() || step.affine.rank < affine.rank);
  };
  const FloatFormat format = FormatOf(steps.front().dtype);
  const auto fits = [format](double factor) {
    return factor == 0 || (std::fabs(factor) <= LargestFinite(format) &&
                           std::fabs(factor) >= SmallestNormal(format));
  };
  return std::ranges::none_of(steps.first(steps.size() - 1), would_show) &&
         std::ranges::all_of(affine.scale, fits);
}

bool CanBeShortened(Steps steps) {
  const DType dtype = steps.front().dtype;
  const bool has_fused =
      std::ranges::any_of(steps, [](const Step& step) { return HasTrait(*step.node, kBatchNorm); });
  const Op last = steps.back().node->op();
  const bool is_short =
      OpCount(steps) == 1 ||
      (OpCount(steps) == 2 &&
       (has_fused || (steps.front().node->op() == Op::kMul && HasTrait(last, kAdds))));
  // A fused op computes in float, whatever the type of its input.
  if (is_short || (has_fused && SizeOf(dtype) < sizeof(float))) return false;
  const Affine affine = Composed(steps);
  return affine.finite() && !RisksCancellation(affine, dtype) && FirstCanTakeScale(steps, affine);
}

// Whether two steps are products that round as one does, since a factor is a power of two. A small
// one hardly moves the limits of a float's range.
bool RoundAsOneProduct(Steps pair) {
  constexpr int kLargestExponent = 8;
  const auto is_product = [](const Step& step) {
    // An unrolled loop would get a copy of shared factors for each turn.
    return step.node->op() == Op::kMul && !step.is_batch_norm &&
           SizeOf(step.dtype) >= sizeof(float) &&
           (step.affine.uniform() || ExclusiveSource(*step.node, 1 - step.data_slot) != nullptr);
  };
  const auto is_exact = [](const Step& step) {
    int exponent = 0;
    return step.affine.uniform() && std::fabs(std::frexp(step.affine.scale[0], &exponent)) == 0.5 &&
           std::abs(exponent - 1) <= kLargestExponent;
  };
  return std::ranges::all_of(pair, is_product) && std::ranges::any_of(pair, is_exact) &&
         FirstCanTakeScale(pair, Composed(pair));
}

class Engine {
 public:
  Engine(const FoldScope& scope, PassContext& context)
      : scope_(scope), context_(context), applier_(scope, context) {}

  absl::Status Run() {
    for (int round = 0; round < kMostRounds; ++round) {
      GF_RETURN_IF_ERROR(FoldAllBackward());
      bool changed = false;
      // From the end, so that a scaling finds its way to a layer cleared.
      for (auto head = leftovers_.rbegin(); head != leftovers_.rend(); ++head) {
        GF_RETURN_IF_ERROR(context_.CheckLimits());
        const Chain chain = ChainAt(**head);
        changed |= !chain.empty() && (FoldForward(chain) || Shorten(chain) || JoinProducts(chain) ||
                                      FoldScaleForward(chain));
      }
      if (!changed) break;
    }
    return context_.CheckLimits();
  }

 private:
  absl::Status FoldAllBackward() {
    leftovers_.clear();
    refused_.clear();
    for (const Node* node : context_.graph().ProducersFirst()) {
      if (node->erased() || node->op() == Op::kConst || node->op() == Op::kIdentity ||
          refused_.contains(node))
        continue;
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (const Chain chain = ChainAt(*node); !chain.empty()) FoldBackward(chain);
    }
    return absl::OkStatus();
  }

  Chain ChainAt(const Node& node) {
    std::optional<OrRefusal<Step>> step =
        node.erased() ? std::nullopt : StepOf(node, scope_, context_);
    if (step && step->ok()) return ChainFrom(std::move(**step), scope_, context_);
    if (step) {
      if (IsLayerNorm(node, context_.constants())) return {};
      const bool is_batch_norm =
          HasTrait(node, kBatchNorm) || ScalesByInverseRoot(node, context_.constants());
      const bool scales = node.op() == Op::kMul || node.op() == Op::kRealDiv;
      if (is_batch_norm || (scales && FollowsLayer(node)))
        context_.Missed(node, step->refusal(), is_batch_norm);
    }
    return {};
  }

  void Apply(absl::string_view rule, Steps steps, const FoldPlan& plan) {
    const auto heart = std::ranges::find_if(steps, &Step::is_batch_norm);
    context_.rewriter().Begin(rule, *(heart != steps.end() ? heart->node : steps.back().node));
    applier_.Apply(plan);
  }

  // Folds the longest start of `chain` that can be. The rest comes up again in its turn.
  void FoldBackward(const Chain& chain) {
    const bool is_bias = IsBiasOfLayer(*chain.front().node);
    const bool starts_in_normal_form = is_bias && chain.front().affine.shifts();
    std::vector<Refusal> refusals(chain.size());
    for (size_t count = chain.size(); count > (starts_in_normal_form ? 1 : 0); --count) {
      const Steps steps = Steps(chain).first(count);
      if (steps.back().dtype != steps.front().input_dtype ||
          steps.back().node->op() == Op::kIdentity) {
        refusals[count - 1] = refusals[count];
        continue;
      }
      const OrRefusal<FoldPlan> plan = PlanBackward(steps, scope_, context_);
      if (plan.ok()) {
        if (Gains(*plan)) Apply("fold_into_previous_layer", steps, *plan);
        return;
      }
      refusals[count - 1] = plan.refusal();
    }
    if (is_bias) return;
    for (size_t i = 0; i < chain.size(); ++i) {
      const Step& step = chain[i];
      refused_.emplace(step.node, refusals[i]);
      // Most plain arithmetic has nothing to do with a layer, and is not worth a remark.
      const bool is_after_layer =
          FollowsLayer(*chain.front().node) && refusals[i].reason != Reason::kNoLayer;
      if (step.is_batch_norm || (step.affine.scales() && is_after_layer)) {
        context_.Missed(*step.node, refusals[i], step.is_batch_norm);
      }
    }
    if (scope_.treats_leftovers) leftovers_.push_back(chain.front().node);
  }

  // Folds the longest end of `chain` that can be.
  bool FoldForward(const Chain& chain) {
    for (size_t first = 0; first < chain.size(); ++first) {
      const Steps steps = Steps(chain).subspan(first);
      if (steps.front().input_dtype != steps.back().dtype ||
          steps.front().node->op() == Op::kIdentity)
        continue;
      const OrRefusal<FoldPlan> plan = PlanForward(steps, scope_, context_);
      if (plan.ok()) {
        Apply("fold_into_next_layer", steps, *plan);
        return true;
      }
      PreferForwardRefusal(steps, plan.refusal());
    }
    return false;
  }

  // Leaves one sum of a batch norm that is a Mul and a sum. Other arithmetic keeps its order,
  // unless it runs along the channels as a batch norm does.
  bool FoldScaleForward(const Chain& chain) {
    if (chain.size() < 2) return false;
    const Steps steps = Steps(chain).last(2);
    if (steps[0].node->op() != Op::kMul || !HasTrait(*steps[1].node, kAdds) ||
        steps[0].affine.uniform() || steps[0].dtype != chain.front().input_dtype) {
      return false;
    }
    const OrRefusal<FoldPlan> plan = PlanScaleForward(steps, scope_, context_);
    if (plan.ok()) Apply("fold_scale_into_next_layer", steps, *plan);
    return plan.ok();
  }

  // With no layer before it, what stops a batch norm at the next layer says more.
  void PreferForwardRefusal(Steps steps, Refusal refusal) {
    if (refusal.reason != Reason::kZeroPadding && !Layer::Of(*refusal.blocker)) return;
    for (const Step& step : steps) {
      const auto earlier = refused_.find(step.node);
      if (step.is_batch_norm && earlier != refused_.end() &&
          (earlier->second.reason == Reason::kNoLayer ||
           earlier->second.reason == Reason::kDoesNotCommute)) {
        earlier->second = refusal;
        context_.Missed(*step.node, refusal);
      }
    }
  }

  bool Shorten(const Chain& chain) {
    for (size_t heart = 0; heart < chain.size(); ++heart) {
      if (!chain[heart].is_batch_norm) continue;
      const Steps steps = BatchNormAround(chain, heart);
      if (!CanBeShortened(steps)) continue;
      context_.rewriter().Begin("shorten_batch_norm", *chain[heart].node);
      applier_.Shorten(steps);
      return true;
    }
    return false;
  }

  bool JoinProducts(const Chain& chain) {
    for (size_t first = 0; first + 1 < chain.size(); ++first) {
      const Steps pair = Steps(chain).subspan(first, 2);
      if (!RoundAsOneProduct(pair)) continue;
      context_.rewriter().Begin("join_products", *pair.back().node);
      applier_.Shorten(pair);
      return true;
    }
    return false;
  }

  const FoldScope& scope_;
  PassContext& context_;
  FoldApplier applier_;
  // Of this round: the first nodes of the chains that no earlier layer took, and why not.
  NodeList leftovers_;
  absl::flat_hash_map<const Node*, Refusal> refused_;
};

}  // namespace

absl::Status FoldScalings(const FoldScope& scope, PassContext& context) {
  return Engine(scope, context).Run();
}

}  // namespace graphfold
