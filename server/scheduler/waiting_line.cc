#include "server/scheduler/waiting_line.h"

#include <algorithm>

namespace graphfold::server {

void WaitingLine::NoteRefusal(const Applicant& applicant, size_t bytes, Clock::time_point expiry) {
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& each) { return each.applicant.caller == applicant.caller; });
  if (entry == entries_.end()) {
    entries_.push_back({applicant, bytes, expiry});
  } else if (entry->applicant == applicant) {
    *entry = {applicant, std::max(bytes, entry->bytes), expiry, /*has_retried=*/true};
  } else if (bytes > entry->bytes) {
    *entry = {applicant, bytes, expiry};
  }
}

void WaitingLine::Remove(const Applicant& applicant) {
  entries_.remove_if([&](const Entry& entry) { return entry.applicant == applicant; });
}

void WaitingLine::RemoveExpired(Clock::time_point now) {
  entries_.remove_if([&](const Entry& entry) { return entry.expiry < now; });
}

const WaitingLine::Entry* WaitingLine::Find(const Applicant& applicant) const {
  const auto found = std::ranges::find(entries_, applicant, &Entry::applicant);
  return found == entries_.end() ? nullptr : &*found;
}

const WaitingLine::Entry* WaitingLine::Next() const {
  const auto found = std::ranges::find_if(entries_, &Entry::has_retried);
  return found == entries_.end() ? nullptr : &*found;
}

}  // namespace graphfold::server
