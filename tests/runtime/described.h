#pragma once

#include <string>

#include "compiler/emit/descriptor.h"
#include "frontends/text/parser.h"

namespace graft {

// The descriptor of a function with these arguments and this body, in `.graft` text.
class Described {
 public:
  explicit Described(const std::string& arguments, const std::string& body = "return none")
      : module_(ParseGraftText("graft 1\nfunction f(" + arguments + ") {" + body + "}", "test")
                    .value()),
        descriptor_(Descriptor::Create(module_.functions.front()).value()) {}

  const graft_function& function() const { return descriptor_->function(); }
  const graft_tree& arguments() const { return descriptor_->arguments(); }
  const graft_tree& result() const { return descriptor_->result(); }

 private:
  Module module_;
  std::unique_ptr<Descriptor> descriptor_;
};

}  // namespace graft
