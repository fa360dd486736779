#include "cpu/processor.h"

#include <algorithm>
#include <deque>

#include "base/clock.h"
#include "cpu/attention.h"
#include "cpu/projection.h"
#include "cpu/sampling.h"
#include "steps/work.h"

namespace clove::cpu {
namespace {

using steps::Token;
using steps::Value;

uint32_t threads_of(const Options& options) {
  return options.threads != 0 ? options.threads : std::max(std::thread::hardware_concurrency(), 1U);
}

Kernels kernels_of(const Options& options) {
  const std::vector<Kernels> supported = supported_kernels();
  if (supported.empty()) fail("this processor lacks SSSE3, which Clove needs: use a newer machine");
  return supported.at(options.instruction_set);
}

class Cpu final : public steps::Processor {
 public:
  Cpu(const steps::Model& model, uint32_t sequences, Options options)
      : options_(std::move(options)),
        batch_{model, kernels_of(options_), ThreadPool(threads_of(options_))},
        weights_(model, std::move(options_.lent)),
        cache_(model),
        projector_(batch_, weights_),
        attender_(batch_, cache_),
        sequences_(sequences) {
    batch_.values.resize(model.widths.size());
    options_.streamed.resize(model.steps.size());
  }

  [[nodiscard]] std::string name() const override { return describe(options_); }
  [[nodiscard]] uint64_t memory_in_use() const override { return weights_.bytes() + cache_.bytes(); }

  void hold(const std::function<bool(size_t)>& wanted, const Progress& progress) {
    std::vector<const steps::Matrix*> matrices;
    for (size_t index = 0; index < batch_.model.steps.size(); ++index) {
      const steps::Step& step = batch_.model.steps[index];
      if (!wanted(index) || std::holds_alternative<steps::Embedding>(step.operation) || options_.streamed[index])
        continue;
      std::ranges::copy(step.matrices(), std::back_inserter(matrices));
    }
    weights_.hold(matrices, batch_.pool.threads(), progress);
  }

  void prepare(steps::Role /*role*/, uint32_t /*columns*/, steps::StepRange range, bool /*opening*/,
               const Progress& progress) override {
    hold([&](size_t index) { return index >= range.first && index < range.end; }, progress);
  }

  void prepare_sampling(uint32_t /*columns*/, const Progress& /*progress*/) override {}

  bool prepare_aside(uint32_t /*columns*/, steps::StepRange /*range*/) override { return true; }

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) override {
    cache_.tables().map(pool, sequence, index, page);
  }
  void set_sampling(uint32_t sequence, const steps::Sampling& sampling) override {
    sequences_.at(sequence).sampling = sampling;
  }

  void send(steps::Role role, std::span<const steps::Column> columns) override {
    batch_.role = role;
    batch_.columns.assign(columns.begin(), columns.end());
    attender_.forget_turns();
    for (const steps::Column& column : columns)
      room_for(sequences_.at(column.sequence).history, column.position + 1)[column.position] = column.token;
  }

  bool advance() override { return false; }

  void run(steps::StepRange range) override {
    for (size_t index = range.first; index < range.end; ++index) {
      const steps::Step& step = batch_.model.steps[index];
      Clock clock;
      make_room(step.output());
      std::visit([&](const auto& operation) { this->run(index, operation); }, step.operation);
      if (options_.times_steps) note_time(step, clock.lap());
    }
  }

  void read_value(Value value, size_t first, std::span<float> floats) override {
    std::copy_n(floats_of(batch_.column(value, first)), floats.size(), floats.begin());
  }

  void write_value(Value value, std::span<const float> floats) override {
    make_room(value);
    std::ranges::copy(floats, floats_of(batch_.column(value, 0)));
  }

  void move_value(Value value, size_t first, size_t count) override {
    std::copy_n(batch_.column(value, first), count * batch_.blocks(value), batch_.column(value, 0));
  }

  void read_page(size_t step, uint32_t page, std::span<uint8_t> bytes) override {
    std::ranges::copy(cache_.page(step, page), bytes.begin());
  }
  void write_page(size_t step, uint32_t page, Bytes bytes) override {
    std::ranges::copy(bytes, cache_.page(step, page).begin());
  }

  void sample() override {
    std::vector<Token>& picks = picks_.emplace_back();
    for (const steps::Column& column : batch_.columns) {
      const Sequence& sequence = sequences_[column.sequence];
      float* logits = floats_of(batch_.column(batch_.model.steps.back().output(), picks.size()));
      picks.push_back(pick(batch_.kernels, sequence.sampling, {sequence.history.data(), column.position + 1},
                           {logits, batch_.model.vocabulary()}));
    }
  }

  std::span<const Token> take_picks() override {
    taken_ = std::move(picks_.at(0));
    picks_.pop_front();
    return taken_;
  }

  void flush() override {}
  void finish() override { picks_.clear(); }
  std::vector<steps::StepTime> take_step_times() override { return std::exchange(times_, {}); }

 private:
  struct Sequence {
    steps::Sampling sampling;
    std::vector<Token> history;
  };

  void make_room(Value value) { room_for(batch_.values[value], batch_.columns.size() * batch_.blocks(value)); }

  void run(size_t /*index*/, const steps::Embedding& step) { embed(step, batch_); }
  void run(size_t /*index*/, const steps::Projection& step) { projector_.run(step); }
  void run(size_t /*index*/, const steps::Residual& step) { join(step, batch_); }
  void run(size_t index, const steps::Attention& step) { attender_.run(index, step); }

  void note_time(const steps::Step& step, double seconds) {
    const auto columns = static_cast<uint32_t>(batch_.columns.size());
    steps::Work work;
    if (const auto* projection = std::get_if<steps::Projection>(&step.operation))
      work = steps::work_of(*projection, columns);
    if (const auto* attention = std::get_if<steps::Attention>(&step.operation))
      work = steps::work_of(*attention, batch_.role, columns, batch_.columns.back().position);
    times_[steps::count_launch(times_, step.name + " on CPU", work)].seconds += seconds;
  }

  Options options_;
  Batch batch_;
  Weights weights_;
  KvCache cache_;
  Projector projector_;
  Attender attender_;
  std::vector<Sequence> sequences_;
  std::deque<std::vector<Token>> picks_;
  std::vector<Token> taken_;
  std::vector<steps::StepTime> times_;
};

}  // namespace

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const Kernels& kernels : supported_kernels()) names.push_back(kernels.name);
  return names;
}

std::string describe(const Options& options) {
  return fmt::format("CPU ({}, {} thread{})", kernels_of(options).name, threads_of(options),
                     threads_of(options) == 1 ? "" : "s");
}

std::unique_ptr<steps::Processor> open(const steps::Model& model, uint32_t sequences, const std::vector<bool>& runs,
                                       Options options, const Progress& progress) {
  auto cpu = std::make_unique<Cpu>(model, sequences, std::move(options));
  cpu->hold([&](size_t index) { return runs[index]; }, progress);
  return cpu;
}

}  // namespace clove::cpu
