#include "convert/convert.h"

#include <functional>
#include <string>
#include <vector>

#include "commands.h"
#include "terminal.h"

namespace clove::app {
namespace {

class Convert : public Command {
 public:
  void declare(Flags& flags) override {
    std::vector<std::string> types;
    types.reserve(convert::kOutputTypes.size());
    for (const convert::OutputType& type : convert::kOutputTypes) types.emplace_back(type.name);
    flags.require("folder", folder_, "A folder with config.json, a tokenizer and .safetensors files");
    flags.require("-o,--outfile", output_, "The GGUF file to write");
    flags.choice("--outtype", type_, types, "The format of the matrices");
  }

  void run() override {
    ProgressBar bar("Converting");
    convert::convert_folder(folder_, *convert::find_output_type(type_), output_, std::ref(bar));
    print_note("Wrote " + output_);
  }

 private:
  std::string folder_;
  std::string output_;
  std::string type_{convert::kDefaultOutputType};
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<Convert>(); }

}  // namespace clove::app
