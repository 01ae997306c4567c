// What the tests of the tracing library share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <sstream>
#include <string>

#include "graft/trace.h"

namespace graft::trace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The type and the elements, as in `i32[2] [1, 2]`.
inline std::string Text(const Tensor& tensor) {
  std::ostringstream out;
  out << tensor;
  return out.str();
}

inline std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// For as long as one exists.
class UsingExecution {
 public:
  explicit UsingExecution(Execution execution) { SetExecution(execution); }
  UsingExecution(const UsingExecution&) = delete;
  UsingExecution& operator=(const UsingExecution&) = delete;
  ~UsingExecution() { SetExecution(Execution::kAutomatic); }
};

}  // namespace graft::trace

#define EXPECT_REFUSED(expression, message) \
  EXPECT_THAT(::graft::trace::ErrorOf([&] { (void)(expression); }), ::testing::HasSubstr(message))
