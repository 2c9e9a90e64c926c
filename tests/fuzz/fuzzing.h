#pragma once

// What the fuzz targets share. A target aborts where graphfold breaks a promise.

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "graphfold/v1/model.pb.h"
#include "passes/io/model_bytes.h"

namespace google::protobuf {
class Message;
}

namespace graphfold::fuzz {

// A copy of exactly that size, so that reading past its end is caught.
SharedBytes Copy(const uint8_t* data, size_t size);

// Aborts with `promise` unless it `holds`.
void Check(bool holds, absl::string_view promise);

// Optimize() may refuse `model`, but must not blame itself, and must accept its own result.
void CheckOptimize(const ModelBytes& model, const std::string& passes,
                   v1::OptimizeOptions options = {});

// For LLVMFuzzerCustomMutator. Mostly changes one field of `data`, read as `message`,
// since changed bytes seldom get past the reader.
size_t Mutate(google::protobuf::Message& message, uint8_t* data, size_t size, size_t capacity,
              unsigned seed);

}  // namespace graphfold::fuzz
