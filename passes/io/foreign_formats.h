#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// The kinds of file that people mistake for a model that graphfold reads or writes.

namespace graphfold {

// What `bytes` are and what to do with them, to follow "it is": "a zip archive. Unpack
// it, and ...". A graph may happen to match, so ask only about what did not parse as one.
std::optional<absl::string_view> DescribeForeignFile(absl::string_view bytes);

// The same, only for the stand-in that Git LFS leaves for a file that it has not
// downloaded. Nothing else matches.
std::optional<absl::string_view> DescribeLfsPointer(absl::string_view bytes);

// These complete the sentence for kinds that only the names of their files give away.
inline constexpr absl::string_view kKerasDescription =
    "a Keras file, which holds no TensorFlow graph. Export it with "
    "keras.models.load_model(FILE).export(FOLDER), and give that folder";
inline constexpr absl::string_view kCheckpointDescription =
    "part of a checkpoint, which holds weights and no graph. Give the .meta or .pb file as the "
    "model, with --checkpoint PREFIX. If there is none, restore the weights in Python and export "
    "a SavedModel";
inline constexpr absl::string_view kTfjsDescription =
    "a TensorFlow.js model. Optimize the SavedModel that it was made from, and run "
    "tensorflowjs_converter on the result";

bool HasKerasName(absl::string_view path);

// Refuses a name such as m.tflite, in any letter case, which promises a format that
// graphfold does not write.
absl::Status CheckOutputName(absl::string_view path);

}  // namespace graphfold
