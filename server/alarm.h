#pragma once

#include <grpcpp/alarm.h>

#include <chrono>
#include <memory>

namespace graphfold::server {

// Calls `handler->OnAlarm()` on one of gRPC's threads after `wait`, unless the
// handler or the alarm is gone by then.
template <typename Handler>
std::unique_ptr<grpc::Alarm> AlarmAfter(std::chrono::duration<double> wait,
                                        std::weak_ptr<Handler> handler) {
  auto alarm = std::make_unique<grpc::Alarm>();
  alarm->Set(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(wait),
             [handler](bool expired) {
               if (const auto alive = handler.lock(); alive && expired) alive->OnAlarm();
             });
  return alarm;
}

}  // namespace graphfold::server
