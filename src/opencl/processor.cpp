#include "opencl/processor.h"

#include <algorithm>
#include <sstream>

#include "base/clock.h"
#include "opencl/pick_queue.h"
#include "opencl/plans.h"

namespace clove::opencl {
namespace {

using steps::Column;
using steps::Role;
using steps::StepRange;
using steps::Value;

// That of the pack, if it is larger, so that the pack's programs serve every shorter context.
steps::Capacity cache_layout(const steps::Model& model, const steps::Capacity& capacity, const Options& options) {
  steps::Capacity packed;
  std::istringstream(options.store->supplied(kCapacity, "").entry.value_or(Entry()).content) >> packed.sequences >>
      packed.context >> packed.micro_batch;
  const steps::Capacity both = {std::max(capacity.sequences, packed.sequences),
                                std::max(capacity.context, packed.context),
                                std::max(capacity.micro_batch, packed.micro_batch)};
  return KvCache::longest_context(model, both, options.profile.largest_buffer) == both.context ? both : capacity;
}

// Those that lead to the first token after a prompt of so many.
std::vector<PlanKey> first_plans(const steps::Model& model, uint32_t prompt, uint32_t micro_batch) {
  std::vector<PlanKey> keys = {{{}, Role::decode, 1}, {StepRange{model.tail, model.steps.size()}, Role::decode, 1}};
  for (const uint32_t columns : {std::min(prompt, micro_batch), (prompt - 1) % micro_batch + 1}) {
    keys.emplace_back(StepRange{0, columns == 1 ? model.steps.size() : model.tail},
                      columns > steps::kWidestDecode ? Role::prefill : Role::decode, columns,
                      1 < columns && prompt <= steps::kWidestDecode);
  }
  return keys;
}

class Gpu final : public steps::Processor {
 public:
  Gpu(const steps::Model& model, const Holding& holding, const steps::Capacity& capacity, Options options,
      const Progress& progress)
      : model_(model),
        options_(std::move(options)),
        device_(options_.profile, options_.times_steps),
        programs_(device_, *options_.store, options_.log),
        resident_(device_, model, holding.runs, capacity, cache_layout(model, capacity, options_)),
        plans_(resident_, programs_, options_.tuning.value_or(default_tuning(options_.profile)), options_),
        picks_(device_),
        draws_(capacity.sequences) {
    if (options_.times_steps) stopwatch_.emplace();
    if (options_.first_prompt != 0 && !std::ranges::contains(holding.lends, true))
      plans_.start_building(first_plans(model, options_.first_prompt, capacity.micro_batch));
    options_.log(LogLevel::detail, fmt::format("opened {} in {:.2f} s", name(), clock_.lap()));
    resident_.weights.upload(holding.lends, progress);
    workspace_.reserve_for(capacity);
    options_.log(LogLevel::detail, fmt::format("loaded the weights in {:.2f} s", clock_.lap()));
  }

  [[nodiscard]] const steps::StripTable& lent() const { return resident_.weights.lent(); }
  [[nodiscard]] std::string name() const override { return device_.profile().name; }
  [[nodiscard]] uint64_t memory_in_use() const override { return device_.memory_in_use(); }

  void prepare(Role role, uint32_t columns, StepRange range, bool opening, const Progress& progress) override {
    plans_.get(key_of({range, role, columns}, opening), progress);
  }
  void prepare_sampling(uint32_t columns, const Progress& progress) override {
    plans_.get({{}, Role::decode, columns}, progress);
  }
  bool prepare_aside(uint32_t columns, StepRange range) override {
    return plans_.get_aside({range, Role::decode, columns});
  }

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) override {
    resident_.cache.pool(pool).map_page(sequence, index, page);
  }

  void set_sampling(uint32_t sequence, const steps::Sampling& sampling) override {
    draws_.at(sequence) = sampling.temperature > 0;
    write_sampling(workspace_, sequence, sampling, model_.vocabulary());
  }

  void send(Role role, std::span<const Column> columns) override {
    role_ = role;
    shape_ = workspace_.send(columns);
    shape_.draws =
        std::ranges::any_of(columns, [&](const Column& column) -> bool { return draws_.at(column.sequence); });
  }

  // The sampler has written the column.
  bool advance() override {
    ++shape_.deepest;
    return true;
  }

  void run(StepRange range) override { enqueue(range); }

  void read_value(Value value, size_t first, std::span<float> floats) override {
    plain(value).read(first * bytes_of(value), floats.data(), floats.size_bytes());
  }

  void write_value(Value value, std::span<const float> floats) override {
    plain(value).reserve(PlanKey({}, role_, shape_.columns).columns * bytes_of(value));
    plain(value).write(0, floats.data(), floats.size_bytes());
  }

  void move_value(Value value, size_t first, size_t count) override {
    plain(value).move(first * bytes_of(value), 0, count * bytes_of(value));
  }

  void read_page(size_t step, uint32_t page, std::span<uint8_t> bytes) override {
    const auto [buffer, offset] = pool_at(step).place_of(step, page);
    buffer->read(offset, bytes.data(), bytes.size());
  }

  void write_page(size_t step, uint32_t page, Bytes bytes) override {
    const auto [buffer, offset] = pool_at(step).place_of(step, page);
    buffer->write(offset, bytes.data(), bytes.size());
  }

  void sample() override {
    enqueue({});
    picks_.push(workspace_.picks, shape_.columns);
  }

  std::span<const steps::Token> take_picks() override { return picks_.pop(); }
  void flush() override { device_.flush(); }

  void finish() override {
    device_.finish();
    picks_.clear();
  }

  std::vector<steps::StepTime> take_step_times() override {
    return stopwatch_ ? stopwatch_->take() : std::vector<steps::StepTime>();
  }

 private:
  Region& plain(Value value) { return workspace_.values[value].plain; }
  [[nodiscard]] size_t bytes_of(Value value) const { return column_bytes(model_.widths[value]); }
  [[nodiscard]] const PagePool& pool_at(size_t step) const {
    return resident_.cache.pool_of(std::get<steps::Attention>(model_.steps[step].operation));
  }

  // A plan for any depth serves an opening too.
  [[nodiscard]] PlanKey key_of(PlanKey key, bool opening) const {
    key.opening = opening && !plans_.has(key);
    return key;
  }

  void enqueue(std::optional<StepRange> range) {
    const bool opening = range && role_ == Role::decode && shape_.deepest < steps::kWidestDecode;
    Plan& plan = plans_.get(key_of({range, role_, shape_.columns}, opening), ignore_progress);
    const Tuning& tuning = plans_.tuning();
    if (role_ == Role::decode && tuning.replays != 0 && !stopwatch_)
      return plan.replay(device_, shape_, tuning.decode_flush);
    plan.enqueue(device_, shape_, role_ == Role::decode ? tuning.decode_flush : tuning.prefill_flush,
                 stopwatch_ ? &*stopwatch_ : nullptr);
  }

  const steps::Model& model_;
  Options options_;
  Clock clock_;
  Device device_;
  Programs programs_;
  Resident resident_;
  Workspace& workspace_ = resident_.workspace;
  Plans plans_;
  PickQueue picks_;
  std::optional<Stopwatch> stopwatch_;
  std::vector<bool> draws_;  // for each sequence
  Role role_ = Role::decode;
  BatchShape shape_;
};

}  // namespace

Opened open(const steps::Model& model, const Holding& holding, const steps::Capacity& capacity, const Options& options,
            const Progress& progress) {
  Options whole = options;
  if (!whole.store) whole.store = std::make_shared<KernelStore>(StoreSettings(), options.profile, options.log);
  whole.store->record(
      {.kind = kCapacity,
       .about = fmt::format("a context of {} and batches of {} at most", capacity.context, capacity.micro_batch),
       .content = fmt::format("{} {} {}", capacity.sequences, capacity.context, capacity.micro_batch)});
  auto gpu = std::make_unique<Gpu>(model, holding, capacity, std::move(whole), progress);
  steps::StripTable lent = gpu->lent();
  return {std::move(gpu), std::move(lent)};
}

}  // namespace clove::opencl
