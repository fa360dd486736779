#include <array>
#include <csignal>
#include <new>

#include "base/system.h"
#include "commands.h"
#include "terminal.h"

int main(int argc, char** argv) {
  using namespace clove::app;
  clove::prepare_standard_streams();
  try {
    const std::array<NamedCommand, 10> commands = {{
        {"run", "Complete a prompt", make_run_command()},
        {"bench", "Measure prompt and generation speed", make_bench_command()},
        {"perplexity", "Measure how well a model predicts a text", make_perplexity_command()},
        {"logits", "Write the logits of a token sequence as a NumPy array", make_logits_command()},
        {"tokenize", "Print the tokens of a text", make_tokenize_command()},
        {"convert", "Turn a safetensors folder into a GGUF file", make_convert_command()},
        {"devices", "List the OpenCL devices", make_devices_command()},
        {"check", "Compare a device's kernels with their references", make_check_command()},
        {"tune", "Find and keep the sizes that suit a device", make_tune_command()},
        {"kernels", "Build a pack of a model's kernels, or list one", make_kernels_command()},
    }};
    Command* command = parse_command_line(commands, {argv + 1, argv + argc});
    if (command == nullptr) return 0;
    catch_interrupts();
    command->run();
    flush_results();
    return 0;
  } catch (const Interrupted&) {
    print_note("interrupted");
    return 128 + SIGINT;
  } catch (const UsageError& error) {
    print_error(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    print_error("out of memory: close other programs, or use a smaller model, -c or -ub");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return 1;
}
