#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/pipeline/report/table.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {
namespace {

using Layer = v1::Quantization::Layer;

constexpr size_t kMostRows = 100;

std::string LayerTable(const v1::Quantization& quantization, const Palette& palette) {
  std::vector<const Layer*> layers;
  for (const Layer& layer : quantization.layers()) layers.push_back(&layer);
  std::ranges::stable_sort(layers, {}, [](const Layer* layer) {
    return layer->has_sqnr_db() ? layer->sqnr_db() : std::numeric_limits<double>::max();
  });
  const size_t left_out = layers.size() - std::min(layers.size(), kMostRows);
  layers.resize(layers.size() - left_out);
  Table table({"Layer, noisiest first", "Runs in", "Alone"}, 2);
  for (const Layer* layer : layers) {
    table.AddRow({layer->node(), layer->is_int8() ? "int8" : "float: " + layer->reason(),
                  layer->has_sqnr_db() ? absl::StrFormat("%.1f dB", layer->sqnr_db()) : ""},
                 layer->is_int8() ? Color::kPlain : Color::kYellow);
  }
  if (left_out == 0) return table.Text(palette);
  return absl::StrCat(table.Text(palette), "and ", CountText(left_out),
                      " more; --report lists them all\n");
}

std::string NoiseSentence(const v1::Quantization& quantization) {
  if (!quantization.has_sqnr_db()) return "No sample was left to measure the noise on.";
  return absl::StrFormat(
      "The signal is %.1f dB above the noise, %s.", quantization.sqnr_db(),
      quantization.is_guess()
          ? "as a guess"
          : "on " + CountText(quantization.test_samples(), "sample") + " that set no range");
}

}  // namespace

std::string QuantizationText(const v1::Quantization& quantization, const Palette& palette) {
  const size_t in_int8 = std::ranges::count_if(quantization.layers(), &Layer::is_int8);
  const std::string count = absl::StrCat("int8: ", CountText(in_int8), " of ",
                                         CountText(quantization.layers_size(), "layer"), ".");
  const std::string start = LayerTable(quantization, palette) + palette.Paint(Color::kBold, count);
  if (in_int8 == 0) return start + "\n";
  return absl::StrCat(start, " ", NoiseSentence(quantization), "\n",
                      Printable(quantization.requirement()), "\n");
}

}  // namespace graphfold
