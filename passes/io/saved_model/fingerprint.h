#pragma once

#include <memory>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/rope.h"
#include "passes/io/checkpoint/checksums.h"

namespace graphfold {

// The fingerprint.pb of a SavedModel, by which caches and monitoring tell models apart. No loader
// computes one again to compare, so its hashes are our own.
Rope WriteFingerprint(const tf::MetaGraphDef& meta, std::shared_ptr<const SummedBytes> saved_model,
                      const Rope& checkpoint_index);

}  // namespace graphfold
