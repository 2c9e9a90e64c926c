#pragma once

#include "absl/strings/string_view.h"

// The parts of a SavedModel and of a checkpoint; model.proto describes them.

namespace graphfold {

inline constexpr absl::string_view kSavedModelPart = "saved_model.pb";
inline constexpr absl::string_view kSavedModelTextPart = "saved_model.pbtxt";
inline constexpr absl::string_view kAssetFolders[] = {"assets", "assets.extra"};

// A checkpoint's parts are one of these prefixes, followed by kIndexSuffix or by
// kShardSuffix and "00000-of-00002".
inline constexpr absl::string_view kVariablesPrefix = "variables/variables";
inline constexpr absl::string_view kCheckpointPrefix = "checkpoint";
inline constexpr absl::string_view kIndexSuffix = ".index";
inline constexpr absl::string_view kShardSuffix = ".data-";

}  // namespace graphfold
