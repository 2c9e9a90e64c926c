#pragma once

// The metadata that a call carries beside its messages.

namespace graphfold {

inline constexpr char kAuthorizationKey[] = "authorization";
inline constexpr char kBearerPrefix[] = "Bearer ";
// A trailer, in milliseconds, on a refusal that is worth trying again.
inline constexpr char kRetryAfterKey[] = "grpc-retry-pushback-ms";
// The caller may send one. The id in force comes back as a trailer.
inline constexpr char kRequestIdKey[] = "x-request-id";
// One for each label, as KEY=VALUE. The suffix lets gRPC carry any text.
inline constexpr char kLabelKey[] = "graphfold-label-bin";
inline constexpr char kTraceparentKey[] = "traceparent";

}  // namespace graphfold
