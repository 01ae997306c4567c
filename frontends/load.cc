#include "frontends/load.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/fix_dimensions.h"
#include "compiler/support/status_macros.h"
#include "frontends/onnx/import.h"
#include "frontends/stablehlo/import.h"
#include "frontends/text/parser.h"
#include "llvm/Support/MemoryBuffer.h"

namespace graft {
namespace {

using namespace std::string_view_literals;

enum class Format : uint8_t { kGraftText, kOnnx, kStablehlo, kJaxExport };

constexpr std::string_view kMlirBytecodeMagic = "ML\xEFR";
constexpr char kFormats[] = "Graft reads .onnx, StableHLO .mlir, .jaxexport and .graft files";
constexpr char kTensorFlowAdvice[] = "which Graft does not read; convert it to ONNX with tf2onnx";
constexpr char kPyTorchAdvice[] =
    "this is a PyTorch checkpoint or another Python pickle; export the model with "
    "torch.onnx.export";

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string ExplainZip(std::string_view start, const std::string& suffix) {
  if (suffix == ".keras" || Contains(start, "metadata.json")) {
    return absl::StrCat("this is a Keras model, ", kTensorFlowAdvice, " or Keras's model.export");
  }
  if (Contains(start, ".pkl") || suffix == ".pt" || suffix == ".pth" || suffix == ".pt2") {
    return kPyTorchAdvice;
  }
  if (Contains(start, ".npy")) return "this is a NumPy archive, which holds arrays but no model";
  return "this is a ZIP archive; unpack it, and name the model inside";
}

// What the file is and what to do, if it is something that gets mistaken for a model.
std::optional<std::string> ExplainForeignFile(std::string_view bytes, const std::string& suffix) {
  struct Magic {
    size_t offset;
    std::string_view bytes;
    const char* explanation;
  };
  static constexpr Magic kMagics[] = {
      {0, "version https://git-lfs",
       "this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`"},
      {0, "<!DOCTYPE", "this is a web page; download the raw file instead"},
      {0, "<!doctype", "this is a web page; download the raw file instead"},
      {0, "<html", "this is a web page; download the raw file instead"},
      {0, "\x1F\x8B", "this is a gzip file; unpack it first"},
      {0, "\x89HDF", "this is an HDF5 file, as Keras writes; export the model to ONNX"},
      {0, "\x93NUMPY", "this is a NumPy array, not a model"},
      {0, "GGUF", "this is a GGUF file, which holds weights but no graph; use an ONNX export"},
      {0, "\177ELF", "this is compiled code, not a model"},
      {4, "TFL3", "this is a TensorFlow Lite model; convert it to ONNX with tf2onnx --tflite"},
      {4, "ORTM", "this is an ONNX Runtime .ort file; use the .onnx file that it was made from"},
      {5, "\0\0\0{\""sv,
       "this is a safetensors file, which holds weights but no graph; export the model to ONNX "
       "or from JAX, and pass weights with --bind"},
  };
  if (bytes.empty()) return "the file is empty";
  for (const Magic& magic : kMagics) {
    if (bytes.size() > magic.offset && bytes.substr(magic.offset).starts_with(magic.bytes)) {
      return magic.explanation;
    }
  }
  if (bytes.starts_with("PK\3\4")) return ExplainZip(bytes.substr(0, 4096), suffix);
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5 &&
      suffix != ".jaxexport") {
    return kPyTorchAdvice;
  }
  return std::nullopt;
}

// Text from its first word on, past a byte-order mark, white space and comment lines.
std::string_view FromFirstWord(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with("//") && !text.starts_with("#")) return text;
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
}

absl::StatusOr<Format> DetectFormat(std::string_view bytes, const std::string& suffix) {
  if (std::optional<std::string> explanation = ExplainForeignFile(bytes, suffix)) {
    return Invalid(*explanation);
  }
  if (bytes.starts_with(kMlirBytecodeMagic)) return Format::kStablehlo;
  if (suffix == ".onnx") return Format::kOnnx;
  if (suffix == ".graft") return Format::kGraftText;
  if (suffix == ".mlir") return Format::kStablehlo;
  if (suffix == ".jaxexport") return Format::kJaxExport;

  // An ONNX file opens with its IR version: field 1, a small number.
  if (bytes.size() > 2 && bytes[0] == 0x08 && bytes[1] != 0 && bytes[2] != 0) return Format::kOnnx;
  if (suffix == ".pb" || suffix == ".pbtxt") {
    return Unsupported("this looks like a TensorFlow graph, ", kTensorFlowAdvice);
  }
  if (Contains(bytes.substr(0, 4), "\0"sv) && Contains(bytes, kMlirBytecodeMagic)) {
    return Format::kJaxExport;
  }
  const std::string_view text = FromFirstWord(bytes);
  if (text.starts_with("graft")) return Format::kGraftText;
  for (std::string_view opening : {"module", "func.func", "\"builtin.module\"", "\"func.func\""}) {
    if (text.starts_with(opening)) return Format::kStablehlo;
  }
  return Invalid("the format is not recognized; ", kFormats);
}

absl::Status KeepExported(Module& module, const std::vector<std::string>& wanted) {
  std::vector<std::string> exported;
  for (Function& function : module.functions) {
    if (!function.exported) continue;
    exported.push_back(function.name);
    function.exported = wanted.empty() || std::ranges::count(wanted, function.name) > 0;
  }
  if (exported.empty()) return Invalid("the model exports no function");
  for (const std::string& name : wanted) {
    if (std::ranges::count(exported, name) > 0) continue;
    return Invalid("there is no function \"", name, "\"; the functions are ",
                   absl::StrJoin(exported, ", "));
  }
  return absl::OkStatus();
}

absl::Status RefuseFolder(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (std::filesystem::exists(folder / "saved_model.pb", ignored)) {
    return Unsupported("this is a TensorFlow SavedModel, ", kTensorFlowAdvice);
  }
  return Invalid("this is a folder; ", kFormats);
}

absl::StatusOr<Module> Import(Format format, std::string_view bytes, const std::string& path,
                              const ShapeOverrides& overrides) {
  switch (format) {
    case Format::kGraftText:
      return ParseGraftText(bytes, path);
    case Format::kOnnx:
      return ImportOnnx(path, overrides);
    case Format::kStablehlo:
      return ImportStablehloText(bytes, path);
    case Format::kJaxExport:
      return ImportJaxExport(bytes, path);
  }
  __builtin_unreachable();
}

}  // namespace

absl::StatusOr<Module> LoadModel(const std::string& path, const LoadOptions& options) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return Within(path, RefuseFolder(path));
  const auto file =
      llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file) return Invalid(path, ": ", file.getError().message());
  const std::string_view bytes = (*file)->getBuffer();

  const std::string suffix =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  const absl::StatusOr<Format> format = DetectFormat(bytes, suffix);
  GRAFT_RETURN_IF_ERROR(Within(path, format.status()));
  GRAFT_ASSIGN_OR_RETURN(Module module, Import(*format, bytes, path, options.overrides));
  GRAFT_RETURN_IF_ERROR(Within(path, KeepExported(module, options.functions)));

  // The ONNX importer takes the overrides itself, since shapes steer how it reads ops.
  const ShapeOverrides& overrides = options.overrides;
  if (*format != Format::kOnnx && !(overrides.dims.empty() && overrides.shapes.empty())) {
    absl::StatusOr<Module> fixed = FixDimensions(module, overrides);
    GRAFT_RETURN_IF_ERROR(Within(path, fixed.status()));
    module = *std::move(fixed);
  }
  GRAFT_RETURN_IF_ERROR(Within(path, Verify(module)));
  return module;
}

}  // namespace graft
