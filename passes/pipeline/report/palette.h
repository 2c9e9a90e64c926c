#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace graphfold {

enum class Color { kPlain, kBold, kDim, kRed, kGreen, kYellow };

// Marks text with a colour, in whatever way its destination shows one.
class Palette {
 public:
  virtual ~Palette() = default;
  virtual std::string Paint(Color color, absl::string_view text) const = 0;
};

}  // namespace graphfold
