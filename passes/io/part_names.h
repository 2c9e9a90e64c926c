#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

// The parts of a SavedModel and of a checkpoint; model.proto describes them.

namespace graphfold {

inline constexpr absl::string_view kSavedModelPart = "saved_model.pb";
inline constexpr absl::string_view kSavedModelTextPart = "saved_model.pbtxt";
inline constexpr absl::string_view kFingerprintPart = "fingerprint.pb";
inline constexpr absl::string_view kKerasMetadataPart = "keras_metadata.pb";
inline constexpr absl::string_view kAssetFolders[] = {"assets", "assets.extra"};

// The samples that a model of any format may bring.
inline constexpr absl::string_view kSamplesPart = "data/samples.npz";

// A checkpoint's parts are one of these prefixes, followed by kIndexSuffix or by
// kShardSuffix and "00000-of-00002".
inline constexpr absl::string_view kVariablesPrefix = "variables/variables";
inline constexpr absl::string_view kCheckpointPrefix = "checkpoint";
inline constexpr absl::string_view kIndexSuffix = ".index";
inline constexpr absl::string_view kShardSuffix = ".data-";

inline std::string ShardName(absl::string_view prefix, size_t index, size_t count) {
  return absl::StrFormat("%s%s%05d-of-%05d", prefix, kShardSuffix, index, count);
}

// Whether `name` is a file that someone put beside saved_model.pb, such as a configuration.
inline bool IsCompanionFile(absl::string_view name) {
  const absl::string_view stem = name.substr(0, name.rfind('.'));
  const absl::string_view suffix = name.substr(stem.size());
  const bool passes_for_checkpoint =
      stem == kCheckpointPrefix &&
      (suffix == kIndexSuffix || absl::StartsWith(suffix, kShardSuffix));
  return !absl::StrContains(name, '/') && !passes_for_checkpoint && name != kSavedModelPart &&
         name != kSavedModelTextPart && name != kFingerprintPart && name != kKerasMetadataPart;
}

}  // namespace graphfold
