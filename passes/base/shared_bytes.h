#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace graphfold {

// An immutable view of bytes that keeps their owner alive. Copies are cheap, and
// any number of threads may read at once. The bytes have no alignment.
class SharedBytes {
 public:
  SharedBytes() = default;
  // `view` must stay valid for as long as `owner` lives.
  SharedBytes(std::shared_ptr<const void> owner, absl::string_view view)
      : owner_(std::move(owner)), view_(view) {}
  explicit SharedBytes(std::string bytes) {
    auto owner = std::make_shared<const std::string>(std::move(bytes));
    view_ = *owner;
    owner_ = std::move(owner);
  }

  absl::string_view view() const { return view_; }
  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }

  // `part` must lie within view().
  SharedBytes Share(absl::string_view part) const { return {owner_, part}; }
  // `offset` must not exceed size(); `size` is cut to fit.
  SharedBytes Slice(size_t offset, size_t size) const { return Share(view_.substr(offset, size)); }

 private:
  std::shared_ptr<const void> owner_;
  absl::string_view view_;
};

}  // namespace graphfold
