#include "bench_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "terminal.h"

namespace clove::app {
namespace {

using Json = nlohmann::ordered_json;

std::string test_name(const BenchResult& result) {
  const std::string name =
      result.prompt > 0 ? fmt::format("pp{}", result.prompt) : fmt::format("tg{}", result.generated);
  return result.depth > 0 ? fmt::format("{} @ d{}", name, result.depth) : name;
}

// Under llama-bench's names, where it has them.
Json fields_of(const BenchResult& result) {
  std::vector<double> speeds;
  speeds.reserve(result.seconds.size());
  for (const double seconds : result.seconds) speeds.push_back((result.prompt + result.generated) / seconds);
  const auto count = static_cast<double>(speeds.size());
  const double mean = std::accumulate(speeds.begin(), speeds.end(), 0.0) / count;
  double squares = 0;
  for (const double speed : speeds) squares += (speed - mean) * (speed - mean);
  return {{"model_filename", result.model},
          {"gpu_info", result.device},
          {"features", result.features},
          {"n_ubatch", result.micro_batch},
          {"type_k", result.key_type},
          {"type_v", result.value_type},
          {"drafts", result.drafts},
          {"n_prompt", result.prompt},
          {"n_gen", result.generated},
          {"n_depth", result.depth},
          {"device_bytes", result.device_bytes},
          {"avg_ts", mean},
          {"stddev_ts", std::sqrt(squares / std::max(count - 1, 1.0))},
          {"samples_ts", speeds}};
}

// For one repetition.
Json profile_of(const BenchResult& result) {
  Json rows = Json::array();
  const auto repetitions = static_cast<double>(result.seconds.size());
  for (const steps::StepTime& step : result.profile) {
    rows.push_back({{"step", step.name},
                    {"launches", step.launches / result.seconds.size()},
                    {"ms", 1e3 * step.seconds / repetitions},
                    {"us_per_launch", 1e6 * step.seconds / static_cast<double>(step.launches)},
                    {"gb_per_s", 1e-9 * step.bytes / step.seconds},
                    {"tops", 1e-12 * step.operations / step.seconds}});
  }
  return rows;
}

void print_profile(const BenchResult& result) {
  print_note(fmt::format("{:<18}{:>9}{:>11}{:>11}{:>9}{:>9}", test_name(result), "launches", "ms", "us/launch", "GB/s",
                         "TOPS"));
  for (const Json& row : profile_of(result)) {
    const auto number = [&](const char* key) { return row.at(key).get<double>(); };
    print_note(fmt::format("  {:<16}{:>9}{:>11.3f}{:>11.1f}{:>9.1f}{:>9.3f}", row.at("step").get<std::string>(),
                           number("launches"), number("ms"), number("us_per_launch"), number("gb_per_s"),
                           number("tops")));
  }
}

std::string escaped(std::string_view text, char special, std::string_view replacement) {
  std::string result;
  for (const char& letter : text) result += letter == special ? replacement : std::string_view(&letter, 1);
  return result;
}

// A spreadsheet would run text that starts like a formula, even in quotes.
std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.dump();
  const auto& text = value.get_ref<const std::string&>();
  return fmt::format("\"{}{}\"", text.find_first_of("=+-@\t\r") == 0 ? "'" : "", escaped(text, '"', "\"\""));
}

void print_csv(Json fields, bool with_header) {
  fields.erase("samples_ts");
  std::vector<std::string> names;
  std::vector<std::string> cells;
  for (const auto& field : fields.items()) {
    names.push_back(field.key());
    cells.push_back(csv_cell(field.value()));
  }
  if (with_header) fmt::print("{}\n", fmt::join(names, ","));
  fmt::print("{}\n", fmt::join(cells, ","));
}

void print_markdown(const BenchResult& result, const Json& fields, bool with_header) {
  if (with_header)
    fmt::print(
        "| model | device | features | n_ubatch | type_k | type_v | test | t/s |\n| --- | --- | --- | ---: | --- | --- "
        "| ---: | ---: |\n");
  fmt::print("| {} | {} | {} | {} | {} | {} | {} | {:.2f} ± {:.2f} |\n", escaped(result.model, '|', "\\|"),
             result.device, result.features, result.micro_batch, result.key_type, result.value_type, test_name(result),
             fields.at("avg_ts").get<double>(), fields.at("stddev_ts").get<double>());
}

}  // namespace

void BenchReport::print(const BenchResult& result) {
  Json fields = fields_of(result);
  const bool with_header = !std::exchange(has_header_, true);
  if (format_ == "jsonl") {
    if (!result.profile.empty()) fields["profile"] = profile_of(result);
    fmt::print("{}\n", fields.dump(-1, ' ', false, Json::error_handler_t::replace));
  } else if (format_ == "csv") {
    print_csv(fields, with_header);
  } else {
    print_markdown(result, fields, with_header);
  }
  flush_results();
  if (format_ != "jsonl" && !result.profile.empty()) print_profile(result);
}

}  // namespace clove::app
