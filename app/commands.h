#pragma once

#include <memory>

#include "flags.h"

namespace clove::app {

std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_convert_command();
std::unique_ptr<Command> make_devices_command();
std::unique_ptr<Command> make_kernels_command();
std::unique_ptr<Command> make_logits_command();
std::unique_ptr<Command> make_perplexity_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_tokenize_command();
std::unique_ptr<Command> make_tune_command();

}  // namespace clove::app
