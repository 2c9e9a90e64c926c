#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define GF_RETURN_IF_ERROR(expression)                                    \
  do {                                                                    \
    if (auto gf_status = (expression); !gf_status.ok()) return gf_status; \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define GF_ASSIGN_OR_RETURN(target, expression) \
  GF_ASSIGN_OR_RETURN_AS(GF_JOIN(gf_result_, __LINE__), target, expression)
#define GF_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return std::move(result).status();     \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define GF_JOIN(a, b) GF_JOIN_EXPANDED(a, b)
#define GF_JOIN_EXPANDED(a, b) a##b
