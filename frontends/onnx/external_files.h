#pragma once

#include <set>
#include <string>

namespace graft {

// The files that hold an ONNX model's external data. Empty if `path` is no ONNX model.
std::set<std::string> OnnxExternalFiles(const std::string& path);

}  // namespace graft
