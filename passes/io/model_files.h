#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "passes/base/cancellation.h"
#include "passes/base/rope.h"
#include "passes/io/model_bytes.h"

// Models as files and folders. Nothing here parses a graph, so a client can use
// it without the rest. Every error names the path.

namespace graphfold {

// Maps the model at `path`. A folder, or the saved_model.pb in one, is a
// SavedModel. Otherwise the extension decides, in any letter case: .pbtxt is a
// text GraphDef, .meta a MetaGraphDef, and any other a binary GraphDef.
//
// The files of the checkpoint `checkpoint_prefix`, if given, become extra parts.
absl::StatusOr<ModelBytes> ReadModelFiles(const std::string& path,
                                          const std::string& checkpoint_prefix = "");

// The format that the name `path` asks for. A name without one of the three
// extensions keeps the format of the input. One that promises another format, such
// as m.tflite, is refused.
absl::StatusOr<v1::ModelFormat> OutputFormatFor(const std::string& path, v1::ModelFormat input);

// Writes `model` to the file or, for a SavedModel, the folder `path`, whole or
// not at all. The model may still be mapped from there. A folder is replaced
// only if it is empty, or holds a SavedModel and, at any depth, no file of the user's.
// Part names need not be trusted. A write that is cancelled leaves nothing behind.
absl::Status WriteModelFiles(const ModelRopes& model, const std::string& path);
absl::Status WriteModelFiles(const ModelRopes& model, const std::string& path,
                             const Cancellation& cancellation);

// Writes one file, whole or not at all. A link is followed, and a replaced file
// keeps its permissions. A device, a pipe or an open descriptor such as /dev/stdout
// is simply written to.
absl::Status WriteWholeFile(const Rope& bytes, const std::string& path);
absl::Status WriteWholeFile(const Rope& bytes, const std::string& path,
                            const Cancellation& cancellation);

}  // namespace graphfold
