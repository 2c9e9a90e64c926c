#pragma once

#include <cstdint>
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

// For text that goes to no terminal.
class PlainPalette : public Palette {
 public:
  std::string Paint(Color, absl::string_view text) const override { return std::string(text); }
};

// `text` with control characters and invalid UTF-8 escaped, so that a name is safe to print.
std::string Printable(absl::string_view text);

// "80,000".
std::string CountText(uint64_t count);
// "1 node", "80,000 nodes".
std::string CountText(uint64_t count, absl::string_view noun);
// "512 B", "97.8 MiB".
std::string BytesText(uint64_t bytes);
// "0.41 ms", "1.25 s".
std::string SecondsText(double seconds);
// "12 -> 7", or just "12" if both are the same.
std::string ChangeText(absl::string_view before, absl::string_view after);

}  // namespace graphfold
