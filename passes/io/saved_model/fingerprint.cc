#include "passes/io/saved_model/fingerprint.h"

#include <string>
#include <utility>

#include "passes/ir/wire.h"

namespace graphfold {
namespace {

// With the highest bit set, each takes ten bytes in the file, whatever the checksum will be.
uint64_t HashOf(size_t size, uint32_t checksum) {
  return uint64_t{1} << 63 | uint64_t{size} << 32 | checksum;
}

uint64_t HashOf(const std::string& bytes) { return HashOf(bytes.size(), StoredChecksum(bytes)); }

std::string Completed(tf::FingerprintDef fingerprint, uint64_t message_hash,
                      const std::string& checkpoint_index) {
  fingerprint.set_saved_model_checksum(message_hash);
  fingerprint.set_graph_def_program_hash(message_hash);
  fingerprint.set_checkpoint_hash(HashOf(checkpoint_index));
  return fingerprint.SerializeAsString();
}

}  // namespace

Rope WriteFingerprint(const tf::MetaGraphDef& meta, std::shared_ptr<const SummedBytes> saved_model,
                      const Rope& checkpoint_index) {
  tf::MetaGraphDef signatures;
  *signatures.mutable_signature_def() = meta.signature_def();
  tf::FingerprintDef known;
  known.set_signature_def_hash(HashOf(SerializeDeterministically(signatures)));
  known.set_saved_object_graph_hash(HashOf(SerializeDeterministically(meta.object_graph_def())));
  known.mutable_version()->set_producer(1);
  Rope file;
  file.Append(std::make_shared<const DeferredBytes>(
      Completed(known, HashOf(""), "").size(),
      [known, message = std::move(saved_model), checkpoint_index] {
        const uint64_t message_hash = HashOf(message->size(), message->Checksum());
        return Completed(known, message_hash, checkpoint_index.Flatten());
      }));
  return file;
}

}  // namespace graphfold
