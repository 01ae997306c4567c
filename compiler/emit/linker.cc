#include "compiler/emit/linker.h"

#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "compiler/emit/embedded.h"
#include "compiler/support/status_macros.h"
#include "llvm-c/Core.h"

namespace graft {
namespace {

using Words = std::vector<std::string>;

constexpr bool kIsX86 = kHostArch == Target::Arch::kX86_64;
constexpr const char* kMachine = kIsX86 ? "x86_64" : "aarch64";
constexpr const char* kDynamicLinker =
    kIsX86 ? "/lib64/ld-linux-x86-64.so.2" : "/lib/ld-linux-aarch64.so.1";

bool Exists(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

void Append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

absl::StatusOr<std::string> FindLinker() {
  // An installed tree keeps its own LLD beside its own LLVM.
  if (Dl_info llvm; dladdr(reinterpret_cast<void*>(&LLVMContextCreate), &llvm) != 0 &&
                    std::string_view(llvm.dli_fname).find("/graft/lib/") != std::string::npos) {
    const std::string bundled =
        std::filesystem::path(llvm.dli_fname).parent_path().parent_path() / "bin/ld.lld";
    if (access(bundled.c_str(), X_OK) == 0) return bundled;
  }
  if (access(GRAFT_LINKER, X_OK) == 0) return GRAFT_LINKER;
  const char* path = std::getenv("PATH");
  for (const char* name : {"/ld.lld-19", "/ld.lld"}) {
    for (absl::string_view folder : absl::StrSplit(path ? path : "", ':', absl::SkipEmpty())) {
      const std::string candidate = absl::StrCat(folder, name);
      if (access(candidate.c_str(), X_OK) == 0) return candidate;
    }
  }
  return absl::NotFoundError("cannot find ld.lld on PATH; install LLD 19 (Debian's lld-19)");
}

absl::StatusOr<std::string> FindLibcFolder(const std::string& file) {
  for (const std::string& folder :
       Words{absl::StrCat("/usr/lib/", kMachine, "-linux-gnu"), "/usr/lib64", "/usr/lib"}) {
    if (Exists(folder + "/crti.o") && Exists(absl::StrCat(folder, "/", file))) return folder;
  }
  return absl::NotFoundError(absl::StrCat("cannot find the C library's ", file,
                                          "; install its development files (Debian's libc6-dev)"));
}

// Where libgcc.a is, or else empty. Code may need its helpers for narrow floats.
std::string FindGccFolder() {
  glob_t found;
  const std::string pattern = absl::StrCat("/usr/lib/gcc/", kMachine, "-*linux*/*/libgcc.a");
  if (glob(pattern.c_str(), 0, nullptr, &found) != 0) return "";
  std::string newest;
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    if (strverscmp(found.gl_pathv[i], newest.c_str()) > 0) newest = found.gl_pathv[i];
  }
  globfree(&found);
  return newest.substr(0, newest.rfind('/'));
}

// The words of a command line that go before the inputs, and after them.
struct Frame {
  Words before, after;
};

absl::StatusOr<Frame> FrameFor(LinkKind kind) {
  GRAFT_ASSIGN_OR_RETURN(const std::string linker, FindLinker());
  // A group that survived would be merged with another model's group of the same name.
  if (kind == LinkKind::kRelocatable) return Frame{{linker, "-r", "--force-group-allocation"}, {}};

  const bool is_static = kind == LinkKind::kStaticExecutable;
  GRAFT_ASSIGN_OR_RETURN(const std::string libc, FindLibcFolder(is_static ? "libc.a" : "libc.so"));
  const std::string gcc = FindGccFolder();
  Frame frame = {{linker, "--gc-sections", "--eh-frame-hdr", "--hash-style=gnu", "-z", "now"},
                 {"-L" + libc, "--as-needed", "-lc", "-lm"}};
  for (const char* name : {"pthread", "dl"}) {
    const std::string stem = absl::StrCat(libc, "/lib", name);
    if (Exists(stem + ".so") || Exists(stem + ".a"))
      frame.after.push_back(absl::StrCat("-l", name));
  }
  if (!gcc.empty()) frame.after.push_back(gcc + "/libgcc.a");
  if (kind == LinkKind::kSharedLibrary) {
    Append(frame.before, {"-shared", "-z", "defs"});
    return frame;
  }
  if (is_static) {
    if (gcc.empty()) {
      return absl::NotFoundError("--static needs libgcc.a; install Debian's libgcc-12-dev");
    }
    // The C library's code reaches only low addresses, so large weights go above it, and above
    // `_end`. The library would allocate from what is left of that symbol's page.
    Append(frame.before,
           {"-z", "lrodata-after-bss", "--defsym=_end=ALIGN(ADDR(.bss)+SIZEOF(.bss),65536)"});
    Append(frame.before, {"-static", libc + "/crt1.o", libc + "/crti.o", gcc + "/crtbeginT.o"});
    Append(frame.after, {gcc + "/libgcc_eh.a", gcc + "/crtend.o"});
  } else {
    Append(frame.before,
           {"-pie", "--dynamic-linker", kDynamicLinker, libc + "/Scrt1.o", libc + "/crti.o"});
  }
  frame.after.push_back(libc + "/crtn.o");
  return frame;
}

}  // namespace

absl::Status CheckCanLink(LinkKind kind) { return FrameFor(kind).status(); }

absl::Status Link(LinkKind kind, const std::vector<std::string>& objects, const std::string& output,
                  const Staging& staging, const std::string& soname) {
  GRAFT_ASSIGN_OR_RETURN(Frame frame, FrameFor(kind));
  Words command = std::move(frame.before);
  // Thousands of kernels would overflow a command line. The linker runs without a
  // shell, but reads this file with a shell's escapes.
  std::string list;
  for (const std::string& object : objects) {
    for (char c : object) list += {'\\', c};
    list += '\n';
  }
  GRAFT_ASSIGN_OR_RETURN(const std::string list_path, staging.Write("objects", list));
  Append(command, {"-o", output, "@" + list_path});
  if (kind != LinkKind::kRelocatable) {
    GRAFT_ASSIGN_OR_RETURN(const std::string runtime, staging.Write("runtime.a", RuntimeArchive()));
    if (kind == LinkKind::kSharedLibrary) {
      Append(command, {"--soname=" + soname, "--whole-archive", runtime, "--no-whole-archive"});
    } else {
      GRAFT_ASSIGN_OR_RETURN(const std::string program,
                             staging.Write("program.a", ProgramArchive()));
      Append(command, {program, runtime});
    }
  }
  Append(command, frame.after);
  return staging.Run(command);
}

}  // namespace graft
