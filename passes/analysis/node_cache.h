#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/ir/node.h"

namespace graphfold {

// Hears from a Rewriter of each node that is about to be edited or erased.
class EditListener {
 public:
  virtual ~EditListener() = default;
  virtual void WillEdit(const Node& node) = 0;
};

// What an analysis has worked out for each node from the node's inputs. An edit drops the
// entry of the node, and those of its readers in turn. For that to reach all that is outdated,
// each input that an entry depends on must have an entry too.
template <typename Entry>
class NodeCache final : public EditListener {
 public:
  // Null if there is none. Valid until the next Put() or edit.
  const Entry* Find(const Node& node) const {
    const auto found = entries_.find(&node);
    return found == entries_.end() ? nullptr : &found->second;
  }
  void Put(const Node& node, Entry entry) { entries_.insert_or_assign(&node, std::move(entry)); }

  void WillEdit(const Node& node) override {
    if (entries_.empty() || entries_.erase(&node) == 0) return;
    std::vector<const Node*> outdated = {&node};
    while (!outdated.empty()) {
      const Node* source = outdated.back();
      outdated.pop_back();
      for (const Link& use : source->uses()) {
        const bool had_entry = entries_.erase(use.node) > 0;
        if (had_entry) outdated.push_back(use.node);
      }
    }
  }

 private:
  absl::flat_hash_map<const Node*, Entry> entries_;
};

}  // namespace graphfold
