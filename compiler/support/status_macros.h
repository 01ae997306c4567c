// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define GRAFT_RETURN_IF_ERROR(expression)                                 \
  do {                                                                    \
    if (absl::Status graft_status_ = (expression); !graft_status_.ok()) { \
      return graft_status_;                                               \
    }                                                                     \
  } while (false)

#define GRAFT_JOIN_EXPANDED(a, b) a##b
#define GRAFT_JOIN(a, b) GRAFT_JOIN_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define GRAFT_ASSIGN_OR_RETURN(target, expression)   \
  auto GRAFT_JOIN(result_, __LINE__) = (expression); \
  if (!GRAFT_JOIN(result_, __LINE__).ok()) {         \
    return GRAFT_JOIN(result_, __LINE__).status();   \
  }                                                  \
  target = *std::move(GRAFT_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace graft {

// The error for a malformed model or input.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// The error for something well formed that Graft does not compile.
template <typename... Pieces>
absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

// Puts "`where`: " in front of a failure's message.
inline absl::Status Within(const std::string& where, const absl::Status& status) {
  if (status.ok() || where.empty()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

}  // namespace graft
