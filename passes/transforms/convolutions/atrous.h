#pragma once

#include <array>
#include <optional>

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// BatchToSpaceND(conv(SpaceToBatchND(x), w)), as TensorFlow spells a dilated convolution.
struct Atrous {
  // Nothing if `to_space` ends no such three ops; a refusal if they cannot be made one.
  static std::optional<OrRefusal<Atrous>> EndingAt(const Node& to_space, Constants& constants);

  // Makes `to_space` one convolution of x, whose filter reaches as far as the dilated one does.
  void ReplaceWithConvolution(Value new_filter, std::array<int64_t, 2> dilations,
                              Rewriter& rewriter) const;

  const Node* to_batch;
  const Node* conv;
  const Node* to_space;
  ConstantValue filter;
  std::array<int64_t, 2> rates;
  // The shape of the filter with rate - 1 zeros between its taps.
  Shape spread_shape;
  // Top, bottom, left and right: the paddings less the crops.
  std::array<int64_t, 4> padding;
};

}  // namespace graphfold
